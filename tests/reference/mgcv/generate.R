# Writes curves.csv, a seeded synthetic table, and cases.json, mgcv's REML fits to it. Run it in this directory.
suppressMessages({library(jsonlite); library(mgcv)})
set.seed(1)
n <- 400
d <- data.frame(a = runif(n), b = runif(n, 10, 50), z = rnorm(n), hour = runif(n, 0, 24),
                g = sample(c("north", "south", "west"), n, TRUE), w = runif(n, 0.5, 3), trials = sample(5:20, n, TRUE))
eta <- with(d, sin(2 * pi * a) + ((b - 30) / 20)^2 + 0.3 * z + 0.5 * (g == "south"))
mu <- exp(0.5 + 0.6 * eta)
d$amount <- eta + rnorm(n, sd = 0.7 / sqrt(d$w))
d$event <- rbinom(n, 1, plogis(1.5 * eta - 1))
d$proportion <- rbinom(n, d$trials, plogis(eta - 0.5)) / d$trials
d$count <- rpois(n, mu * d$w)
d$dispersed <- rnbinom(n, mu = 3 * mu, size = 3)
d$positive <- rgamma(n, 5, 5 / mu)
d$claims <- rTweedie(mu, p = 1.5, phi = 1)
d$grouped <- with(d, ifelse(g == "north", sin(2 * pi * a), ifelse(g == "south", 1 + 2 * a, 0))) + rnorm(n, sd = 0.4)
d$daily <- with(d, sin(2 * pi * hour / 24) + 0.5 * cos(4 * pi * hour / 24)) + rnorm(n, sd = 0.4)
d$surface <- with(d, 2 * sin(3 * a) * cos(b / 10)) + rnorm(n, sd = 0.3)
d$varying <- with(d, z * (1 + sin(2 * pi * a))) + rnorm(n, sd = 0.4)
is_numeric <- sapply(d, is.numeric)
d[is_numeric] <- signif(d[is_numeric], 5)
write.csv(d, "curves.csv", row.names = FALSE, quote = FALSE)
d <- read.csv("curves.csv", stringsAsFactors = TRUE)

cases <- list()
add_case <- function(id, formula, family = gaussian(), params = list(family = "gaussian"), weights = NULL,
                     r_formula = formula, knots = NULL) {
  d$case_weights <- if (is.null(weights)) 1 else d[[weights]]
  fit <- suppressWarnings(gam(as.formula(r_formula), family, d, weights = case_weights, method = "REML", knots = knots))
  s <- summary(fit)
  cases[[id]] <<- list(
    options = c(list(formula = formula, params = params), if (!is.null(weights)) list(weights = weights)),
    edf = I(s$edf), p_value = I(s$s.pv), estimate = I(unname(s$p.coeff)), se = I(unname(s$se[seq_along(s$p.coeff)])),
    fitted = unname(head(fitted(fit), 100)), link_se = unname(head(as.vector(predict(fit, se.fit = TRUE)$se.fit), 100)))
}
add_family <- function(id, target, family, params = list(family = id), weights = NULL, suffix = "") {
  add_case(id, paste(target, "~ s(a) + s(b) + s(hour) + z + g", suffix), family, params, weights)
}
add_family("gaussian", "amount", gaussian(), weights = "w")
add_family("gaussian_log", "positive", gaussian("log"), list(family = "gaussian", link = "log"))
add_family("binomial", "event", binomial())
add_family("probit", "event", binomial("probit"), list(family = "binomial", link = "probit"))
add_family("proportion", "proportion", binomial(), list(family = "binomial"), "trials")
add_family("quasi_binomial", "proportion", quasibinomial(), weights = "trials")
add_family("poisson", "count", poisson(), suffix = "+ offset(log(w))")
add_family("quasi_poisson", "dispersed", quasipoisson())
add_family("negative_binomial", "dispersed", nb())
add_family("gamma", "positive", Gamma("log"))
add_family("gamma_inverse", "positive", Gamma(), list(family = "gamma", link = "inverse"))
add_family("inverse_gaussian", "positive", inverse.gaussian("log"))
add_family("tweedie", "claims", Tweedie(1.5, "log"))
add_case("by_category", "grouped ~ g + s(a, by=g)")
add_case("by_number", "varying ~ s(a, by=z)")
add_case("cyclic", 'daily ~ s(hour, bs="cc")')
add_case("period", "daily ~ s(hour, period=24)", r_formula = 'daily ~ s(hour, bs="cc")', knots = list(hour = c(0, 24)))
add_case("basis_size", "amount ~ s(a, k=5) + s(b, k=20)")
add_case("surface", "surface ~ s(a, b)", r_formula = "surface ~ te(a, b, k = 6)")
write_json(list(mgcv_version = as.character(packageVersion("mgcv")), cases = cases), "cases.json", auto_unbox = TRUE, digits = I(5))

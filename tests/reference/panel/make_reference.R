# Writes panel.csv, a simulated unbalanced panel, and R's results for it in cases.json.
suppressMessages({library(AER); library(jsonlite)})
set.seed(1)
n <- 240
d <- data.frame(firm = sample(sprintf("f%02d", 1:30), n, TRUE), year = sample(2001:2008, n, TRUE), market = sample(1:24, n, TRUE))
effect <- rnorm(30)[factor(d$firm)] + (d$year - 2004) / 5
u <- rnorm(n) + rnorm(24)[d$market] / 2
d$w <- runif(n, 0.5, 2); d$z1 <- rnorm(n); d$z2 <- rnorm(n); d$z3 <- sample(c("a", "b", "c"), n, TRUE)
d$kind <- sample(c("p", "q", "r"), n, TRUE)
d$x <- rnorm(n) + effect / 2
d$e1 <- d$z1 + (d$z3 == "b") + u / 2 + rnorm(n); d$e2 <- d$z2 - d$z1 / 2 - u / 3 + rnorm(n)
d$y <- d$x - d$e1 + d$e2 / 2 + effect + u
d$count <- rpois(n, d$w * exp(1 + 0.3 * d$x + effect / 3))
d[] <- lapply(d, function(v) if (is.double(v)) round(v, 4) else v)
write.csv(d, "panel.csv", row.names = FALSE, quote = FALSE)

cases <- list()
add_case <- function(id, options, fit, covariance = NULL) {
  is_iv <- inherits(fit, "ivreg")
  se <- sqrt(diag(if (is.null(covariance)) vcov(fit) else covariance(fit)))
  terms <- grep(if (is.null(options$absorb)) "^$" else "^firm|^factor|Intercept", names(se), value = TRUE, invert = TRUE)
  case <- list(options = options, estimate = I(unname(coef(fit)[terms])), se = I(unname(se[terms])), fitted = unname(fitted(fit)[1:5]))
  if (is_iv) {
    tests <- AER:::ivdiag(fit, vcov. = covariance)[, 3]
    case$statistics <- list(first_stage_f = min(head(tests, -2)), wu_hausman = tests[["Wu-Hausman"]], sargan = tests[["Sargan"]])
  } else if (!is.na(AIC(fit))) {
    case$statistics <- list(aic = AIC(fit), deviance = deviance(fit), df_residual = df.residual(fit))
    case$cooks_distance <- unname(cooks.distance(fit)[1:5])
  }
  if (!is_iv && !inherits(fit, "glm") && is.null(covariance) && is.null(options$weights))
    case[c("prediction", "mean")] <- lapply(c("prediction", "confidence"), function(kind) unname(predict(fit, d[1:5, ], interval = kind)[, 2]))
  cases[[id]] <<- case
}
hc <- function(type) function(fit) vcovHC(fit, type = type)
by_market <- function(fit) vcovCL(fit, cluster = d$market, type = "HC1")
two <- list(formula = "y ~ x + kind", absorb = c("firm", "year"))
fit <- lm(y ~ x + kind + firm + factor(year), d)
add_case("absorbed", two, fit)
add_case("absorbed_hc1", c(two, list(params = list(covariance = "hc1"))), fit, hc("HC1"))
add_case("absorbed_hc3", c(two, list(params = list(covariance = "hc3"))), fit, hc("HC3"))
add_case("absorbed_clustered", c(two, list(cluster = I("market"))), fit, by_market)
add_case("absorbed_weighted", c(two, weights = "w"), update(fit, weights = w))
add_case("absorbed_three", list(formula = two$formula, absorb = c("firm", "year", "market")), update(fit, . ~ . + factor(market)))
add_case("clustered", list(formula = two$formula, cluster = I("market")), lm(y ~ x + kind, d), by_market)
counts <- list(formula = "count ~ x + kind + offset(log(w))", absorb = two$absorb, model = "glm")
fit <- glm(count ~ x + kind + firm + factor(year) + offset(log(w)), poisson, d, epsilon = 1e-15, maxit = 100)
add_case("poisson", c(counts, list(params = list(family = "poisson"))), fit)
add_case("poisson_clustered", c(counts, list(params = list(family = "poisson"), cluster = I("market"))), fit, by_market)
add_case("quasi_poisson", c(counts, list(params = list(family = "quasi_poisson"))), update(fit, family = quasipoisson))
iv <- list(formula = "y ~ e1 + x + e2", endogenous = c("e1", "e2"), instruments = c("z1", "z2", "z3"))
fit <- ivreg(y ~ e1 + x + e2 | x + z1 + z2 + z3, data = d)
add_case("iv", iv, fit)
add_case("iv_hc1", c(iv, list(params = list(covariance = "hc1"))), fit, hc("HC1"))
fit <- ivreg(y ~ e1 + x + e2 + firm + factor(year) | x + z1 + z2 + z3 + firm + factor(year), data = d)
add_case("iv_absorbed", c(iv, two["absorb"]), fit)
add_case("iv_absorbed_clustered", c(iv, two["absorb"], list(cluster = I("market"))), fit, by_market)
write(toJSON(cases, auto_unbox = TRUE, digits = 12), "cases.json")

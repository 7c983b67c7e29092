# Writes two seeded tables and R's results for them. Run it in this directory: Rscript generate.R
# It needs MASS, car, glmnet, jsonlite, lmtest, quantreg and sandwich.

set.seed(20270107)
PACKAGES <- c("MASS", "car", "glmnet", "lmtest", "quantreg", "sandwich")
SAMPLED_ROWS <- c(1, 17, 60, 111)

write_table <- function(table, path) {
  numeric <- vapply(table, is.numeric, logical(1))
  table[numeric] <- lapply(table[numeric], signif, 6)
  write.csv(table, path, row.names = FALSE, na = "", quote = FALSE)
}

make_homes <- function(n) {
  homes <- data.frame(
    area = round(runif(n, 35, 210), 1), age = round(runif(n, 0, 80)), distance = round(rexp(n, 0.2), 2),
    region = sample(c("east", "north", "south", "west"), n, TRUE), garden = sample(c("no", "yes"), n, TRUE),
    precision = sample(1:9, n, TRUE), noise1 = rnorm(n), noise2 = rnorm(n)
  )
  homes$rooms <- round(homes$area / 30 + rnorm(n, 0, 0.8)) + 1
  homes$total <- homes$area + homes$age
  homes$sunlight <- replace(round(rnorm(n, 6, 1.5), 1), sample(setdiff(seq_len(n), SAMPLED_ROWS), 20), NA)
  expected <- with(homes, 140 + 2.1 * area - 0.7 * age - 3 * distance + 25 * (garden == "yes") +
    0.3 * area * (region == "south"))
  homes$price <- round(expected + rnorm(n, 0, 22), 1)
  homes$appraisal <- round(expected + rnorm(n, 0, 45 / sqrt(homes$precision)), 1)
  homes
}

make_policies <- function(n) {
  policies <- data.frame(
    age = round(runif(n, 19, 75)), mileage = round(rlnorm(n, 2.3, 0.4), 1),
    plan = sample(c("basic", "plus", "premium"), n, TRUE), log_exposure = log(sample(2:60, n, TRUE))
  )
  risk <- with(policies, -0.012 * (age - 45) + 0.04 * (mileage - 10) + 0.35 * (plan == "premium"))
  policies$claims <- rpois(n, exp(risk - 1.5 + policies$log_exposure))
  policies$calls <- rnbinom(n, mu = exp(1.4 + risk), size = 2.5)
  policies$cost <- rgamma(n, shape = 6, scale = exp(6 + risk) / 6)
  policies$renewed <- ifelse(runif(n) < plogis(0.3 - 2 * risk), "yes", "no")
  policies$invoices <- sample(c(10, 20, 25, 40), n, TRUE)
  policies$paid_fraction <- rbinom(n, policies$invoices, plogis(risk + rnorm(n, 0, 0.7))) / policies$invoices
  policies
}

write_table(make_homes(180), "homes.csv")
write_table(make_policies(240), "policies.csv")
read_table <- function(csv) read.csv(csv, stringsAsFactors = TRUE)

# From R's "regionsouth" to "region[south]".
format_terms <- function(names, table) {
  for (column in names(Filter(is.factor, table))) {
    for (level in levels(table[[column]])) {
      names <- gsub(paste0("\\b", column, level, "\\b"), paste0(column, "[", level, "]"), names)
    }
  }
  names
}

define_case <- function(id, csv, model, target, features, interactions = list(), intercept = TRUE,
                        weights = NULL, offset = NULL, family = NULL, link = NULL, positive_class = NULL) {
  terms <- c(features, vapply(interactions, paste, "", collapse = ":"), sprintf("offset(%s)", offset))
  list(
    id = id, csv = csv, model = model, target = target, features = I(features), interactions = interactions,
    intercept = intercept, weights = weights, offset = offset, family = family, link = link,
    positive_class = positive_class, categorical = NULL,
    r_formula = deparse1(reformulate(terms, target, intercept))
  )
}

compute_coefficients <- function(fit, table, intervals, hc3_df) {
  tests <- coef(summary(fit))
  robust <- lmtest::coeftest(fit, vcov. = sandwich::vcovHC(fit, "HC3"), df = hc3_df)
  rows <- match(names(coef(fit)), rownames(tests))
  data.frame(
    term = format_terms(names(coef(fit)), table), aliased = is.na(rows), estimate = tests[rows, 1],
    se = tests[rows, 2], statistic = tests[rows, 3], p_value = tests[rows, 4], ci_low = intervals[, 1],
    ci_high = intervals[, 2], se_hc3 = robust[rows, 2], p_hc3 = robust[rows, 4], row.names = NULL
  )
}

compute_diagnostics <- function(fit, case) {
  rows <- as.integer(names(hatvalues(fit)))
  influence <- data.frame(
    row = rows - 1, leverage = hatvalues(fit), cooks_d = cooks.distance(fit), std_resid = rstandard(fit),
    student_resid = rstudent(fit), row.names = NULL
  )
  is_full_rank <- case$intercept && !anyNA(coef(fit))
  is_unweighted_lm <- case$model == "lm" && is.null(case$weights)
  vif <- if (is_full_rank) suppressMessages(car::vif(fit))
  if (is.vector(vif)) vif <- cbind(vif, 1, sqrt(vif))
  test <- if (is_unweighted_lm && is_full_rank) lmtest::bptest(fit)
  list(
    vif = if (is_full_rank) {
      data.frame(term = rownames(vif), gvif = vif[, 1], df = vif[, 2], gvif_adj = vif[, 3], row.names = NULL)
    },
    breusch_pagan = if (!is.null(test)) {
      list(statistic = test$statistic, df = test$parameter, p_value = test$p.value)
    },
    durbin_watson = if (is_unweighted_lm) car::durbinWatsonTest(residuals(fit)),
    max_cooks_row = influence$row[which.max(influence$cooks_d)],
    max_leverage_row = influence$row[which.max(influence$leverage)],
    influence = influence[rows %in% SAMPLED_ROWS, ]
  )
}

compute_likelihood <- function(fit) {
  list(
    df_residual = df.residual(fit), rank = fit$rank, deviance = deviance(fit), loglik = c(logLik(fit)),
    aic = AIC(fit), bic = BIC(fit), aic_k = attr(logLik(fit), "df")
  )
}

tabulate_predictions <- function(fit, ci_low = NA, ci_high = NA, pi_low = NA, pi_high = NA) {
  data.frame(row = SAMPLED_ROWS - 1, fit, ci_low, ci_high, pi_low, pi_high, row.names = NULL)
}

fit_lm <- function(case, table) {
  weights <- if (!is.null(case$weights)) table[[case$weights]]
  fit <- do.call(lm, list(as.formula(case$r_formula), table, weights = weights))
  summary <- summary(fit)
  f <- unname(summary$fstatistic)
  predict_rows <- function(...) suppressWarnings(predict(fit, table[SAMPLED_ROWS, ], ...))
  mean <- predict_rows(interval = "confidence")
  row_weights <- if (is.null(weights)) 1 else weights[SAMPLED_ROWS]
  single <- predict_rows(interval = "prediction", weights = row_weights)
  list(
    n_used = nobs(fit), test_statistic = "t",
    coefficients = compute_coefficients(fit, table, confint(fit), df.residual(fit)),
    fit = c(compute_likelihood(fit), list(
      r2 = summary$r.squared, adj_r2 = summary$adj.r.squared, sigma = summary$sigma, f = f[1], f_df1 = f[2],
      f_df2 = f[3], f_p = pf(f[1], f[2], f[3], lower.tail = FALSE)
    )),
    diagnostics = compute_diagnostics(fit, case),
    predictions = tabulate_predictions(mean[, 1], mean[, 2], mean[, 3], single[, 2], single[, 3])
  )
}

fit_glm <- function(case, table) {
  formula <- as.formula(case$r_formula)
  # R's default stopping rule leaves errors of about 1e-4, and its weights lag one iteration behind.
  control <- glm.control(epsilon = 1e-14, maxit = 200)
  if (case$family == "negative_binomial") {
    fit <- MASS::glm.nb(formula, table, control = control)
    fit <- MASS::glm.nb(formula, table, control = control, start = coef(fit), init.theta = fit$theta)
  } else {
    name <- switch(case$family, gamma = "Gamma", inverse_gaussian = "inverse.gaussian", sub("_", "", case$family))
    family <- get(name)(link = case$link)
    table$prior_weight <- if (is.null(case$weights)) 1 else table[[case$weights]]
    fit <- glm(formula, family, table, prior_weight, control = control)
    for (restart in 1:10) fit <- glm(formula, family, table, prior_weight, control = control, start = coef(fit))
  }
  link <- predict(fit, table[SAMPLED_ROWS, ], se.fit = TRUE)
  invert_link <- function(z) family(fit)$linkinv(link$fit + z * link$se.fit)
  list(
    n_used = nobs(fit), test_statistic = substr(colnames(coef(summary(fit)))[3], 1, 1),
    coefficients = compute_coefficients(fit, table, confint.default(fit), Inf),
    fit = c(compute_likelihood(fit), list(
      null_deviance = fit$null.deviance, df_null = fit$df.null, dispersion = summary(fit)$dispersion,
      pearson_chi2 = sum(residuals(fit, "pearson")^2), theta = fit$theta, theta_se = fit$SE.theta
    )),
    diagnostics = compute_diagnostics(fit, case),
    predictions = tabulate_predictions(invert_link(0), invert_link(qnorm(0.025)), invert_link(qnorm(0.975)))
  )
}

fit_quantile <- function(case, table) {
  fit <- quantreg::rq(as.formula(case$r_formula), 0.5, table, method = "br")
  tests <- coef(summary(fit, se = "nid"))
  # summary.rq() takes 1 - pt(), which loses the digits of a small p-value.
  p_values <- 2 * pt(-abs(tests[, 3]), nrow(table) - nrow(tests))
  mean <- predict(fit, table[SAMPLED_ROWS, ], interval = "confidence", se = "nid")
  deviations <- table[[case$target]] - median(table[[case$target]])
  list(
    n_used = nrow(table), test_statistic = "t",
    coefficients = data.frame(
      term = rownames(tests), aliased = FALSE, estimate = tests[, 1], se = tests[, 2],
      statistic = tests[, 3], p_value = p_values, ci_low = NA, ci_high = NA, row.names = NULL
    ),
    fit = list(
      df_residual = nrow(table) - nrow(tests), loglik = c(logLik(fit)), aic = c(AIC(fit)),
      objective = fit$rho, pseudo_r2 = 1 - fit$rho / (sum(abs(deviations)) / 2)
    ),
    predictions = tabulate_predictions(mean[, 1], mean[, 2], mean[, 3])
  )
}

fit_glmnet <- function(case, table) {
  alpha <- if (case$id == "lasso") 1 else 0.5
  lambda <- 4
  y <- table[[case$target]]
  fit <- glmnet::glmnet(as.matrix(table[case$features]), y, alpha = alpha, lambda = lambda, thresh = 1e-26)
  list(
    coefficients = data.frame(term = rownames(coef(fit)), estimate = as.vector(coef(fit))),
    # glmnet divides its ridge penalty by the target's standard deviation.
    fit = list(l1 = lambda * alpha, l2 = lambda * (1 - alpha) / sqrt(mean((y - mean(y))^2)))
  )
}

NUMERIC <- c("area", "age", "distance", "rooms", "noise1", "noise2")
RISKS <- c("age", "mileage", "plan")
define_lm <- function(id, features, ..., target = "price") {
  define_case(id, "homes.csv", "lm", target, features, ...)
}
define_glm <- function(id, target, family, link, ...) {
  define_case(id, "policies.csv", "glm", target, RISKS, family = family, link = link, ...)
}
cases <- list(
  define_lm("lm_factors", c("area", "age", "distance", "region", "garden")),
  define_lm("lm_numeric", NUMERIC),
  define_lm("lm_interactions", c("area", "age", "region"), list(c("area", "region"), c("area", "age"))),
  define_lm("lm_missing", c("area", "sunlight", "garden")),
  define_lm("lm_weights", c("area", "age", "distance"), weights = "precision", target = "appraisal"),
  define_lm("lm_no_intercept", "area", intercept = FALSE),
  define_lm("lm_aliased", c("area", "age", "total", "distance")),
  define_case("glm_gaussian", "homes.csv", "glm", "price", c("area", "age", "region"),
    family = "gaussian", link = "identity"
  ),
  define_glm("glm_binomial", "renewed", "binomial", "logit", positive_class = "yes"),
  define_glm("glm_poisson_offset", "claims", "poisson", "log", offset = "log_exposure"),
  define_glm("glm_gamma_log", "cost", "gamma", "log"),
  define_glm("glm_inverse_gaussian", "cost", "inverse_gaussian", "log"),
  define_glm("glm_negative_binomial", "calls", "negative_binomial", "log"),
  define_glm("glm_quasi_poisson", "calls", "quasi_poisson", "log"),
  define_glm("glm_quasi_binomial", "paid_fraction", "quasi_binomial", "logit", weights = "invoices"),
  define_case("median", "homes.csv", "quantile", "price", c("area", "distance")),
  define_case("lasso", "homes.csv", "glmnet", "price", NUMERIC),
  define_case("elastic_net", "homes.csv", "glmnet", "price", NUMERIC)
)

results <- list(
  r_version = R.version.string,
  packages = sapply(PACKAGES, function(name) format(packageVersion(name)), simplify = FALSE),
  csv_dir = ".",
  cases = lapply(cases, function(case) c(case, get(paste0("fit_", case$model))(case, read_table(case$csv))))
)
json <- jsonlite::toJSON(results, auto_unbox = TRUE, null = "null", na = "null", digits = I(17), pretty = 1)
writeLines(json, "cases.json")

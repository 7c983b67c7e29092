# Writes trial.csv, a seeded table with many tied times, and cases.json, the survival package's results on it.
# Run it in this directory: Rscript generate.R
library(survival)
set.seed(7)
row_count <- 240
trial <- data.frame(
  arm = sample(c("control", "high", "low"), row_count, TRUE), age = round(rnorm(row_count, 60, 9)),
  marker = round(rlnorm(row_count), 2), site = sample(c("east", "north", "west"), row_count, TRUE),
  stage = sample(1:2, row_count, TRUE), family = sample(40, row_count, TRUE),
  count = 1.0 * sample(3, row_count, TRUE), weight = round(runif(row_count, 0.3, 2.5), 2),
  shift = round(rnorm(row_count, 0, 0.3), 2)
)
eta <- with(trial, 0.04 * (age - 60) + 0.3 * log(marker) - 0.7 * (arm == "high") + 0.5 * (site == "west"))
event_time <- ceiling(rweibull(row_count, ifelse(trial$stage == 2, 0.7, 1.8), 20 * exp(-eta)))
censoring_time <- ceiling(runif(row_count, 0, 60))
trial$months <- pmin(event_time, censoring_time)
trial$died <- as.integer(event_time <= censoring_time)
write.csv(trial, "trial.csv", row.names = FALSE)

terms <- "arm + age + log(marker)"
new_rows <- trial[1:6, ]
times <- c(3, 10, 24)

describe_fit <- function(fit, options, has_curves = TRUE) {
  result <- list(
    options = options, estimate = unname(coef(fit)), se = unname(sqrt(diag(vcov(fit)))), loglik = fit$loglik[2],
    concordance = fit$concordance[["concordance"]], concordance_se = fit$concordance[["std"]],
    zph = unname(cox.zph(fit)$table[, "chisq"])
  )
  if (has_curves) {
    curves <- survfit(fit, new_rows)
    result$survival <- t(sapply(1:6, function(row) summary(curves[row], times = times)$surv))
    result$median <- unname(summary(curves)$table[, "median"])
  }
  result
}
make_formula <- function(suffix = "") as.formula(paste("Surv(months, died) ~", terms, suffix))
make_options <- function(...) list(formula = paste("months ~", terms), event = "died", ...)
control <- coxph.control(eps = 1e-11, toler.chol = 1e-13)

plain <- coxph(make_formula(), trial, control = control)
fits <- list(
  plain = describe_fit(plain, make_options()),
  strata = describe_fit(coxph(make_formula("+ strata(site)"), trial, control = control), make_options(strata = "site")),
  two_strata = describe_fit(
    coxph(make_formula("+ strata(site, stage)"), trial, control = control), make_options(strata = c("site", "stage")), FALSE),
  integer_weights = describe_fit(coxph(make_formula(), trial, weights = count, control = control), make_options(weights = "count")),
  fractional_weights = describe_fit(
    coxph(make_formula("+ strata(site)"), trial, weights = weight, control = control), make_options(weights = "weight", strata = "site")),
  frequency = describe_fit(
    coxph(make_formula(), trial[rep(1:row_count, trial$count), ], control = control), make_options(frequency = "count")),
  offset = describe_fit(coxph(make_formula("+ offset(shift)"), trial, control = control), make_options(offset = "shift"), FALSE),
  cluster = describe_fit(
    coxph(make_formula(), trial, cluster = family, control = control), make_options(group = "family", params = list(covariance = "cluster")))
)
curve <- survfit(Surv(months, died) ~ 1, trial)
cases <- list(
  fits = fits, times = times,
  kaplan_meier = list(times = curve$time, survival = curve$surv, lower = curve$lower, upper = curve$upper),
  medians_by_arm = unname(summary(survfit(Surv(months, died) ~ arm, trial))$table[, c("median", "0.95LCL", "0.95UCL")]),
  log_rank_by_arm = survdiff(Surv(months, died) ~ arm, trial)$chisq,
  deviance_residuals = unname(residuals(plain, "deviance"))[1:20],
  likelihood_ratio_of_arm = anova(update(plain, . ~ . - arm), plain)$Chisq[2]
)
writeLines(jsonlite::toJSON(cases, digits = 12, auto_unbox = TRUE, na = "null"), "cases.json")

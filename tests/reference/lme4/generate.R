# Writes a synthetic unbalanced table, and the results of lme4 and lmerTest on it. Run it in this directory.
suppressMessages({library(jsonlite); library(lmerTest)})
set.seed(7)
n <- 400
school <- sample(12, n, TRUE); class <- sample(3, n, TRUE); rater <- sample(9, n, TRUE)
x <- round(runif(n, 0, 4), 2); arm <- sample(3, n, TRUE); w <- sample(4, n, TRUE)
eta <- 0.4 * x - 0.3 * arm + rnorm(12, sd = 0.8)[school] + rnorm(12, sd = 0.4)[school] * x +
  rnorm(36, sd = 0.5)[3 * school - 3 + class] + rnorm(9, sd = 0.5)[rater] + rnorm(27, sd = 0.6)[3 * rater - 3 + arm]
d <- data.frame(school = sprintf("s%02d", school), class = LETTERS[class], rater = paste0("r", rater), x, arm = letters[arm], w,
                y = round(eta + rnorm(n) / sqrt(w), 3), passed = rbinom(n, 1, plogis(eta)), count = rpois(n, w * exp(eta / 2)))
write.csv(d, "schools.csv", row.names = FALSE, quote = FALSE)

fit_case <- function(formula, family = "gaussian", reml = TRUE, weighted = FALSE) {
  d$case_weights <- if (weighted) d$w else 1
  f <- as.formula(formula)
  fit <- if (family == "gaussian") lmer(f, d, REML = reml, weights = case_weights, control = lmerControl("bobyqa"))
  else glmer(f, d, family, control = glmerControl("bobyqa", tolPwrss = 1e-12))
  s <- coef(summary(fit)); v <- as.data.frame(VarCorr(fit)); effects <- subset(as.data.frame(ranef(fit)), grpvar == "school")
  case <- list(
    options = c(list(formula = formula, params = list(family = family, reml = reml)), if (weighted) list(weights = "w")),
    coefficients = data.frame(estimate = s[, 1], se = s[, 2], row.names = NULL),
    variances = data.frame(sd_or_correlation = v$sdcor), statistics = list(loglik = c(logLik(fit)), aic = AIC(fit)),
    fitted = unname(head(fitted(fit), 5)), school_effects = effects$condval, school_sds = effects$condsd)
  if (family != "gaussian") return(case)
  case$coefficients$df <- s[, 3]
  # lmerTest does not count a category as contained in its interaction with a number, and car does.
  tests <- car::Anova(fit, type = 2)
  case$f_df <- if (!grepl("*", formula, fixed = TRUE)) I(anova(fit)$DenDF)
  c(case, list(leverage = unname(head(hatvalues(fit), 5)), f = I(tests$Chisq / tests$Df)))
}

cases <- list(
  ml = fit_case("y ~ x * arm + (1 + x | school)", reml = FALSE),
  weighted_nested_and_crossed = fit_case("y ~ x + arm + (1 + x | school) + (1 | class:school) + (1 | rater)", weighted = TRUE),
  crossed_slopes = fit_case("y ~ x + arm + (1 + x | school) + (0 + arm | rater)"),
  uncorrelated = fit_case("y ~ x + (1 + x || school)"),
  binomial_slopes = fit_case("passed ~ x + arm + (1 + x | school) + (1 | rater)", "binomial"),
  poisson_nested = fit_case("count ~ x + offset(log(w)) + (1 | school/class)", "poisson"))
test <- anova(lmer(y ~ 1 + (1 | school), d), lmer(y ~ x + (1 + x | school), d))
write_json(list(lme4 = as.character(packageVersion("lme4")), cases = cases, nested_chi2 = test$Chisq[2]),
           "cases.json", auto_unbox = TRUE, digits = 10)

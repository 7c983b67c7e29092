# Writes effects.json from the tables of generate.R. Run it in this directory: Rscript generate_effects.R
# It needs car, emmeans, jsonlite and sandwich.

suppressMessages(library(emmeans))
emm_options(msg.interaction = FALSE)
homes <- read.csv("homes.csv", stringsAsFactors = TRUE)
policies <- read.csv("policies.csv", stringsAsFactors = TRUE)
TIGHT <- glm.control(epsilon = 1e-14, maxit = 100)

to_columns <- function(grid) {
  table <- summary(grid, infer = TRUE, type = "response")
  column <- match("SE", names(table))
  list(
    estimate = table[[column - 1]], se = table$SE, ci_low = table[[column + 2]], ci_high = table[[column + 3]],
    p_value = table$p.value
  )
}

# All pairs in the order of "pairwise", but with the later level first.
compare_pairs <- function(means, adjust) {
  contrasts <- contrast(means, "pairwise", adjust = adjust)
  contrasts@linfct <- -contrasts@linfct
  contrasts
}

make_case <- function(id, csv, options, model, term, by = NULL, at = list(), slope_of = NULL, ...) {
  means <- emmeans(ref_grid(model, at = at, ...), term, by = by)
  response <- regrid(means)
  link <- update(means, tran = NULL)
  slopes <- if (!is.null(slope_of)) emtrends(model, term, var = slope_of, delta.var = 1e-6, ...)
  list(
    id = id, csv = csv, options = options, term = term, by = by, at = if (length(at)) at, slope_of = slope_of,
    means = to_columns(means)[1:4],
    tukey = to_columns(compare_pairs(response, "tukey")),
    holm_link = to_columns(compare_pairs(link, "holm")),
    control = to_columns(contrast(response, "trt.vs.ctrl", ref = 2, adjust = "none")),
    link_slopes = if (!is.null(slopes)) to_columns(update(slopes, tran = NULL))
  )
}

formula <- "price ~ area * region + garden * region + age"
linear <- lm(formula, homes)
logistic <- glm(renewed ~ age * plan + mileage, binomial, policies, control = TIGHT)
counts <- glm(claims ~ plan * renewed + age, poisson, policies, offset = log_exposure, control = TIGHT)
count_options <- list(
  formula = "claims ~ plan * renewed + age", offset = "log_exposure", model = "glm", params = list(family = "poisson")
)
cases <- list(
  make_case("interactions", "homes.csv", list(formula = formula), linear, "region", slope_of = "area"),
  make_case("by_level", "homes.csv", list(formula = formula), linear, "region", by = "garden"),
  make_case("by_number", "homes.csv", list(formula = formula), linear, "region", by = "area", at = list(area = c(60, 150))),
  make_case(
    "hc3", "homes.csv", list(formula = formula, params = list(covariance = "hc3")), linear, "region",
    slope_of = "area", vcov. = sandwich::vcovHC(linear, "HC3")
  ),
  make_case(
    "cluster", "homes.csv", list(formula = formula, group = "precision", params = list(covariance = "cluster")),
    linear, "region", slope_of = "area", vcov. = sandwich::vcovCL(linear, ~precision), df = 8
  ),
  make_case(
    "weights", "homes.csv", list(formula = formula, weights = "precision"),
    lm(formula, homes, weights = precision), "region", slope_of = "area"
  ),
  make_case(
    "spline", "homes.csv", list(formula = "price ~ spline(age, 3) + log(area) * region"),
    lm(price ~ splines::ns(age, 3) + log(area) * region, homes), "region", slope_of = "area"
  ),
  make_case(
    "log_target", "homes.csv", list(formula = "log(price) ~ area * region + garden", retransform = "median"),
    lm(log(price) ~ area * region + garden, homes), "region", slope_of = "area"
  ),
  make_case(
    "logistic", "policies.csv", list(formula = "renewed ~ age * plan + mileage"), logistic, "plan", slope_of = "age"
  ),
  make_case("poisson_offset", "policies.csv", count_options, counts, "plan"),
  make_case(
    "poisson_hc1", "policies.csv", modifyList(count_options, list(params = list(covariance = "hc1"))), counts,
    "plan", by = "renewed", vcov. = sandwich::vcovHC(counts, "HC1")
  ),
  make_case(
    "gamma", "policies.csv",
    list(formula = "cost ~ plan * age + renewed", model = "glm", params = list(family = "gamma", link = "log")),
    glm(cost ~ plan * age + renewed, Gamma("log"), policies, control = TIGHT), "plan", slope_of = "age"
  )
)

describe_type_three <- function(case, model, statistic, ...) {
  table <- car::Anova(model, type = 3, ...)
  table <- table[!rownames(table) %in% c("(Intercept)", "Residuals"), ]
  list(case = case, term = rownames(table), statistic = table[[statistic]])
}
options(contrasts = c("contr.sum", "contr.poly"))
type_three <- list(
  describe_type_three("interactions", lm(formula, homes), "F value"),
  describe_type_three("hc3", lm(formula, homes), "F", white.adjust = "hc3"),
  describe_type_three("poisson_offset", update(counts), "LR Chisq")
)

versions <- paste0("R ", getRversion(), ", emmeans ", packageVersion("emmeans"), ", car ", packageVersion("car"))
jsonlite::write_json(
  list(versions = versions, cases = cases, type_three = type_three), "effects.json",
  auto_unbox = TRUE, digits = 10, null = "null", pretty = TRUE
)

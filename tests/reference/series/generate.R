# Writes two simulated monthly series and the expected values of test_series.py. Run it in this directory.
set.seed(1)
shift <- function(x, k) c(rep(NA, k), head(x, -k))
months <- seq(as.Date("2010-01-01"), by = "month", length = 144)
t <- seq_along(months)
angle <- 2 * pi * t / 12
passengers <- round(exp(5 + 0.01 * t + 0.15 * sin(angle) + c(arima.sim(list(ar = 0.6), 144, sd = 0.04))))
write.csv(data.frame(month = months, passengers), "flights.csv", row.names = FALSE)
roads <- data.frame(time = round(2010 + (t - 1) / 12, 3), traffic = round(rnorm(144, 15000, 900)),
  fuel_price = round(2 + cumsum(rnorm(144, sd = 0.03)), 3), law = as.integer(t > 110))
roads$accidents <- rpois(144, exp(6 + roads$traffic / 30000 - 0.2 * roads$law + 0.1 * cos(angle)))
write.csv(roads, "roads.csv", row.names = FALSE)

y <- log(passengers)
season <- factor((t - 1) %% 12)
fits <- list(
  dummies = lm(y ~ t + season + shift(y, 1)),
  fourier = lm(y ~ t + sin(angle) + cos(angle) + sin(2 * angle) + cos(2 * angle)),
  roads = lm(log(accidents) ~ shift(log(accidents), 12) + c(NA, diff(fuel_price)) +
    stats::filter(traffic, rep(1 / 3, 3), sides = 1) + law + season, roads)
)
rows <- lapply(names(fits), function(case) {
  values <- list(estimate = coef(fits[[case]]), acf = acf(resid(fits[[case]]), 24, plot = FALSE)$acf[-1])
  data.frame(case, stack(lapply(values, unname)))
})
write.csv(do.call(rbind, rows), "expected.csv", row.names = FALSE)

# Writes the files in this directory: Rscript write_files.R
homes <- data.frame(
  price = c(1.234, NA, 3.5, 1e-3),
  rooms = 1:4,
  floor = c(2L, NA, 0L, -1L),
  grade = factor(c("low", "high", NA, "low"), c("low", "mid", "high"), ordered = TRUE),
  city = c("Zürich", iconv("Málaga", "UTF-8", "latin1"), NA, "Zürich"),
  garden = c(TRUE, NA, FALSE, TRUE),
  sold = as.Date(c("2024-02-29", NA, "1969-12-31", "2001-01-01")),
  seen = as.POSIXct(c("2024-02-29 06:00", "1970-01-02 12:00", NA, "2001-01-01 00:00"), tz = "UTC"),
  wait = as.difftime(c(30, 45, NA, 90), units = "mins")
)
homes$scaled <- matrix(c(-1, 0, 0, 1))
homes$tags <- list(1, "a", NULL, 1:3)
saveRDS(homes, "homes.rds")
saveRDS(homes, "homes_xz_version_2.rds", compress = "xz", version = 2)
saveRDS(homes, "homes_ascii.rds", ascii = TRUE, compress = FALSE)
cars <- head(mtcars[1:2], 3)
callback <- function() stop("evaluated")
nested <- list(count = 1, train = cars)
save(callback, homes, cars, nested, file = "workspace.RData", compress = "bzip2")
model <- glm(am ~ wt, binomial, mtcars)
bytes <- as.raw(1:3)
package <- as.environment("package:stats")
codes <- data.frame(code = as.character(c(10L, NA, 30L)))
suppressWarnings(save(model, bytes, package, codes, file = "models.RData", compress = "xz"))
saveRDS(1:3, "vector.rds")
berlin <- as.POSIXct(c("2024-03-01", "2024-07-01", NA), tz = "Europe/Berlin")
saveRDS(data.frame(berlin, unnamed = .POSIXct(as.numeric(berlin), tz = ""), y = 1:3), "zones.rds")

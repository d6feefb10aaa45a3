# Generates GLMs and records R's answers. Usage: Rscript glm.R COUNT FILE.json
suppressMessages({library(jsonlite); library(sandwich)})
args <- commandArgs(TRUE)
set.seed(1)

links <- list(
  binomial = c("logit", "probit", "cloglog", "cauchit", "log"), quasibinomial = c("logit", "probit"),
  poisson = c("log", "sqrt", "identity"), quasipoisson = "log", gaussian = c("identity", "log", "inverse"),
  Gamma = c("inverse", "log", "identity"), inverse.gaussian = c("1/mu^2", "inverse", "log", "identity"))
pairs <- do.call(rbind, lapply(names(links), function(family) cbind(family, links[[family]])))
sides <- c("x", "x + g", "x * g", "g + x + I(x^2)", "0 + g + x", "x + log(z) + g", "x + I(2 * x) + z", "x:g + z")

make_case <- function(k) {
  family <- pairs[(k - 1) %% nrow(pairs) + 1, 1]
  link <- pairs[(k - 1) %% nrow(pairs) + 1, 2]
  n <- sample(30:45, 1)
  d <- data.frame(x = round(runif(n, -1, 1), 2), z = round(runif(n, 1, 3), 1), g = sample(rep_len(letters[1:3], n)))
  mu <- exp(1.2 + 0.4 * d$x + 0.2 * (d$g == "b"))
  response <- "y"
  weighted <- runif(1) < 0.5
  d$w <- if (weighted) sample(if (runif(1) < 0.3) 0:4 else 1:4, n, TRUE) else 1
  if (grepl("binomial", family)) {
    form <- sample(if (family == "binomial") 3 else 2:3, 1)
    d$m <- if (form == 1) 1 else sample(3:12, n, TRUE)
    d$y <- rbinom(n, d$m, mu / 9)
    d$m <- d$m - d$y
    if (form == 2) response <- "cbind(y, m)"
    if (form == 3) { d$w <- d$y + d$m; response <- "I(y / w)"; weighted <- TRUE }
  } else if (grepl("poisson", family)) d$y <- rpois(n, mu) else d$y <- signif(mu * rgamma(n, 8, 8), 3)
  rhs <- sample(sides, 1)
  if (runif(1) < 0.4) rhs <- paste(rhs, "+ offset(z / 200)")
  if (runif(1) < 0.4) { d$x[sample(n, 2)] <- NA; d$g[sample(n, 1)] <- NA }
  formula <- as.formula(paste(response, "~", rhs))
  fit <- function(...) tryCatch(
    suppressWarnings(glm(formula, do.call(family, list(link = link)), d, weights = w, ...)), error = function(e) NULL)
  figures <- function(m) {
    if (is.null(m) || !m$converged) return(NULL)
    s <- suppressWarnings(summary(m))
    list(coef = as.list(coef(m)), se = as.list(s$coefficients[, 2]), p = as.list(s$coefficients[, 4]),
         iterations = m$iter, dispersion = s$dispersion, deviance = m$deviance, null_deviance = m$null.deviance,
         df = m$df.residual, aic = m$aic, boundary = m$boundary)
  }
  printed <- fit()
  # R stops short of the maximum, so it is restarted from its own answer until that stands still.
  exact <- if (is.null(printed)) fit(mustart = rep(weighted.mean(mu, d$w) / 9, n)) else printed
  for (restart in 1:150) if (!is.null(exact))
    exact <- fit(start = replace(coef(exact), is.na(coef(exact)), 0), control = list(maxit = 200))
  answers <- figures(exact)
  if (!is.null(answers)) {
    used <- which(exact$prior.weights > 0)[1:2]
    answers$residuals <- sapply(c("deviance", "pearson", "working", "response"), function(type) unname(residuals(exact, type)[used]), simplify = FALSE)
    answers$hat <- unname(hatvalues(exact)[1:2])
    if (all(d$w > 0)) answers$hc3 <- as.list(suppressWarnings(sqrt(diag(vcovHC(exact)))))
  }
  table <- if (!is.null(printed) && printed$converged) {
    lines <- capture.output(suppressWarnings(summary(printed)))
    lines[grep("Estimate Std", lines) + seq_along(coef(printed))]
  }
  list(family = family, link = link, response = response, rhs = rhs, weighted = weighted, data = d,
       printed = figures(printed), table = table, exact = answers)
}

cases <- lapply(seq_len(as.integer(args[1])), make_case)
lines <- sapply(cases, toJSON, dataframe = "columns", auto_unbox = TRUE, digits = I(11), na = "null", null = "null")
writeLines(c("[", paste(lines, collapse = ",\n"), "]"), args[2])

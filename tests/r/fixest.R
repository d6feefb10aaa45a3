# Generates panels and records the answers of fixest and alpaca. Usage: Rscript fixest.R COUNT FILE.json
suppressMessages({library(jsonlite); library(fixest)})
args <- commandArgs(TRUE)
set.seed(1)
setFixest_nthreads(1)
setFixest_notes(FALSE)

glm_of <- function(family) function(f, d) {
  feglm(f, d, family, weights = ~w, offset = ~o, fixef.rm = "infinite_coef", glm.tol = 3e-13, glm.iter = 200, fixef.tol = 1e-11)
}
# How each is fitted, and its response given the predictor.
kinds <- list(
  logit = list(glm_of(binomial("logit")), function(eta) rbinom(length(eta), 1, plogis(eta))),
  poisson = list(glm_of(poisson()), function(eta) rpois(length(eta), exp(eta))),
  probit = list(glm_of(binomial("probit")), function(eta) rbinom(length(eta), 1, pnorm(eta / 1.5))),
  negative_binomial = list(function(f, d) fenegbin(f, d, offset = ~o, fixef.rm = "infinite_coef", fixef.tol = 1e-10, deriv.tol = 1e-10),
                           function(eta) rnbinom(length(eta), mu = exp(eta + 1.5), size = 1.5)),
  gaussian = list(glm_of(gaussian()), function(eta) round(eta + rnorm(length(eta)), 2)),
  gamma = list(glm_of(Gamma("log")), function(eta) signif(exp(eta) * rgamma(length(eta), 4, 4), 3)))
sides <- c("x + z", "x + z + g", "x * z", "x + log(z) + g")
factors <- c("unit", "unit + year", "unit + year", "unit + year + firm", "unit + year^g")

make_case <- function(k) {
  kind <- names(kinds)[(k - 1) %% length(kinds) + 1]
  units <- if (k <= length(kinds)) 24 else sample(25:150, 1)
  unit <- rep(seq_len(units), c(1, 1, sample(4:14, units - 2, TRUE)))
  n <- length(unit)
  # A third of the panels fall into two parts that share no year.
  year <- sample(5, n, TRUE) + (if (runif(1) < 1 / 3) 5 * (unit %% 2) else 0)
  effect <- rnorm(units, 0, 0.8)[unit] + rnorm(10, 0, 0.3)[year]
  d <- data.frame(unit, year, firm = ifelse(runif(n) < 0.6, unit %% 4, sample(0:3, n, TRUE)),
                  x = round(rnorm(n) + effect / 2, 2), z = round(runif(n, 1, 3), 1), g = sample(letters[1:3], n, TRUE))
  is_binary <- kind %in% c("logit", "probit")
  d$w <- if (kind != "negative_binomial" && !is_binary && runif(1) < 0.4) sample(3, n, TRUE) else 1
  d$o <- if (!is_binary && runif(1) < 0.4) round(rnorm(n, 0, 0.2), 2) else 0
  d$y <- kinds[[kind]][[2]](effect + 0.5 * d$x - 0.3 * (d$z - 2) + 0.4 * (d$g == "b") + d$o - 0.3)
  d <- d[sample(n), ]
  absorbed <- sample(factors, 1)
  text <- paste("y ~", sample(if (grepl("g$", absorbed)) sides[c(1, 3)] else sides, 1), "|", absorbed)
  m <- kinds[[kind]][[1]](as.formula(text), d)
  errors <- function(...) as.list(se(m, ..., ssc = ssc(K.adj = FALSE)))
  corrected <- if (is_binary && absorbed %in% factors[1:2]) {
    tight <- alpaca::feglmControl(dev.tol = 1e-13, center.tol = 1e-11, iter.max = 200)
    found <- alpaca::biasCorr(alpaca::feglm(as.formula(text), d, binomial(kind), control = tight))
    list(coef = as.list(coef(found)), se = as.list(setNames(sqrt(diag(vcov(found))), names(coef(found)))))
  }
  list(kind = kind, formula = text, data = d, coef = as.list(coef(m)), se = errors(vcov = "iid"),
       cluster = errors(vcov = ~unit), clusters = length(unique(d$unit[obs(m)])), loglik = as.numeric(logLik(m)),
       deviance = if (kind != "negative_binomial") m$deviance, dispersion = m$dispersion,
       used = obs(m), fitted = head(fitted(m), 10), corrected = corrected)
}

cases <- lapply(seq_len(as.integer(args[1])), make_case)
lines <- sapply(cases, toJSON, dataframe = "columns", auto_unbox = TRUE, digits = I(11), na = "null", null = "null")
writeLines(c("[", paste(lines, collapse = ",\n"), "]"), args[2])

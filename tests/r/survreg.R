# Generates censored data and records the answers of survreg, or of flexsurv for gamma and delayed entry.
# Usage: Rscript survreg.R COUNT FILE.json
suppressMessages({library(jsonlite); library(survival); library(flexsurv)})
args <- commandArgs(TRUE)
set.seed(2)

dists <- c(normal = "gaussian", logistic = "logistic", t = "t", gumbel_min = "extreme", lognormal = "lognormal",
           loglogistic = "loglogistic", weibull = "weibull", exponential = "exponential", gamma = "gamma")

make_case <- function(k) {
  dist <- names(dists)[(k - 1) %% 9 + 1]
  share <- sample(c(0.1, 0.3, 0.5, 0.8, 0.95), 1)
  n <- if (share > 0.9) 140 else sample(35:60, 1)
  d <- data.frame(x = round(rnorm(n), 1), g = sample(0:1, n, TRUE))
  eta <- 1 + 0.5 * d$x - 0.4 * d$g
  sigma <- sample(c(0.3, 0.8, 1.5), 1)
  noise <- switch(dist, normal = , lognormal = rnorm(n), logistic = , loglogistic = rlogis(n), t = rt(n, 4), log(rexp(n)))
  positive <- (k - 1) %% 9 >= 4
  y <- if (dist == "gamma") rgamma(n, sigma^-2, sigma^-2 / exp(eta)) else if (positive) exp(eta + sigma * noise) else eta + sigma * noise
  y <- signif(y * 10^sample(-2:3, 1), 4)
  kind <- sample(c("right", "left", "mixed", if (dist %in% c("weibull", "gamma", "lognormal")) "entry"), 1)
  limit <- signif(quantile(y, pmin(pmax((if (kind == "left") share else 1 - share) + runif(n, -0.04, 0.04), 0), 1)), 4)
  d$lower <- if (kind == "left") ifelse(y <= limit, NA, y) else pmin(y, limit)
  d$upper <- if (kind == "left") pmax(y, limit) else ifelse(y >= limit, NA, y)
  if (kind == "mixed") {
    form <- ifelse(is.na(d$upper), 0, sample(3, n, TRUE))
    d$lower <- signif(ifelse(form == 1, NA, ifelse(form == 2, y - abs(y) / 3, d$lower)), 4)
    d$upper <- signif(ifelse(form %in% 1:2, y + abs(y) / 2, d$upper), 4)
  }
  if (kind == "entry") d$entry <- signif(d$lower * runif(n, 0, 0.9) * rbinom(n, 1, 0.5), 3)
  formula <- if (kind == "entry") Surv(entry, lower, !is.na(upper)) ~ x + g else Surv(lower, upper, type = "interval2") ~ x + g
  converged <- TRUE
  answer <- tryCatch(withCallingHandlers(
    if (dist == "gamma" || kind == "entry") {
      m <- flexsurvreg(formula, data = d, dist = dist, control = list(reltol = 1e-14, maxit = 2000, ndeps = rep(1e-6, 4)))
      # flexsurv puts the gamma's covariates on its rate.
      list(by = "flexsurv", slopes = coef(m)[3:4] * (if (dist == "gamma") -1 else 1), se = sqrt(diag(vcov(m)))[3:4], loglik = m$loglik)
    } else {
      m <- survreg(formula, d, dist = dists[[dist]], control = survreg.control(maxiter = 200, rel.tolerance = 1e-13))
      list(by = "survreg", slopes = coef(m)[2:3], se = sqrt(diag(vcov(m)))[2:3], loglik = m$loglik[2])
    },
    warning = function(w) { if (grepl("converge", conditionMessage(w))) converged <<- FALSE; invokeRestart("muffleWarning") }),
    error = function(e) NULL)
  list(dist = dist, kind = kind, share = share, data = d, converged = converged, answer = answer)
}

cases <- lapply(seq_len(as.integer(args[1])), make_case)
lines <- sapply(cases, toJSON, dataframe = "columns", auto_unbox = TRUE, digits = I(12), na = "null", null = "null")
writeLines(c("[", paste(lines, collapse = ",\n"), "]"), args[2])

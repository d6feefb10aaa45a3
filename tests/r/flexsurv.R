# Generates generalised gamma and Gompertz data in turn, and records the answers of flexsurv.
# Usage: Rscript flexsurv.R COUNT FILE.json
suppressMessages({library(jsonlite); library(flexsurv)})
args <- commandArgs(TRUE)
set.seed(3)

# flexsurv's own Hessian takes steps in proportion to each estimate, which lose digits where one is near 0.
errors <- function(dist, d, estimate, steps) {
  loglik <- function(b) {
    eta <- b[1] + b[2] * d$x + b[3] * d$g
    parameters <- if (dist == "gengamma") list(mu = eta, sigma = exp(b[4]), Q = b[5]) else list(shape = b[4], rate = exp(eta))
    law <- function(prefix, y, ...) do.call(paste0(prefix, dist), c(list(y, ...), parameters))
    above <- function(y, open) ifelse(is.na(y), open, law("p", y, lower.tail = FALSE))
    exact <- !is.na(d$lower + d$upper) & d$lower == d$upper
    chance <- ifelse(exact, law("d", d$lower), above(d$lower, 1) - above(d$upper, 0))
    sum(log(chance)) - if (is.null(d$entry)) 0 else sum(log(above(d$entry, 1)))
  }
  sqrt(diag(solve(-optimHess(estimate, loglik, control = list(ndeps = steps)))))
}

make_case <- function(k) {
  dist <- c("gengamma", "gompertz")[(k - 1) %% 2 + 1]
  n <- sample(c(50, 80, 150), 1)
  d <- data.frame(x = round(rnorm(n), 1), g = sample(0:1, n, TRUE))
  eta <- 0.5 * d$x - 0.4 * d$g
  y <- if (dist == "gengamma") {
    rgengamma(n, eta, sample(c(0.3, 0.8, 1.5), 1), sample(c(-1.5, -0.5, 0, 0.4, 1, 2), 1))
  } else {
    rgompertz(n, sample(c(-0.7, -0.1, 0, 0.5, 5), 1), exp(eta))
  }
  unit <- 10^sample(-1:2, 1)
  y <- signif(y * unit, 4)
  limit <- signif(quantile(y[is.finite(y)], sample(c(0.4, 0.7, 0.9), 1) + runif(n, -0.1, 0.1)), 4)
  kind <- sample(c("right", "mixed", "entry"), 1)
  d$lower <- pmin(y, limit)
  d$upper <- ifelse(y >= limit, NA, y)
  if (kind == "mixed") {
    form <- ifelse(is.na(d$upper), 0, sample(4, n, TRUE))
    d$lower <- signif(ifelse(form == 1, NA, ifelse(form == 2, y * 2 / 3, d$lower)), 4)
    d$upper <- signif(ifelse(form %in% 1:2, y * 3 / 2, d$upper), 4)
  }
  if (kind == "entry") d$entry <- signif(d$lower * runif(n, 0, 0.9) * rbinom(n, 1, 0.5), 3)
  formula <- if (kind == "entry") Surv(entry, lower, !is.na(upper)) ~ x + g else Surv(lower, upper, type = "interval2") ~ x + g
  time <- median(limit)
  answer <- tryCatch(suppressWarnings({
    sizes <- if (dist == "gengamma") rep(1, 5) else c(1 / time, 1, 1, 1)
    control <- list(reltol = 1e-14, maxit = 2000, parscale = sizes, ndeps = rep(1e-5, length(sizes)))
    m <- flexsurvreg(formula, data = d, dist = dist, control = control)
    order <- if (dist == "gengamma") c("mu", "x", "g", "sigma", "Q") else c("rate", "x", "g", "shape")
    predicted <- function(type) summary(m, d[1, ], type = type, t = time, ci = FALSE, tidy = TRUE)$est
    estimate <- unname(coef(m)[order])
    steps <- if (dist == "gengamma") c(1, 1, 1, 1, 10) * 2e-4 else c(1, 1, 1, 1 / time) * 2e-4
    list(coef = estimate, se = tryCatch(errors(dist, d, estimate, steps), error = function(e) NULL), loglik = m$loglik,
         predictions = sapply(c("survival", "hazard", "rmst"), predicted, simplify = FALSE))
  }), error = function(e) NULL)
  list(dist = dist, kind = kind, time = time, data = d, answer = answer)
}

cases <- lapply(seq_len(as.integer(args[1])), make_case)
lines <- sapply(cases, toJSON, dataframe = "columns", auto_unbox = TRUE, digits = I(12), na = "null", null = "null")
writeLines(c("[", paste(lines, collapse = ",\n"), "]"), args[2])

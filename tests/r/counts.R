# Generates data for two-part, truncated and beta models in turn, and records the answers of pscl and betareg.
# Usage: Rscript counts.R COUNT FILE.json
suppressMessages({library(jsonlite); library(pscl); library(betareg)})
args <- commandArgs(TRUE)
set.seed(4)

kinds <- c("inflated poisson", "inflated negbin", "hurdle poisson", "hurdle negbin", "hurdle normal", "hurdle lognormal",
           "hurdle gamma", "truncated poisson", "truncated negbin", "beta logit")
tight <- glm.control(1e-14, 100)

# pscl's own Hessian takes steps of 1e-3, whatever a coefficient's scale; the data here keep that harmless.
by_pscl <- function(fitter, d, dist, link, control) {
  m <- fitter(y ~ x + g + offset(log(t)) | z + g, data = d, dist = dist, link = link, control = control)
  theta <- if (dist == "negbin") c(log(m$theta[[1]]), m$SE.logtheta[[1]])
  list(coef = c(coef(m), theta[1]), se = c(sqrt(diag(vcov(m))), theta[2]), loglik = m$loglik, mean = fitted(m)[1:3],
       pmf = predict(m, type = "prob")[1:3, 2], pearson = residuals(m, "pearson")[1:3])
}

# A truncated count is the count part of pscl's hurdle.
by_count_part <- function(d, dist) {
  m <- hurdle(y ~ x + g + offset(log(t)) | 1, data = d, dist = dist, control = hurdle.control(reltol = 1e-15))
  theta <- if (dist == "negbin") c(log(m$theta[[1]]), m$SE.logtheta[[1]])
  list(coef = c(coef(m, "count"), theta[1]), se = c(sqrt(diag(vcov(m, "count"))), theta[2]), loglik = m$optim$count$value)
}

maximised <- function(loglik, start) {
  control <- list(fnscale = -1, reltol = 1e-15, maxit = 5000, ndeps = rep(1e-5, length(start)))
  best <- optim(start, loglik, method = "BFGS", control = control)
  list(coef = best$par, loglik = best$value)
}
errors <- function(loglik, at) sqrt(diag(solve(-optimHess(at, loglik, control = list(ndeps = rep(1e-4, length(at)))))))

# No package here has these, so R's binary glm is joined to R's own densities.
by_parts <- function(d, dist, link) {
  gate <- glm(y > 0 ~ z + g, binomial(link), d, control = tight)
  of_gate <- function(b) sum(dbinom(d$y > 0, 1, gate$family$linkinv(drop(model.matrix(gate) %*% b)), log = TRUE))
  p <- d[d$y > 0, ]
  of_amount <- function(b) {
    eta <- b[1] + b[2] * p$x + b[3] * p$g + log(p$t)
    s <- exp(b[4])
    sum(switch(dist, normal = dnorm(p$y, eta, s, TRUE) - pnorm(eta / s, log.p = TRUE),
               lognormal = dlnorm(p$y, eta, s, TRUE), gamma = dgamma(p$y, s, s / exp(eta), log = TRUE)))
  }
  amount <- maximised(of_amount, c(if (dist == "normal") mean(p$y) else log(mean(p$y)), 0, 0, 0))
  se <- errors(of_amount, amount$coef)
  list(coef = c(amount$coef[1:3], coef(gate), amount$coef[4]), se = c(se[1:3], errors(of_gate, coef(gate)), se[4]),
       loglik = amount$loglik + of_gate(coef(gate)))
}

by_betareg <- function(d, link) {
  m <- betareg(y ~ x + g | z, data = d, link = link, control = betareg.control(fstol = 1e-11, maxit = 1e4))
  list(coef = coef(m), expected_se = sqrt(diag(vcov(m))), loglik = m$loglik, mean = fitted(m)[1:3],
       pearson = residuals(m, "pearson")[1:3], deviance = residuals(m, "deviance")[1:3],
       median = predict(m, type = "quantile", at = 0.5)[1:3])
}

make_case <- function(k) {
  kind <- strsplit(kinds[(k - 1) %% length(kinds) + 1], " ")[[1]]
  model <- kind[1]
  dist <- kind[2]
  n <- sample(c(60, 120, 250), 1)
  link <- sample(c("logit", "probit", "cloglog"), 1)
  d <- data.frame(x = round(rnorm(n), 1), z = round(rnorm(n), 1), g = sample(0:1, n, TRUE), t = sample(1:3, n, TRUE))
  eta <- sample(c(-0.5, 0.5, 2), 1) + 0.5 * d$x - 0.4 * d$g + log(d$t)
  stopped <- runif(n) < plogis(sample(c(-2, -1, 0), 1) + 0.7 * d$z + 0.3 * d$g)
  if (model == "beta") {
    mean <- make.link(link)$linkinv(sample(c(-1.5, -0.5, 0), 1) + 0.3 * d$x - 0.4 * d$g)
    precision <- exp(sample(c(2, 4, 8), 1) + 0.4 * d$z)
    d$y <- pmin(signif(rbeta(n, mean * precision, (1 - mean) * precision), 6), 0.999999)
  } else {
    d$y <- (!stopped) * switch(dist, poisson = rpois(n, exp(eta)), negbin = rnbinom(n, sample(c(0.5, 2, 10), 1), mu = exp(eta)),
      normal = signif(qnorm(runif(n, pnorm(-eta), 1)) + eta, 4), lognormal = signif(rlnorm(n, eta, 0.8), 4),
      gamma = signif(rgamma(n, 1.5, 1.5 / exp(eta)), 4))
  }
  answer <- tryCatch(suppressWarnings(
    if (model == "beta") by_betareg(d, link)
    else if (model == "truncated") by_count_part(d, dist)
    else if (model == "inflated") by_pscl(zeroinfl, d, dist, link, zeroinfl.control(reltol = 1e-15))
    else if (dist %in% c("poisson", "negbin")) by_pscl(hurdle, d, dist, link, hurdle.control(reltol = 1e-15))
    else by_parts(d, dist, link)
  ), error = function(e) NULL)
  list(model = model, dist = dist, link = link, data = d, answer = if (!is.null(answer)) lapply(answer, unname))
}

cases <- lapply(seq_len(as.integer(args[1])), make_case)
lines <- sapply(cases, toJSON, dataframe = "columns", auto_unbox = TRUE, digits = I(12), na = "null", null = "null")
writeLines(c("[", paste(lines, collapse = ",\n"), "]"), args[2])

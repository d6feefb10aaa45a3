# Generates models and records the answers of marginaleffects. Usage: Rscript margins.R COUNT FILE.json
suppressMessages({library(jsonlite); library(marginaleffects); library(survival)})
args <- commandArgs(TRUE)
set.seed(1)

# A fixed step keeps more digits than Richardson's method does here.
steps <- list("fdcenter", eps = 1e-4)
# Version 0.32 writes a survreg's log scale into its last coefficient, which makes the standard errors wrong.
registerS3method("set_coef", "mended", envir = asNamespace("marginaleffects"), function(model, coefs, ...) {
  model$coefficients[] <- head(coefs, -1)
  model$scale[] <- exp(tail(coefs, 1))
  model
})
tight <- list(epsilon = 1e-14, maxit = 200)
glm_of <- function(family, link) function(f, d) glm(f, family(link), d, weights = w, control = tight)
# How each is fitted, its response given the predictor, and the type of its prediction.
kinds <- list(
  logit = list(glm_of(binomial, "logit"), function(eta) rbinom(length(eta), 1, plogis(eta)), "response"),
  poisson = list(glm_of(poisson, "log"), function(eta) rpois(length(eta), exp(eta + 1)), "response"),
  ordered = list(function(f, d) MASS::polr(f, d, Hess = TRUE, control = list(reltol = 1e-15, ndeps = rep(1e-5, ncol(model.matrix(f, d)) + 1))),
                 function(eta) cut(eta + rlogis(length(eta)), c(-Inf, -0.7, 0.7, Inf), 1:3), "probs"),
  gamma = list(glm_of(Gamma, "log"), function(eta) signif(exp(eta) * rgamma(length(eta), 4, 4), 3), "response"),
  multinomial = list(function(f, d) nnet::multinom(f, d, Hess = TRUE, reltol = 1e-15, maxit = 2000, trace = FALSE),
                     function(eta) cut(eta + rlogis(length(eta)), c(-Inf, -0.7, 0.7, Inf), 1:3), "probs"),
  lognormal = list(function(f, d) survreg(update(f, Surv(y, y < 2) ~ .), d, dist = "lognormal", rel.tolerance = 1e-13),
                   function(eta) pmin(signif(exp(eta + rnorm(length(eta), 0, 0.6)), 3), 2), "response"),
  probit = list(glm_of(binomial, "probit"), function(eta) rbinom(length(eta), 1, pnorm(eta)), "response"),
  hurdle = list(function(f, d) pscl::hurdle(f, d, reltol = 1e-15),
                function(eta) rbinom(length(eta), 1, 0.7) * rpois(length(eta), exp(eta + 1)), "response"),
  gaussian = list(glm_of(gaussian, "identity"), function(eta) round(eta + 5 + rnorm(length(eta)), 2), "response"),
  cloglog = list(glm_of(binomial, "cloglog"), function(eta) rbinom(length(eta), 1, plogis(eta)), "response"))
sides <- c("x + z + g", "x * g + z", "x + I(x^2) + log(z) + g", "x * z + g", "x + sqrt(z):g + g", "x + I(x * z^2) + g")

make_case <- function(k) {
  kind <- names(kinds)[(k - 1) %% length(kinds) + 1]
  n <- sample(90:120, 1)
  d <- data.frame(x = round(runif(n, -1, 1), 2), z = round(runif(n, 1, 3), 1),
                  g = factor(sample(rep_len(letters[1:3], n))), h = sample(c("p", "q"), n, TRUE))
  d$w <- if (kind %in% c("logit", "probit", "cloglog", "poisson") && runif(1) < 0.5) sample(3, n, TRUE) else 1
  d$y <- kinds[[kind]][[2]](0.4 + 0.6 * d$x - 0.3 * d$z + 0.4 * (d$g == "b"))
  rhs <- sample(sides, 1)
  m <- kinds[[kind]][[1]](as.formula(paste("y ~", rhs)), d)
  if (inherits(m, "survreg")) class(m) <- c("mended", class(m))
  # The rows are repeated, since marginaleffects cannot weight an elasticity.
  repeated <- d[rep(seq_len(n), d$w), ]
  ask <- function(f, ...) {
    found <- as.data.frame(f(m, newdata = repeated, type = kinds[[kind]][[3]], numderiv = steps, ...))
    labels <- found[intersect(c("group", "term", "contrast", "g", "x", "h"), names(found))]
    found[do.call(order, labels), c("estimate", "std.error")]
  }
  list(kind = kind, rhs = rhs, data = d,
       effects = ask(avg_slopes, variables = c("x", "z", "g")),
       within = ask(avg_slopes, variables = "x", by = "h"),
       elasticities = ask(avg_slopes, variables = c("x", "z"), slope = "eyex"),
       margins = ask(avg_predictions, variables = list(g = letters[1:3], x = c(-0.5, 0.5))),
       pairs = ask(avg_comparisons, variables = list(g = "pairwise")))
}

cases <- lapply(seq_len(as.integer(args[1])), make_case)
lines <- sapply(cases, toJSON, dataframe = "columns", auto_unbox = TRUE, digits = I(9), na = "null")
writeLines(c("[", paste(lines, collapse = ",\n"), "]"), args[2])

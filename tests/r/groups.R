# Generates unbalanced panels, and records the answers of survival's clogit and of lme4's glmer in turn.
# Usage: Rscript groups.R COUNT FILE.json
suppressMessages({library(jsonlite); library(survival); library(lme4)})
args <- commandArgs(TRUE)
set.seed(4)

make_panel <- function(sd) {
  count <- sample(c(20, 40, 80), 1)
  id <- sample(rep(seq_len(count), sample(sample(c(4, 8, 20), 1), count, TRUE)))
  n <- length(id)
  d <- data.frame(id = paste0("u", id), x = round(rnorm(n), 1), g = sample(c("a", "b", "c"), n, TRUE),
                  level = round(rnorm(count), 1)[id], o = round(rnorm(n, 0, 0.3), 1))
  d$eta <- sample(c(-1, 0, 1), 1) + 0.6 * d$x + 0.5 * (d$g == "b") + rnorm(count, 0, sd)[id]
  d$x[runif(n) < sample(c(0, 0.1), 1)] <- NA
  d
}

conditional_case <- function() {
  d <- make_panel(1)
  utility <- d$eta + rlogis(nrow(d))
  d$y <- as.integer(if (runif(1) < 0.3) utility == ave(utility, d$id, FUN = max) else utility > 0)
  formula <- paste("y ~", sample(c("x + g", "x * g", "x + level", "x + x:level + offset(o)"), 1), "+ strata(id)")
  warned <- FALSE
  m <- withCallingHandlers(clogit(as.formula(formula), d, eps = 1e-11, iter.max = 50),
                           warning = function(w) { warned <<- TRUE; invokeRestart("muffleWarning") })
  answer <- list(coef = as.list(coef(m)), se = as.list(sqrt(diag(vcov(m)))), loglik = m$loglik[2], null = m$loglik[1], warned = warned)
  list(kind = "clogit", formula = formula, data = d[names(d) != "eta"], answer = answer)
}

random_case <- function() {
  d <- make_panel(sample(c(0.2, 0.7, 1.2, 2.5), 1))
  link <- sample(c("logit", "probit", "cloglog", "log"), 1)
  family <- if (link == "log") poisson() else binomial(link)
  trials <- if (link != "log" && runif(1) < 0.3) sample(6, nrow(d), TRUE) else 1
  d$y <- if (link == "log") rpois(nrow(d), exp(d$eta)) else rbinom(nrow(d), trials, family$linkinv(d$eta))
  if (length(trials) > 1) d$no <- trials - d$y
  formula <- paste(if (is.null(d$no)) "y ~" else "cbind(y, no) ~", sample(c("x + g", "x + level", "x + offset(o)"), 1), "+ (1 | id)")
  control <- glmerControl("bobyqa", tolPwrss = 1e-12, optCtrl = list(rhoend = 1e-10), check.conv.singular = "ignore")
  answer <- tryCatch(suppressWarnings({
    m <- glmer(as.formula(formula), d, family, nAGQ = 25, control = control)
    # With more than one node, glmer's log-likelihood leaves out that of the saturated model.
    y <- getME(m, "y")
    saturated <- if (link == "log") dpois(y, y, log = TRUE) else dbinom(round(y * weights(m)), weights(m), y, log = TRUE)
    effects <- as.data.frame(ranef(m))
    list(coef = as.list(fixef(m)), se = as.list(sqrt(diag(as.matrix(vcov(m))))), sd = unname(getME(m, "theta")),
         loglik = as.numeric(logLik(m)) + sum(saturated), modes = as.list(setNames(effects$condval, effects$grp)),
         spreads = as.list(setNames(effects$condsd, effects$grp)))
  }), error = function(e) NULL)
  list(kind = "glmer", formula = formula, family = family$family, link = link, data = d[names(d) != "eta"], answer = answer)
}

cases <- lapply(seq_len(as.integer(args[1])), function(k) if (k %% 2) conditional_case() else random_case())
lines <- sapply(cases, toJSON, dataframe = "columns", auto_unbox = TRUE, digits = I(12), na = "null", null = "null")
writeLines(c("[", paste(lines, collapse = ",\n"), "]"), args[2])

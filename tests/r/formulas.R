# Generates one small data set, and records R's columns and fits for formulas that are to paste unchanged.
# Usage: Rscript formulas.R FILE.json
suppressMessages({library(jsonlite); library(survival); library(splines)})
set.seed(3)
n <- 60
d <- data.frame(x = round(rnorm(n), 2), z.1 = round(runif(n, 1, 9), 1), k = sample(0:4, n, TRUE), ok = runif(n) < 0.5,
                g = sample(c("a", "b", "c"), n, TRUE), id = rep(1:15, 4))
d$y <- round(d$x + rnorm(n), 2)
d$t <- round(rweibull(n, 1.5, exp(1 + d$x / 2)), 2) + 0.1
d$t2 <- d$t + 1
d$entry <- round(d$t * runif(n, 0, 0.8), 2)
d$status <- sample(1:2, n, TRUE, c(0.3, 0.7))
d$code <- sample(0:3, n, TRUE)
d$gappy <- ifelse(runif(n) < 0.2, NA, d$z.1)
d$y[c(5, 17, 40)] <- NA
new <- transform(d[c(2, 9, 23), ], x = c(-4, 0.1, 3.5))

# Each is fitted alone, on a subset of rows some of which lack a response. R learns from all of them.
terms <- c(
  "poly(x, 3)", "poly(x, deg = 2, raw = T)", "poly(x, z.1, degree = 2)", "scale(x)", "scale(z.1, center = FALSE)",
  "scale(gappy, center = 2, scale = 4)", "I(scale(gappy)^2)", "ns(x, 4)", "splines::ns(gappy, df = 3)", "ns(x, df = 1)",
  "ns(x, knots = c(-0.5, 0.5), Boundary.knots = c(-1, 1))", "ns(pmin(x, 0.2), df = 4)", "bs(x, df = 6)",
  "bs(x, degree = 1, knots = 0)", "bs(pmax(x, 0), df = 6)", "bs(x, 4, Boundary.knots = c(-1, 1))",
  "cut(z.1, 3)", "cut(k, c(0, 1, 3, 4), include.lowest = TRUE)", "cut(k, seq(0, 6, by = 2), right = FALSE)",
  "cut(k, c(0, 2, Inf), labels = c('few', 'many'))", "cut(z.1, 3, labels = FALSE)", "factor(k)", "as.factor(k > 1)",
  "factor(g, levels = c('c', 'a'))", "factor(k, labels = c('p', 'p', 'q', 'r', 'r'))", "relevel(factor(k), ref = '2')",
  "relevel(factor(g), 3)", "as.numeric(factor(g))", "interaction(g, ok)", "C(factor(g), sum)",
  "C(factor(k), contr.treatment, base = 3)", "C(factor(k), helmert, 2)", "ifelse(ok, x, gappy)",
  "ifelse(gappy > 5 | ok, 1, 0)", "ifelse(is.na(gappy), 0, gappy)", "pmin(x, gappy, na.rm = TRUE)", "pmax(x, 0, k - 2)",
  "I(2 * k %% 3)", "I(k %/% 2 + -x^2)", "I(2^-k)", "I(k + 1 %in% 1:3)", "I(k %in% 1:2)", "I(gappy %in% c(NA, 5))",
  "I(!k > 2 & ok)", "I(x * !ok)", "I(k & ok)", "I(ok + (k > 2) - (x > 0))", "(k - 1 > 1)", "log(z.1, 2)",
  "log(z.1, base = 10)", "round(z.1 / 3)", "as.integer(z.1)", "cbind(x, k)", "I(k == 1L | g != 'a')",
  "pnorm(x, k, 2)", "pnorm(x, lower.tail = FALSE, log.p = TRUE)", "plogis(x, 1, 2)", "qnorm(z.1 / 10, k, lower.tail = F)",
  "qlogis(z.1 / 10, 1, 2)", "dnorm(x, 1, 2)", "round(x, 1)", "round(100 * z.1, -2)", "signif(x, 1)", "lgamma(z.1)",
  "factorial(k)", "acosh(z.1)", "findInterval(gappy, c(3, 6))", "rowSums(cbind(x, gappy))", "xor(ok, gappy > 5)",
  "rowMeans(cbind(x, gappy), na.rm = TRUE)", "complete.cases(x, gappy)", "replace(gappy, is.na(gappy), 0)",
  "paste(g, ok)", "nchar(paste0(g, x))", "substr(paste0(k, toupper(g)), 2, 2)", "grepl('[AB]', g, ignore.case = TRUE)",
  "addNA(gappy > 5)", "factor(round(gappy / 4), exclude = NULL)", "factor(g, exclude = c('a', NA))",
  "factor(k, levels = c('2', '1', '3'))", "I(factor(k) == '3')", "I(factor(ok) %in% 'TRUE')"
)
columns <- lapply(terms, function(term) suppressWarnings({
  fit <- lm(reformulate(term, "y"), d, subset = id > 2)
  # For new rows R would learn these again, so they are predicted among the old ones.
  again <- grepl("cut.z|factor|I.scale|interaction|addNA", term)
  predicted <- if (again) predict(fit, d)[as.integer(rownames(new))] else predict(fit, new)
  list(term = term, rows = as.integer(rownames(model.frame(fit))) - 1, coefficients = I(unname(coef(fit))),
       levels = I(as.character(unlist(fit$xlevels))), predicted = unname(predicted))
}))

expansions <- c("(x + k + ok)^2", "x * k * ok - x:k:ok", "g/x", "(g + ok)/x", "g/(x + k) - 1", "x + k %in% g", "-1 + x",
                "k + (x - 1)", "0 + x + 1", "(x + k):(ok + k)", ".^2", ". - k + log(k + 1)", "x + offset(k) + k")
expanded <- lapply(expansions, function(right) {
  fit <- glm(as.formula(paste("y ~", right)), data = d[c("y", "x", "k", "ok", "g")])
  list(right = right, terms = I(attr(terms(fit), "term.labels")), deviance = deviance(fit), df = fit$df.residual)
})

survivals <- c("Surv(t) ~ x", "Surv(t, status) ~ x", "Surv(event = ok, time = t) ~ x", "Surv(t, status == 2, type = 'left') ~ x",
               "Surv(t, t2, code, type = 'interval') ~ x", "Surv(t, gappy + t, type = 'interval2') ~ x",
               "Surv(t / 2, status) ~ x + strata(g)", "Surv(t, status) ~ x + strata(ok, k > 1)",
               "Surv(t, status) ~ x + cluster(id)", "Surv(t, status) ~ x + cluster(round(gappy))")
fits <- lapply(survivals, function(formula) {
  fit <- survreg(as.formula(formula), d, control = survreg.control(rel.tolerance = 1e-13))
  list(formula = formula, loglik = fit$loglik, df = fit$df - fit$idf, se = sqrt(vcov(fit)["x", "x"]))
})

answers <- list(data = d, new = new, columns = columns, expansions = expanded, survreg = fits)
lines <- sapply(answers, toJSON, dataframe = "columns", auto_unbox = TRUE, digits = I(12), na = "null")
writeLines(c("{", paste0('"', names(answers), '": ', lines, collapse = ",\n"), "}"), commandArgs(TRUE)[1])

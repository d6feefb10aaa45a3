# Writes workflow.json, which test_r_workflow.py compares with. From the tests folder:
#   python -c "import test_r_workflow as t; print(t.survey_data().to_csv())" | Rscript r/workflow.R > r/workflow.json
suppressMessages({library(MASS); library(survey); library(sandwich); library(logistf); library(survival)})
d <- read.csv(file("stdin"))
tight <- glm.control(1e-14, 100)
out <- list()
sorted <- function(x) sort(unname(x))
coefficients <- function(m) {
  table <- coef(summary(m))
  list(params = sorted(table[, 1]), bse = sorted(table[, 2]), pvalues = sorted(table[, 4]))
}

models <- list(
  logit = glm(binary ~ x + z + g, binomial, d, control = tight),
  cloglog = glm(binary ~ x + z + g, binomial("cloglog"), d, control = tight),
  gaussian = glm(real ~ x + z + g, gaussian, d, control = tight),
  gamma = glm(positive ~ x + z + g, Gamma("log"), d, control = tight),
  quasipoisson = glm(count ~ x + z + g, quasipoisson, d, control = tight),
  tweedie = glm(hours ~ x + z + g, statmod::tweedie(1.5, 0), d, control = tight),
  steep_tweedie = glm(positive ~ x + z + g, statmod::tweedie(2.2, 0), d, weights = w, control = tight),
  known_theta = glm(count ~ x + z + g, negative.binomial(2), d, control = tight)
)
for (name in names(models)) {
  m <- models[[name]]
  free <- !name %in% c("logit", "cloglog")
  one <- c(coefficients(m), deviance = deviance(m), null_deviance = m$null.deviance, aic = AIC(m),
           pearson_chi2 = sum(residuals(m, "pearson")^2))
  for (test in c("LRT", "Rao", if (free) "F")) {
    tables <- list(drop1 = drop1(m, test = test), add1 = add1(m, ~ . + w + x:g + factor(k), test = test))
    for (call in names(tables)) {
      table <- tables[[call]][-1, ]
      one[[paste(call, test)]] <- list(pvalue = table[[ncol(table)]], aic = table$AIC)
    }
    one[[paste("anova", test)]] <- list(pvalue = rev(anova(m, test = test))[[1]][-1])
    several <- anova(update(m, . ~ z), update(m, . ~ z + g), m, test = test)
    one[[paste("several", test)]] <- list(pvalue = rev(several)[[1]][-1])
  }
  if (!is.na(AIC(m))) {
    one$backward <- deviance(step(update(m, . ~ (x + z + g)^2 + w + o), trace = 0))
    one$both <- deviance(step(update(m, . ~ w), ~ x * g + z + w + o + factor(k), trace = 0))
    one$bic <- deviance(step(update(m, . ~ . + w + o), list(lower = ~ o), k = log(nrow(d)), trace = 0))
  }
  out[[name]] <- one
}

m <- glm.nb(count ~ x + z + g, d, control = tight)
out$glm_nb <- list(deviance = deviance(m), null_deviance = m$null.deviance, pearson_chi2 = sum(residuals(m, "pearson")^2))
m <- logistf(binary ~ x + z, d[1:40, ], control = logistf.control(xconv = 1e-10), plcontrol = logistpl.control(xconv = 1e-10))
out$firth <- list(pvalue = unname(m$prob), lower = unname(m$ci.lower), upper = unname(m$ci.upper), chi2 = unname(2 * (m$loglik["full"] - m$loglik["null"])))
out$three_way <- sorted(sqrt(diag(vcovCL(models$logit, ~ firm + stratum + k))))

survey <- function(design, formula = binary ~ x + g, family = quasibinomial, ...) {
  coefficients(svyglm(formula, design, family = family, control = tight, ...))
}
design <- function(ids = ~psu, strata = ~stratum, data = d, ...) svydesign(ids, strata = strata, weights = ~sw, data = data, nest = TRUE, ...)
lonely <- d[!(d$stratum == 0 & d$psu > 0), ]
out$survey <- list(
  whole = survey(design()),
  subset = survey(subset(design(), x > 0.3 & stratum != 1 & (stratum != 2 | psu == 0))),
  missing = survey(design(), binary ~ x + gappy),
  clusters = survey(design(~firm, NULL)),
  strata = survey(subset(design(~1), x > 0)),
  fpc = survey(design(fpc = ~population)),
  gamma = survey(design(), positive ~ x + g, Gamma("log")),
  no_intercept = survey(design(), real ~ 0 + x + z, gaussian)
)
for (rule in c("certainty", "adjust")) {
  options(survey.lonely.psu = rule)
  out$survey[[rule]] <- survey(design(data = lonely))
}
cat(jsonlite::toJSON(out, digits = 11, auto_unbox = TRUE, na = "null"), "\n")

# Runs the help-page examples of four packages, and writes each call of glm, survreg or tobit with its data and its
# fit as one JSON file in the folder given. r_examples.py runs this.
suppressMessages({ library(MASS); library(survival); library(AER); library(splines) })
folder <- commandArgs(TRUE)[1]
fitters <- list(glm = stats::glm, survreg = survival::survreg, tobit = AER::tobit)
grDevices::pdf(NULL)

calls_in <- function(code) {
  if (!is.call(code)) return(list())
  own <- if (is.name(code[[1]]) && as.character(code[[1]]) %in% names(fitters)) list(code)
  c(own, unlist(lapply(as.list(code), function(part) if (!missing(part)) calls_in(part))))
}

described <- function(value) {
  if (is.factor(value)) return(list(kind = "factor", values = as.integer(value), levels = levels(value), ordered = is.ordered(value)))
  if (inherits(value, "Surv")) return(list(kind = "Surv"))
  if (is.matrix(value) && ncol(value) > 1) return(list(kind = "matrix", values = unname(unclass(value))))
  if (is.atomic(value)) list(kind = class(as.vector(value)), values = as.vector(value))
}

record <- function(name, call, where) {
  call <- match.call(fitters[[name]], call)
  refit <- function(call) eval(`[[<-`(call, 1, switch(name, glm = quote(stats::glm), survreg = quote(survival::survreg), quote(AER::tobit))), where)
  fit <- refit(call)
  # The question is the formula's, so one whose law or link the example itself defines is fitted under the default.
  links <- c("identity", "log", "logit", "probit", "cloglog", "cauchit", "inverse", "sqrt", "1/mu^2")
  own_law <- if (name == "glm") !fit$family$link %in% links else is.list(fit$dist)
  if (own_law) fit <- refit(call[!names(call) %in% c("family", "dist")])
  formula <- eval(call$formula, where)
  data <- eval(call$data, where)
  outside <- setdiff(all.vars(formula), c(".", names(data)))
  options <- intersect(names(call), c("subset", "weights", "offset", "left", "right", "scale"))
  list(
    fitter = name, formula = deparse1(formula), own_law = own_law,
    data = lapply(as.list(data), described),
    scope = lapply(mget(outside, environment(formula), inherits = TRUE, ifnotfound = list(NULL)), described),
    options = lapply(as.list(call)[options], function(code) described(eval(code, as.list(data), where))),
    family = fit$family$family, link = fit$family$link, variance = fit$family$varfun, dist = fit$dist,
    deviance = if (name == "glm") deviance(fit), loglik = if (name != "glm") fit$loglik[2]
  )
}

count <- 0
for (package in c("stats", "MASS", "survival", "AER")) {
  pages <- tools::Rd_db(package)
  for (page in names(pages)) {
    file <- tempfile()
    tools::Rd2ex(pages[[page]], file, commentDonttest = FALSE)
    if (!file.exists(file)) next
    statements <- as.list(parse(file))
    awaited <- unlist(lapply(statements, calls_in))
    if (!length(awaited)) next
    save <- function(call, found) {
      count <<- count + 1
      found <- c(list(source = paste0(package, "::", sub(".Rd$", "", page)), call = deparse1(call)), found)
      jsonlite::write_json(found, file.path(folder, sprintf("%03d.json", count)), digits = I(17), na = "string", null = "null")
    }
    masks <- lapply(names(fitters), function(name) function(...) {
      call <- sys.call()
      where <- parent.frame()
      at <- Position(function(each) identical(each, call), awaited)
      if (!is.na(at)) {
        save(call, record(name, call, where))
        awaited[[at]] <<- NULL
      }
      eval(call, list2env(fitters, parent = where))
    })
    where <- new.env(parent = list2env(setNames(masks, names(fitters)), parent = globalenv()))
    set.seed(1)
    for (statement in statements) {
      if (!length(awaited)) break
      # An example may go on to use packages that are not installed.
      try(suppressMessages(suppressWarnings(capture.output(eval(statement, where)))), silent = TRUE)
    }
    for (call in awaited) save(call, list())
    rm(list = setdiff(intersect(ls(globalenv()), data(package = package)$results[, "Item"]), ""), envir = globalenv())
  }
}

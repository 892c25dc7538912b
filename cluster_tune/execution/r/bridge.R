# Answers the calls of session.py: one call on a line in, one line of JSON out.
# It needs base R only. Where irace is installed, a scenario may use irace's functions.
local({
  settings <- new.env(parent = globalenv()) # the scenario's variables
  parameters <- NULL

  load_scenario <- function(file) {
    if (is.null(file)) return(NULL)
    if (requireNamespace("irace", quietly = TRUE)) suppressMessages(library(irace))
    include <- function(file) source(file, local = settings, chdir = TRUE)
    assign("include.scenario", include, envir = globalenv())
    set.seed(1) # instances that are drawn at random must be the same on every worker
    include(file)
    NULL
  }

  # A setting may be a function, or the name of one.
  user_function <- function(name) {
    value <- settings[[name]]
    if (is.character(value) && length(value) == 1 && nzchar(value)) {
      own <- c(as.list(settings, all.names = TRUE), as.list(globalenv(), all.names = TRUE))
      value <- own[[value]]
    }
    if (is.function(value)) value
  }

  # R objects, such as data sets, are known by their position.
  labels <- function(name) {
    instances <- settings[[name]]
    vapply(seq_along(instances), function(i) {
      x <- instances[[i]]
      if (is.atomic(x) && length(x) == 1) as.character(x) else sprintf("%s[[%d]]", name, i)
    }, "")
  }

  source_of <- function(x) paste(deparse(x), collapse = "\n")

  # Each setting as plain data: a vector, the text of a file, or the source of a function.
  read_settings <- function() {
    sapply(ls(settings), simplify = FALSE, function(name) {
      value <- settings[[name]]
      if (!is.null(user_function(name))) list(code = source_of(user_function(name)))
      else if (length(value) == 0) NULL
      else if (name %in% c("instances", "testInstances")) labels(name)
      else if (name == "parameters") capture.output(irace::printParameters(value))
      else if (name == "initConfigurations") capture.output(write.table(value, row.names = FALSE))
      else if (name == "forbiddenExps") vapply(value, rule_source, "")
      else if (is.atomic(value)) as.vector(value)
      else list(code = class(value)[1])
    })
  }

  rule_source <- function(rule) {
    if (is.character(rule)) return(rule)
    if (!is.null(attr(rule, "source"))) return(attr(rule, "source"))
    paste(deparse(rule), collapse = " ")
  }

  # An evaluator's third argument names the race's configurations, which here is only its own.
  check_evaluator <- function(evaluate) {
    if (is.null(evaluate)) return(NULL)
    others <- setdiff(names(formals(evaluate))[3], "...")
    if (any(others %in% all.vars(body(evaluate)))) {
      stop("targetEvaluator compares calibrations: it uses '", others, "'. Each run is evaluated ",
           "alone here, so its costs would not be irace's. Have it read only its own run's ",
           "output, and normalise with fixed bounds")
    }
  }

  # The source of everything on which the result of a runner that is a function may depend.
  runner_source <- function() {
    check_evaluator(user_function("targetEvaluator"))
    own <- c(as.list(settings, all.names = TRUE), as.list(globalenv(), all.names = TRUE))
    names <- character()
    found <- c("targetRunner", "targetEvaluator", "targetRunnerData")
    while (length(found <- setdiff(intersect(found, names(own)), names))) {
      names <- c(names, found)
      found <- unlist(lapply(own[found], function(x) {
        if (is.function(x)) all.names(body(x)) else if (is.character(x)) x
      }))
    }
    vapply(own[setdiff(names, c("parameters", "instances", "testInstances"))], source_of, "")
  }

  # The fields of irace's `parameters` that users' functions read, in irace 3's and 4's spelling.
  set_parameters <- function(described) {
    field <- function(key) sapply(described, `[[`, key)
    each <- lapply(described, function(p) modifyList(p, list(domain = unlist(p$domain))))
    domains <- lapply(each, `[[`, "domain")
    fixed <- as.logical(field("isFixed"))
    parameters <<- list(
      names = names(each), types = field("type"), switches = field("label"),
      domain = domains, domains = domains, isFixed = field("isFixed"), digits = field("digits"),
      names_fixed = names(each)[fixed], names_variable = names(each)[!fixed],
      nbParameters = length(each), nbFixed = sum(fixed), nbVariable = sum(!fixed),
      get = function(name) if (missing(name)) each else each[[name]]
    )
    NULL
  }

  # An inactive parameter arrives as NULL, and is NA in irace.
  with_na <- function(values) {
    missing <- list(c = NA_character_, o = NA_character_, i = NA_integer_, r = NA_real_)
    for (name in names(values)) {
      if (is.null(values[[name]])) values[[name]] <- missing[[parameters$types[[name]]]]
    }
    values
  }

  rules <- new.env()
  holds <- function(rule, values) {
    if (is.null(rules[[rule]])) rules[[rule]] <- parse(text = rule)
    isTRUE(as.logical(eval(rules[[rule]], with_na(values), settings)))
  }

  repair <- function(values, seed) {
    set.seed(seed)
    row <- structure(with_na(values), class = "data.frame", row.names = 1L)
    mend <- user_function("repairConfiguration")
    # irace 3 also passes the digits.
    mended <- if (length(formals(mend)) < 3) mend(row, parameters)
              else mend(row, parameters, max(parameters$digits))
    mended <- as.list(mended)
    if (all(names(values) %in% names(mended))) mended <- mended[names(values)]
    unname(lapply(mended, as.vector))
  }

  run <- function(experiment, overrides) {
    scenario <- modifyList(as.list(settings), overrides)
    if (is.null(settings$parameters)) scenario$parameters <- parameters
    for (name in c("instances", "testInstances")) {
      if (!is.na(position <- match(experiment$instance, labels(name)))) {
        experiment$instance <- settings[[name]][[position]]
        experiment$id_instance <- position
        break
      }
    }
    experiment$configuration <- with_na(experiment$configuration)
    experiment$id.configuration <- experiment$id_configuration # irace 3's names
    experiment$id.instance <- experiment$id_instance
    experiment$switches <- parameters$switches
    setwd(scenario$execDir)
    set.seed(experiment$seed)
    output <- checked(user_function("targetRunner")(experiment, scenario))
    if (!is.null(evaluate <- user_function("targetEvaluator"))) {
      scored <- evaluate(experiment, 1L, experiment$id_configuration, scenario, output$call)
      output <- modifyList(output, checked(scored))
    }
    list(cost = as.numeric(output[["cost"]]), time = as.numeric(output[["time"]]))
  }

  checked <- function(output) {
    if (!is.list(output)) stop("the function must return a list, such as list(cost = 1)")
    if (!is.null(output[["error"]])) stop(output[["error"]])
    output
  }

  quoted <- function(x) {
    for (pair in list(c("\\", "\\\\"), c('"', '\\"'), c("\n", "\\n"))) {
      x <- gsub(pair[1], pair[2], x, fixed = TRUE, useBytes = TRUE)
    }
    sprintf('"%s"', x)
  }

  json <- function(x) {
    if (is.null(x)) return("null")
    if (is.list(x)) {
      items <- vapply(x, json, "")
      if (!is.null(names(x))) {
        return(paste0("{", paste(sprintf("%s:%s", quoted(names(x)), items), collapse = ","), "}"))
      }
    } else {
      items <- if (is.character(x)) quoted(x) else sub("Inf", "Infinity", sprintf("%.17g", x + 0))
      items[is.na(x)] <- "null"
    }
    paste0("[", paste(items, collapse = ","), "]")
  }

  pipes <- commandArgs(trailingOnly = TRUE)
  requests <- file(pipes[1], "r", raw = TRUE)
  answers <- file(pipes[2], "w", raw = TRUE)
  while (length(request <- readLines(requests, 1))) {
    answer <- tryCatch(
      json(list(value = eval(parse(text = request, keep.source = FALSE)))),
      error = function(problem) json(list(error = conditionMessage(problem)))
    )
    flush(stdout())
    writeLines(answer, answers, useBytes = TRUE)
    flush(answers)
  }
})

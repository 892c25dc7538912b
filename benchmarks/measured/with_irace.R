# irace with adaptive capping and otherwise its defaults. peers/outside.py describes the exchange.
# A run's seed travels together with its bound.
suppressPackageStartupMessages(library(irace))

arguments <- as.numeric(commandArgs(TRUE))
times <- file("stdin", "r")
parameters <- readParameters("parameters.txt")

json <- function(configuration) {
  values <- Filter(Negate(is.na), as.list(configuration)[parameters$names])
  sprintf("{%s}", paste0('"', names(values), '":', unlist(values), collapse = ","))
}

run <- function(experiment, scenario) {
  cat(sprintf('run [%s,"%s",[%d,%f]]\n', json(experiment$configuration),
              experiment$instance, experiment$seed, experiment$bound))
  flush(stdout())
  time <- as.numeric(readLines(times, 1))
  list(cost = time, time = time)
}

elites <- irace(list(
  parameters = parameters, instances = readLines("instances.txt"), targetRunner = run,
  configurationsFile = "default.txt", maxTime = arguments[1], boundMax = arguments[2],
  seed = arguments[3], deterministic = arguments[4] > 0, capping = TRUE, boundPar = 10,
  boundDigits = 2, logFile = "", quiet = TRUE
))
cat(sprintf("answer %s\n", json(elites[1, , drop = FALSE])))

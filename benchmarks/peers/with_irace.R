# irace with its default settings. outside.py describes the exchange.
suppressPackageStartupMessages(library(irace))

arguments <- as.integer(commandArgs(TRUE))
costs <- file("stdin", "r")

json <- function(configuration) {
  values <- Filter(Negate(is.na), as.list(configuration)[scenario$parameters$names])
  sprintf("{%s}", paste0('"', names(values), '":', unlist(values), collapse = ","))
}

run <- function(experiment, scenario) {
  cat(sprintf('run [%s,"%s",%d]\n',
              json(experiment$configuration), experiment$instance, experiment$seed))
  flush(stdout())
  list(cost = as.numeric(readLines(costs, 1)))
}

scenario <- list(
  parameters = readParameters("parameters.txt"),
  instances = readLines("instances.txt"),
  configurationsFile = if (file.exists("default.txt")) "default.txt" else "",
  maxExperiments = arguments[1],
  seed = arguments[2],
  targetRunner = run,
  logFile = "",
  quiet = TRUE
)

# With many parameters irace refuses a small budget, and advises fewer iterations.
for (iterations in c(0, 6:1)) {
  elites <- tryCatch(irace(c(scenario, nbIterations = iterations)), error = function(e) {
    if (!grepl("budget", conditionMessage(e))) stop(e)
  })
  if (!is.null(elites)) break
}
cat(sprintf("answer %s\n", json(elites[1, , drop = FALSE])))

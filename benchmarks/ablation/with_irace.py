"""irace's `ablation()` on a measured problem. R asks this process for each run's cost."""

import subprocess
import tempfile
from pathlib import Path

from benchmarks.measured.problem import PAR, Measured
from cluster_tune.runs import Run
from cluster_tune.space import Calibration

# A parameter is p0, p1, …, and its values are their positions. Conditions are left to this side.
SCRIPT = """
library(irace)
answers <- file("stdin", "r")
runner <- function(experiment, scenario) {
  cat("RUN", experiment$instance, experiment$seed, unlist(experiment$configuration), "\\n")
  flush(stdout())
  list(cost = as.numeric(readLines(answers, 1)))
}
parameters <- readParameters("parameters.txt")
scenario <- checkScenario(list(
  parameters = parameters, targetRunner = runner, instances = readLines("instances.txt"),
  maxExperiments = 1000, testType = "%s", logFile = ""))
ends <- cbind(.ID. = 1:2, readConfigurationsFile("ends.txt", parameters), .PARENT. = NA_integer_)
tuning <- list(scenario = scenario, allConfigurations = ends, state = list(completed = "yes"),
               irace_version = irace_version)
found <- ablation(tuning, 1, 2, type = "racing", seed = %d, ablationLogFile = NULL)
steps <- found$allConfigurations[found$trajectory, parameters$names]
for (i in seq_len(nrow(steps))) cat("STEP", unlist(steps[i, ]), "\\n")
"""


def ablation(
    problem: Measured, answer: Calibration, seed: int, test: str
) -> tuple[list[Calibration], int, float]:
    """The path, and the runs and target seconds that it took. `test` is F-test or t-test."""
    space, path, runs, seconds = problem.space, [], 0, 0.0

    def decoded(words: list[str]) -> Calibration:
        values = [p.values[int(word)] for p, word in zip(space.parameters, words, strict=True)]
        return space.complete(values) or space.default

    with tempfile.TemporaryDirectory() as name:
        _write_files(Path(name), problem, answer)
        (Path(name) / "ablation.R").write_text(SCRIPT % (test, seed))
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        with subprocess.Popen(["Rscript", "ablation.R"], cwd=name, text=True, **pipes) as r:
            for line in r.stdout:
                kind, *words = line.split() or [""]
                if kind == "STEP":
                    path.append(decoded(words))
                elif kind == "RUN":
                    result = problem.perform(Run(decoded(words[2:]), words[0], int(words[1])))
                    runs, seconds = runs + 1, seconds + result.target_seconds
                    print(result.cost or PAR * problem.cutoff, file=r.stdin, flush=True)
    if r.returncode:
        raise SystemExit("Rscript failed. Is R's irace package installed?")
    return path, runs, seconds


def _write_files(folder: Path, problem: Measured, answer: Calibration) -> None:
    parameters = problem.space.parameters
    domains = [", ".join(map(str, range(len(p.values)))) for p in parameters]
    ends = [
        [p.values.index(p.default if v is None else v) for p, v in zip(parameters, c, strict=True)]
        for c in (problem.space.default, answer)
    ]
    files = {
        "parameters.txt": [f'p{i} "" c ({domain})' for i, domain in enumerate(domains)],
        "instances.txt": problem.train,
        "ends.txt": [
            " ".join(map(str, row)) for row in ([f"p{i}" for i in range(len(domains))], *ends)
        ],
    }
    for name, lines in files.items():
        (folder / name).write_text("\n".join(lines) + "\n")

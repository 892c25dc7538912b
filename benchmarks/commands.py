"""The CPU time and memory of each command that reads a results folder, at two sizes.

python -m benchmarks.commands [--runs N] [--parameters N] [--instances N]

A random search fills each folder, with runs on a simulated clock. The small folder has a tenth of
the runs.
"""

import argparse
import os
import subprocess
import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor
from contextlib import nullcontext
from pathlib import Path
from unittest.mock import patch

JOB = """
budget = {runs}
tuner = "random"
[target]
command = "true {{params}} {{instance}}"
[instances]
train.names = ["train{{1..{instances}}}"]
test.names = ["test{{1..{instances}}}"]
[parameters]
"""
COMMANDS = ("status out", "best out", "run job.toml --out out", "test out", "report out")


def fill(folder, runs, parameters, instances):
    import cluster_tune
    from cluster_tune.execution.simulated import SimulatedExecutor
    from cluster_tune.runs import Result

    lines = (f"p{i} = {{ range = [0.0, 1.0], default = 0.5 }}\n" for i in range(parameters))
    (folder / "job.toml").write_text(JOB.format(runs=runs, instances=instances) + "".join(lines))

    def perform(run):
        return Result(1 + run.calibration[0] + run.seed % 97 / 500, wall_seconds=0.001)

    executor = nullcontext(SimulatedExecutor(perform, 8))
    with patch("cluster_tune.tuning.workspace.start_cluster", lambda *_: executor):
        cluster_tune.run(folder / "job.toml", folder / "out", look_ahead=False)


def measured(command, folder):
    words = [sys.executable, "-m", "cluster_tune", *command.split()]
    _, status, used = os.wait4(
        subprocess.Popen(words, cwd=folder, stdout=subprocess.DEVNULL).pid, 0
    )
    if status:
        sys.exit(f"{command} failed")
    return used.ru_utime + used.ru_stime, used.ru_maxrss / 1024


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=100_000)
    parser.add_argument("--parameters", type=int, default=20)
    parser.add_argument("--instances", type=int, default=100)
    options, found = parser.parse_args(), []
    for runs in (options.runs // 10, options.runs):
        with tempfile.TemporaryDirectory() as name, ProcessPoolExecutor(1) as apart:
            apart.submit(fill, Path(name), runs, options.parameters, options.instances).result()
            found.append([measured(command, name) for command in COMMANDS])
    print(f"CPU time and memory with {options.runs // 10:,} runs, and with {options.runs:,}")
    for command, *sizes in zip(COMMANDS, *found, strict=True):
        print(f"{command.split()[0]:8}", *(f"{s:7.2f} s {mb:5.0f} MB" for s, mb in sizes))


if __name__ == "__main__":
    main()

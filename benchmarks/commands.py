"""The CPU time and memory of each command and Python function, on a small job and on large ones.

python -m benchmarks.commands [--beside PYTHON] [--jobs JOB…] [--steps STEP…] [--repeats N]

Each large job is also timed at a tenth of its size. `--beside` names the Python of another release,
which takes the same steps in turn, in a folder of its own. The small job has real workers. In the
large ones a simulator stands for Dask and the target, so their figures are the client's alone.
Other work on the machine can only add time, so a figure is the least of its repeats.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import tomllib
from contextlib import nullcontext
from pathlib import Path

SMALL = {"runs": 200, "parameters": 10, "instances": 20}
LARGE = {"runs": 100_000, "parameters": 300, "instances": 5000}
COMMANDS = {
    "init": "init draft",
    "space": "space job.toml",
    "check": "check job.toml",
    "try": "try job.toml --set p1=0.1",
    "run": "run job.toml --out out",
    "run-again": "run job.toml --out out",
    "status": "status out",
    "best": "best out",
    "test": "test out --seeds 2",
    "test-job": "test job.toml --from out --out compared",
    "ablate": "ablate out --budget 200",
    "report": "report out",
}
FUNCTIONS = ("load", "tune", "start")
NEW = ("test-job", "start")  # release 0.2.0 lacks these

JOB = """
budget = {runs}
tuner = "{tuner}"
cluster.workers = 2
test.seeds = 1
[target]
command = "awk 'BEGIN {{{{ print 1 + ARGV[1] + ARGV[2] % 97 / 500 }}}}' {arguments}"
[instances]
train = "train"
test = "test"
[parameters]
"""


def write_job(folder, runs, parameters, instances):
    """The default tuner has every job but the one of many runs, where it would hide the rest."""
    tuner = "model" if runs == SMALL["runs"] else "random"
    lines = (f"p{i} = {{ range = [0.0, 1.0], default = 0.5 }}\n" for i in range(parameters))
    head = JOB.format(runs=runs, tuner=tuner, arguments="{p0} {seed} {params} {instance}")
    for part in ("train", "test"):
        (folder / part).mkdir(parents=True)
        for number in range(instances):
            (folder / part / f"{number}.txt").write_text(f"{part} {number}")
    (folder / "job.toml").write_text(head + "".join(lines))


def solve(calibration, instance, seed):
    return 1 + calibration["p0"] + seed % 97 / 500


def simulate_workers():
    try:  # release 0.2.0 has a simulator of its own
        from cluster_tune.execution.simulated import SimulatedExecutor
    except ImportError:
        sys.path.append(str(Path(__file__).parents[1]))
        from benchmarks.simulation.executor import SimulatedExecutor
    from cluster_tune.runs import Result
    from cluster_tune.tuning import workspace

    def perform(run):
        cost = solve({"p0": run.calibration[0]}, run.instance, run.seed)
        return Result(cost, wall_seconds=0.001)

    workspace.start_cluster = lambda *_: nullcontext(SimulatedExecutor(perform, 2))


def take(step, simulated):
    """Take one step in this process, which is a fresh one in the job's folder."""
    import cluster_tune

    if simulated and step in ("run", "test", "test-job", "ablate", "tune"):
        simulate_workers()
    if step in COMMANDS:
        from cluster_tune.cli import main

        sys.argv[1:] = COMMANDS[step].split()
        main()
        return
    if step == "load":
        results = cluster_tune.load("out")
        print(results.best, len(results.evaluations))
        return
    job = tomllib.loads(Path("job.toml").read_text())
    del job["target"]
    train, test = (sorted(map(str, Path(part).iterdir())) for part in job.pop("instances"))
    job |= {"instances": train, "test_instances": test, "workers": job.pop("cluster")["workers"]}
    if step == "tune":
        cluster_tune.tune(solve, **job)
        return
    with cluster_tune.start(**job) as tuning:
        while runs := tuning.ask(8):
            for run in runs:
                tuning.tell(run, solve(run.calibration, run.instance, run.seed))


def measured(python, step, folder, simulated):
    """The CPU seconds of a step and its children, and the megabytes of its largest process."""
    words = [python, "-P", __file__, "--take", step, *["--simulated"] * simulated]
    with tempfile.TemporaryFile("w+") as output:
        process = subprocess.Popen(words, cwd=folder, stdout=output, stderr=output)
        _, status, used = os.wait4(process.pid, 0)
        if status:
            output.seek(0)
            sys.exit(f"{step} failed under {python}:\n{output.read()}")
    return used.ru_utime + used.ru_stime, used.ru_maxrss / 1024


def take_all(pythons, steps, sizes):
    """Each step's figures, under each Python that has it."""
    figures = {}
    with tempfile.TemporaryDirectory() as name:
        folders = [Path(name, str(number)) for number in range(len(pythons))]
        for folder in folders:
            write_job(folder, **sizes)
        for step in steps:
            takers = list(zip(pythons, folders, strict=True))[: 1 if step in NEW else None]
            figures[step] = [measured(python, step, at, sizes != SMALL) for python, at in takers]
    return figures


def time_job(pythons, steps, sizes, repeats):
    """Print a line for each step, and return its least figures."""
    print(", ".join(f"{count:,} {name}" for name, count in sizes.items()))
    rounds = [take_all(pythons, steps, sizes) for _ in range(repeats)]
    figures = {step: [*map(min, zip(*(r[step] for r in rounds), strict=True))] for step in steps}
    for step, found in figures.items():
        print(f"  {step:10}", *(f"{s:7.2f} s {mb:5.0f} MB" for s, mb in found), flush=True)
    return figures


def print_table(columns, steps):
    """The rows of the manual's table: the CPU seconds, and the other release's in brackets."""
    for step in steps:
        seconds = ([f"{s:.{2 if s < 1 else 1}f}" for s, _ in column[step]] for column in columns)
        cells = (ours + "".join(f" ({s})" for s in other) for ours, *other in seconds)
        print(f"| {step} | {' | '.join(cells)} |")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    jobs, steps = ["small", *LARGE], [*COMMANDS, *FUNCTIONS]
    parser.add_argument("--beside", metavar="PYTHON")
    parser.add_argument("--jobs", nargs="+", choices=jobs, default=jobs)
    parser.add_argument("--steps", nargs="+", choices=steps, default=steps)
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--take", help=argparse.SUPPRESS)
    parser.add_argument("--simulated", action="store_true", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.take:
        return take(options.take, options.simulated)
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # or every step would compile its libraries
    pythons = [sys.executable, *filter(None, [options.beside])]
    columns = []
    for job in options.jobs:
        if job == "small":
            columns.append(time_job(pythons, options.steps, SMALL, options.repeats))
            continue
        tenth = time_job(pythons[:1], options.steps, SMALL | {job: LARGE[job] // 10}, 1)
        whole = time_job(pythons, options.steps, SMALL | {job: LARGE[job]}, options.repeats)
        columns.append(whole)
        for at, what in enumerate(("time", "memory")):
            growth, step = max((whole[s][0][at] / tenth[s][0][at], s) for s in options.steps)
            print(f"  From a tenth, {what} grows most for {step}: {growth:.1f} times")
    print_table(columns, options.steps)


if __name__ == "__main__":
    main()

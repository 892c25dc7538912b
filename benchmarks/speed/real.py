"""Whole commands on real Dask workers, start-up and shutdown included, beside irace."""

import os
import statistics
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from cluster_tune_targets import ga_nk as target

import cluster_tune

# An irace target-runner: a noisy bowl in five parameters. It sleeps for about MEDIAN seconds
# (log-normal, σ 0.25), and reports that time.
RUNNER = """#!/usr/bin/awk -f
function normal() { return sqrt(-2 * log(1 - rand())) * cos(6.2831853 * rand()) }
BEGIN {
    key = ARGV[3]; cost = 1
    for (i = 1; i <= 5; i++) {
        x = ARGV[4 + 2 * i]
        cost += i * (x - 0.3) ^ 2
        key = (key * 31 + int(x * 1e4)) % 2147483647
    }
    srand(key); rand()
    cost *= (1 + substr(ARGV[4], length(ARGV[4])) / 10) * exp(0.1 * normal())
    if (MEDIAN == 0) { print cost; exit }
    seconds = MEDIAN * exp(0.25 * normal())
    system("exec sleep " seconds)
    print seconds >> "slept"
    print cost, seconds
}
"""
SCENARIO = """
parameterFile = "parameters.txt"
trainInstancesDir = "instances"
targetRunner = "./runner"
maxExperiments = 1000
"""
JOB = """
parameters = "parameters.txt"
target = { wrapper = "./runner", convention = "irace" }
instances = { train = "instances" }
budget = 1000
"""
TUNERS = {
    "clois": 'name = "clois"',
    "focused-ils": 'name = "focused-ils"',
    "evoca, r = 3": 'name = "evoca"\nr = 3',
    "evoca": 'name = "evoca"',
    "model": 'name = "model"',
}


@contextmanager
def _set_up(median):
    with TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "instances").mkdir()
        for i in range(10):
            (folder / "instances" / str(i)).touch()
        (folder / "runner").write_text(RUNNER.replace("MEDIAN", str(median)))
        (folder / "runner").chmod(0o755)
        (folder / "scenario.txt").write_text(SCENARIO)
        lines = (f'x{i} "--x{i} " r (0, 1)\n' for i in range(5))
        (folder / "parameters.txt").write_text("".join(lines))
        yield folder


def _timed(command, folder):
    began = time.perf_counter()
    subprocess.run(list(map(str, command)), cwd=folder, check=True, capture_output=True)
    return time.perf_counter() - began


def _ours(median, tuners, *options, repetitions=1):
    """The wall time, the charged runs' sleep, and the summary."""
    with _set_up(median) as folder:
        entries = "".join(f"[[tuners]]\n{TUNERS[tuner]}\n" for tuner in tuners)
        (folder / "job.toml").write_text(f"repetitions = {repetitions}{JOB}{entries}")
        run = [sys.executable, "-m", "cluster_tune", "run", "job.toml", "--out", "out"]
        wall = _timed([*run, *options], folder)
        results = cluster_tune.load(folder / "out")
        return wall, sum(results.evaluations["target_seconds"].to_pylist()), results.summary


def _irace(rscript, median, parallel, seed):
    """The wall time, and the runs' sleep."""
    with _set_up(median) as folder:
        call = f"irace::irace_cmdline(c('--parallel', '{parallel}', '--seed', '{seed}'))"
        wall = _timed([rscript, "-e", call], folder)
        return wall, sum(map(float, (folder / "slept").read_text().split())) if median else 0


def _spread(values, unit):
    return f"{statistics.median(values):.1f}{unit} ({min(values):.1f} to {max(values):.1f})"


def workers(options):
    """speed-up on 24 workers, with runs that sleep 0.5 s"""
    seeds = range(1, options.seeds + 1)
    for tuner in TUNERS:
        on = [_ours(0.5, [tuner], "--workers", 24, "--seed", seed) for seed in seeds]
        executed = statistics.median(summary.executed for *_, summary in on)
        # Without look-ahead a tuning takes minutes, so it gets a fifth of the budget where that
        # leaves its pattern of requests as it is.
        budget = 1000 if tuner in ("model", "evoca") else 200
        wall, slept, _ = _ours(0.5, [tuner], "--workers", 24, "--no-look-ahead", "--budget", budget)
        yield (
            f"{tuner}: {_spread([slept / wall for wall, slept, _ in on], '×')}, "
            f"{executed:.0f} runs executed; look-ahead off {slept / wall:.1f}× at budget {budget}"
        )
    if options.rscript:
        timings = [_irace(options.rscript, 0.5, 24, seed) for seed in seeds]
        yield f"irace: {_spread([slept / wall for wall, slept in timings], '×')}"


def campaign(options):
    """the same for CLOIS, EvoCa and FocusedILS, five repetitions each"""
    tuners = ["clois", "evoca", "focused-ils"]
    wall, slept, summary = _ours(0.5, tuners, "--workers", 24, repetitions=5)
    yield f"{slept / wall:.1f}× in {wall:.0f} s, {summary.executed} runs executed"


def instant(options):
    """1000 runs of a command that returns at once, on 2 workers"""
    seeds, peer = range(1, options.seeds + 1), None
    if options.rscript:
        walls = [_irace(options.rscript, 0, 2, seed)[0] for seed in seeds]
        peer = statistics.median(walls)
        yield f"irace: {_spread(walls, ' s')}"
    for tuner in TUNERS:
        walls = [_ours(0, [tuner], "--workers", 2, "--seed", seed)[0] for seed in seeds]
        ratio = f", {statistics.median(walls) / peer:.2f} of irace's" if peer else ""
        yield f"{tuner}: {_spread(walls, ' s')}{ratio}"


def ga_nk(options):
    """the GA-NK study on 2 workers, against its runs in a bare loop on one core"""
    job = Path(__file__).parents[2] / "jobs" / "ga-nk-study.toml"
    target.prepare("nk_2_20:1")  # neither side pays for compiling
    with TemporaryDirectory() as folder:
        run = [sys.executable, "-m", "cluster_tune", "run", job, "--out", "out", "--workers", 2]
        wall = _timed(run, folder)
        results = cluster_tune.load(Path(folder) / "out")
        tables = {"tuning": results.evaluations, "test": results.tests}
        seen, bare = set(), {}
        os.sched_setaffinity(0, [min(cores := os.sched_getaffinity(0))])
        for name, table in tables.items():
            rows = table.to_pylist()
            began = time.perf_counter()
            for row in rows:
                if row["run_id"] not in seen:
                    seen.add(row["run_id"])
                    calibration = {key: row[f"params_{key}"] for key in ("cr", "mr", "ps")}
                    target.run(calibration, row["instance"], row["seed"])
            bare[name] = time.perf_counter() - began
        os.sched_setaffinity(0, cores)
    parts = " + ".join(f"{seconds:.1f} s {name}" for name, seconds in bare.items())
    yield f"{len(seen)} runs: {wall:.1f} s against {parts}: {wall / sum(bare.values()):.2f}"

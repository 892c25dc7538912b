"""Whole commands on real Dask workers, start-up and shutdown included, beside irace and
another release of cluster-tune.
"""

import json
import math
import os
import statistics
import subprocess
import sys
import time
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory

import psutil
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
# A solver's running time, which it sleeps for, up to its bound: log-normal with σ 1 between
# instances and 0.8 between runs, around 0.25 s at the optimum and five times that at the centre.
UNEVEN_RUNNER = """#!/usr/bin/awk -f
function normal() { rand(); return sqrt(-2 * log(1 - rand())) * cos(6.2831853 * rand()) }
BEGIN {
    key = ARGV[3]; n = split(ARGV[4], path, "/")
    for (i = 1; i <= 5; i++) {
        x = ARGV[5 + 2 * i]
        excess += 2.7 * i * (x - 0.3) ^ 2
        key = (key * 31 + int(x * 1e4)) % 2147483647
    }
    srand(1009 * path[n] + 17); excess += normal()
    srand(key); seconds = 0.25 * exp(excess + 0.8 * normal())
    if (seconds > ARGV[5] + 0) seconds = ARGV[5]
    system("exec sleep " seconds)
    print seconds, seconds
}
"""
UNEVEN_SCENARIO = SCENARIO.replace(
    "maxExperiments = 1000", "maxTime = 900\ncapping = 1\nboundMax = 8\nboundDigits = 2"
)
JOB = """
parameters = "parameters.txt"
target = { wrapper = "./runner", convention = "irace" }
instances = { train = "instances" }
budget = 1000
"""
# The same bowl, as a search of up to 27 steps, whose cost falls towards the bowl's as it goes.
SEARCH = """
import random, time

def shown(calibration, instance, seed, steps=27):
    rng = random.Random(repr((calibration, seed)))
    cost = 1 + sum(i * (x - 0.3) ** 2 for i, x in enumerate(calibration.values(), 1))
    cost *= (1 + int(instance[-1]) / 10) * rng.lognormvariate(0, 0.1)
    seconds, start = 2 / 27 * rng.lognormvariate(0, 0.25), time.monotonic()
    for step in range(1, steps + 1):
        time.sleep(max(0, start + step * seconds - time.monotonic()))
        yield cost * (1 + 1 / step)

def told(calibration, instance, seed, fidelity):
    return min(shown(calibration, instance, seed, fidelity))
"""
PARTIAL = {
    "fidelity": 'function = "search:told", fidelity = [3, 27]',
    "progress": 'function = "search:shown"',
}
WRAPPER = 'wrapper = "./runner", convention = "irace"'
TUNERS = ("clois", "focused-ils", "model")
THIS = (sys.executable, "-m", "cluster_tune")


def _programs(options):
    return {"this": THIS} | ({"other": (options.beside,)} if options.beside else {})


def _sleeping(median):
    return _set_up(RUNNER.replace("MEDIAN", str(median)))


@contextmanager
def _set_up(runner, scenario=SCENARIO, instances=10):
    with TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "instances").mkdir()
        for i in range(instances):
            (folder / "instances" / str(i)).touch()
        (folder / "runner").write_text(runner)
        (folder / "runner").chmod(0o755)
        (folder / "scenario.txt").write_text(scenario)
        lines = (f'x{i} "--x{i} " r (0, 1)\n' for i in range(5))
        (folder / "parameters.txt").write_text("".join(lines))
        yield folder


def _timed(command, folder):
    began = time.perf_counter()
    subprocess.run(list(map(str, command)), cwd=folder, check=True, capture_output=True)
    return time.perf_counter() - began


@cache
def _untested(program):
    """The option that leaves out the closing comparison, in the releases that make one."""
    known = subprocess.check_output([*program, "run", "--help"], text=True)
    return ["--no-test"] * ("--no-test" in known)


def _tune(program, folder, job, *options):
    """The wall time, the charged runs' sleep, and the summary."""
    wall = _timed([*program, "run", job, "--out", "out", *_untested(program), *options], folder)
    results = cluster_tune.load(folder / "out")
    return wall, sum(results.evaluations["target_seconds"].to_pylist()), results.summary


def _ours(program, median, tuners, *options, repetitions=1):
    with _sleeping(median) as folder:
        entries = "".join(f'[[tuners]]\nname = "{tuner}"\n' for tuner in tuners)
        (folder / "job.toml").write_text(f"repetitions = {repetitions}{JOB}{entries}")
        return _tune(program, folder, "job.toml", *options)


def _irace(rscript, median, parallel, seed):
    """The wall time, and the runs' sleep."""
    with _sleeping(median) as folder:
        call = f"irace::irace_cmdline(c('--parallel', '{parallel}', '--seed', '{seed}'))"
        wall = _timed([rscript, "-e", call], folder)
        return wall, sum(map(float, (folder / "slept").read_text().split())) if median else 0


def _spread(values, unit, digits=1):
    low, middle, high = (f"{pick(values):.{digits}f}" for pick in (min, statistics.median, max))
    return f"{middle}{unit}" + (f" ({low} to {high})" if len(values) > 1 else "")


def workers(options):
    """speed-up on 24 slots, with 1000 runs that sleep about 0.5 s"""
    seeds = range(1, options.seeds + 1)
    for tuner in options.tuners:
        for name, program in _programs(options).items():
            done = [_ours(program, 0.5, [tuner], "--workers", 24, "--seed", s) for s in seeds]
            executed = statistics.median(summary.executed for *_, summary in done)
            speed_up = _spread([slept / wall for wall, slept, _ in done], "×")
            yield f"{tuner}, {name} release: {speed_up}, {executed:.0f} runs executed"
    if options.rscript:
        timings = [_irace(options.rscript, 0.5, 24, seed) for seed in seeds]
        yield f"irace: {_spread([slept / wall for wall, slept in timings], '×')}"


def uneven(options):
    """speed-up of `model` on 24 slots, tuning a running time under a budget of 900 s"""
    for name, program in _programs(options).items():
        speed_ups, excesses = [], []
        for seed in range(1, options.seeds + 1):
            with _set_up(UNEVEN_RUNNER, UNEVEN_SCENARIO, instances=60) as folder:
                wall, slept, _ = _tune(
                    program, folder, "scenario.txt", "--workers", 24, "--seed", seed
                )
                best = cluster_tune.load(folder / "out").best
            speed_ups.append(slept / wall)
            excess = sum(2.7 * (i + 1) * (best[f"x{i}"] - 0.3) ** 2 for i in range(5))
            excesses.append(math.exp(excess))
        quality = f"its answer takes {_spread(excesses, '')} times the optimum's time"
        yield f"{name} release: {_spread(speed_ups, '×')}; {quality}"


def partial(options):
    """speed-up of `model` on 24 slots, with partial runs for the price of 1000 of about 2 s"""
    for kind, keys in PARTIAL.items():
        done = []
        for seed in range(1, options.seeds + 1):
            with _set_up("") as folder:
                (folder / "search.py").write_text(SEARCH)
                (folder / "job.toml").write_text(JOB.replace(WRAPPER, keys))
                done.append(_tune(THIS, folder, "job.toml", "--workers", 24, "--seed", seed))
        executed = statistics.median(summary.executed for *_, summary in done)
        speed_up = _spread([slept / wall for wall, slept, _ in done], "×")
        yield f"{kind}: {speed_up}, {executed:.0f} runs executed"


def campaign(options):
    """speed-up on 24 slots for CLOIS, EvoCa and FocusedILS, five repetitions each"""
    tuners = ["clois", "evoca", "focused-ils"]
    wall, slept, summary = _ours(THIS, 0.5, tuners, "--workers", 24, repetitions=5)
    yield f"{slept / wall:.1f}× in {wall:.0f} s, {summary.executed} runs executed"


def instant(options):
    """1000 runs of a command that returns at once, on 2 slots"""
    seeds, peer = range(1, max(3, options.seeds) + 1), None
    if options.rscript:
        walls = [_irace(options.rscript, 0, 2, seed)[0] for seed in seeds]
        peer = statistics.median(walls)
        yield f"irace: {_spread(walls, ' s')}"
    for tuner in options.tuners:
        for name, program in _programs(options).items():
            walls = [_ours(program, 0, [tuner], "--workers", 2, "--seed", s)[0] for s in seeds]
            ratio = f", {statistics.median(walls) / peer:.2f} of irace's" if peer else ""
            yield f"{tuner}, {name} release: {_spread(walls, ' s')}{ratio}"


def limit(options):
    """the runs a second that one core of the client can carry, from its CPU time for each run"""
    cases = {
        "one run to a task, 96 slots": ("echo $0; exec sleep 0.25", 96, 2000),
        "short runs in chunks, 2 slots": ("echo $0", 2, 6000),
    }
    for case, (line, slots, budget) in cases.items():
        programs, readings = _programs(options), {}
        for name in [*programs] * options.seeds:  # in turn, so that drift hits all alike
            readings.setdefault(name, []).append(_pace(programs[name], line, slots, budget))
        for name, paces in readings.items():
            costs, rates = zip(*paces, strict=True)
            yield (
                f"{case}, {name} release: {_spread(costs, ' ms', 2)} a run, so "
                f"{1000 / statistics.median(costs):.0f} runs a second; "
                f"{statistics.median(rates):.0f} were reached"
            )


def _pace(program, line, slots, budget):
    """The client's milliseconds of CPU time for a run, and the runs a second, after its start."""
    with _set_up("") as folder:
        command = json.dumps(["sh", "-c", line, "{x0}", "{params}"])
        (folder / "job.toml").write_text(JOB.replace(WRAPPER, f"command = {command}"))
        words = [*program, "run", "job.toml", "--out=out", "--tuner=random", *_untested(program)]
        words += [f"--workers={slots}", f"--budget={budget}"]
        summary, readings = folder / "out/summary.json", {}
        with psutil.Popen(words, cwd=folder, stdout=subprocess.DEVNULL) as client:
            while client.poll() is None:
                executed = summary.exists() and json.loads(summary.read_bytes())["executed"]
                if 0 < executed < budget and executed not in readings:
                    readings[executed] = executed, sum(client.cpu_times()[:2]), time.perf_counter()
                time.sleep(0.02)
    first, last = readings[min(readings)], readings[max(readings)]
    runs, cpu, wall = (b - a for a, b in zip(first, last, strict=True))
    return 1000 * cpu / runs, runs / wall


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

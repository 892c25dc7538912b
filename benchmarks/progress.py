"""What it costs to follow a solver that prints 100,000 lines of progress. It needs `cc`.

python -m benchmarks.progress [SECONDS [WAY ...]]

The solver computes for SECONDS of CPU time, leaving out the time in which it prints. It runs with
only a pattern for its cost (`plain`), and with `progress` by a `counter` or by the `clock`. Each
way has a slot's first run and its second. Their CPU time is set against the plain runs', as a share
of SECONDS.
"""

import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path

import psutil

from cluster_tune.execution.target import Slot, Workload
from cluster_tune.formats import job_from_dict
from cluster_tune.runs import Run

SOLVER = r"""
#include <stdio.h>
#include <stdlib.h>
#include <time.h>
static double now(void) {
    struct timespec t;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &t);
    return t.tv_sec + t.tv_nsec / 1e9;
}
int main(int count, char **words) {
    double computed = 0, each = atof(words[1]) / 100000;
    for (int i = 1; i <= 100000; i++) {
        double start = now(), end;
        while ((end = now()) < start + each);
        computed += end - start;
        printf("step %d best %d\n", i, 1000000 - i);
    }
    printf("computed %f\n", computed);
}
"""
WAYS = {
    "plain": {"cost": r"best (\S+)"},
    "counter": {"progress": r"step (?P<effort>\d+) best (?P<cost>\S+)"},
    "clock": {"progress": r"best (\S+)"},
}


def supervisor_seconds() -> float:
    """The CPU time of the slot's own processes so far. Linux gives it in nanoseconds."""
    files = (Path(f"/proc/{p.pid}/schedstat") for p in psutil.Process().children(recursive=True))
    return sum(int(file.read_text().split()[0]) for file in files) / 1e9


def measured(folder: str, way: str, seconds: float) -> Iterator[tuple[float, float, int]]:
    """For two runs: the solver's time beyond its computing, the supervisor's, and the points."""
    target = {"command": "./solver {seconds}", **WAYS[way]}
    target["metrics"] = {"computed": r"computed (\S+)"}
    keys = {"budget": 1, "target": target, "parameters": {"seconds": {"range": [0.0, 1e6]}}}
    job = job_from_dict(keys, Path(folder), "progress")
    with closing(Slot(Workload.of(job), "here/0")) as slot:
        time.sleep(1)  # for the supervisor to start
        for seed in (1, 2):
            before = supervisor_seconds()
            (result,) = slot.perform([Run((seconds,), job.train[0].name, seed)])
            solver = result.cpu_seconds - result.metrics["computed"]
            yield solver, supervisor_seconds() - before, len(result.progress)


def main() -> None:
    seconds, plain = float(sys.argv[1]) if sys.argv[1:] else 10.0, {}
    print(f"{'CPU time beyond the computing':<30}  solver  supervisor    more  points")
    with tempfile.TemporaryDirectory() as folder:
        subprocess.run(["cc", "-O2", "-xc", "-osolver", "-"], input=SOLVER.encode(), cwd=folder)
        for way in ("plain", *(sys.argv[2:] or list(WAYS)[1:])):
            for n, (solver, ours, points) in enumerate(measured(folder, way, seconds), 1):
                more = (solver + ours - plain.setdefault(n, solver + ours)) / seconds
                print(f"{f'{way}, run {n}':<30}{solver:6.3f} s{ours:10.3f} s{more:+8.1%}{points:8}")


if __name__ == "__main__":
    main()

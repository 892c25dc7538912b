"""What it costs to follow a solver that prints 100,000 lines of progress. It needs `cc`.

python -m benchmarks.progress [SECONDS [WAY ...]]

The solver computes for SECONDS of CPU time, leaving out the time in which it prints. It runs with
only a pattern for its cost (`plain`), with `progress`, and with the pattern again but `flushing`
each line. Each way's CPU time is set against the plain one's, as a share of SECONDS.
"""

import resource
import subprocess
import sys
import tempfile
from contextlib import closing
from pathlib import Path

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
        if (atoi(words[2])) fflush(stdout);
    }
    printf("computed %f\n", computed);
}
"""
WAYS = {
    "plain": {"cost": r"best (\S+)"},
    "progress": {"progress": r"step (?P<effort>\d+) best (?P<cost>\S+)"},
    "flushing": {"cost": r"best (\S+)"},
}


def children_seconds() -> float:
    used = resource.getrusage(resource.RUSAGE_CHILDREN)
    return used.ru_utime + used.ru_stime


def main() -> None:
    seconds = float(sys.argv[1]) if sys.argv[1:] else 10
    print(f"{'CPU time beyond the computing':<30}{'solver':>18}{'supervisor':>18}{'points':>8}")
    plain = None
    with tempfile.TemporaryDirectory() as folder:
        subprocess.run(["cc", "-O2", "-xc", "-osolver", "-"], input=SOLVER.encode(), cwd=folder)
        for way in ("plain", *(sys.argv[2:] or list(WAYS)[1:])):
            target = {"command": f"./solver {seconds} {{flush}}", **WAYS[way]}
            target["metrics"] = {"computed": r"computed (\S+)"}
            keys = {"budget": 1, "target": target, "parameters": {"flush": {"values": [0, 1]}}}
            job, before = job_from_dict(keys, Path(folder), "progress"), children_seconds()
            with closing(Slot(Workload.of(job), "here/0")) as slot:
                (result,) = slot.perform([Run((int(way == "flushing"),), job.train[0].name, 1)])
            solver = result.cpu_seconds - result.metrics["computed"]
            ours = children_seconds() - before - result.cpu_seconds
            plain = plain or (solver, ours)
            pairs = zip((solver, ours), plain, strict=True)
            cells = (f"{own:.2f} s ({(own - base) / seconds:+.1%})" for own, base in pairs)
            print(f"{way:<30}{''.join(cell.rjust(18) for cell in cells)}{len(result.progress):>8}")


if __name__ == "__main__":
    main()

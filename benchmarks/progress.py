"""What it costs to follow a solver that prints 100,000 lines of progress. It needs `cc`.

python -m benchmarks.progress [SECONDS]

The solver computes for SECONDS of CPU time, leaving out the time in which it prints. It runs with
`progress`, and with only a pattern for its cost, both as it is and flushing each line.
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
    "cost": {"cost": r"best (\S+)"},
    "progress": {"progress": r"step (?P<effort>\d+) best (?P<cost>\S+)"},
}


def children_seconds() -> float:
    used = resource.getrusage(resource.RUSAGE_CHILDREN)
    return used.ru_utime + used.ru_stime


def main() -> None:
    seconds = float(sys.argv[1]) if sys.argv[1:] else 10
    print("CPU seconds beyond the computing   solver  supervisor  points")
    with tempfile.TemporaryDirectory() as folder:
        subprocess.run(["cc", "-O2", "-xc", "-osolver", "-"], input=SOLVER.encode(), cwd=folder)
        for way, flush in (("cost", 0), ("cost", 1), ("progress", 0)):
            target = {"command": f"./solver {seconds} {{flush}}", **WAYS[way]}
            target["metrics"] = {"computed": r"computed (\S+)"}
            keys = {"budget": 1, "target": target, "parameters": {"flush": {"values": [0, 1]}}}
            job, before = job_from_dict(keys, Path(folder), "progress"), children_seconds()
            with closing(Slot(Workload.of(job), "here/0")) as slot:
                (result,) = slot.perform([Run((flush,), job.train[0].name, 1)])
            solver = result.cpu_seconds - result.metrics["computed"]
            ours = children_seconds() - before - result.cpu_seconds
            label = way + ", flushing each line" * flush
            print(f"{label:<33}{solver:>8.3f}{ours:>12.3f}{len(result.progress):>8}")


if __name__ == "__main__":
    main()

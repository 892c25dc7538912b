"""What a slot adds to a run, beside the bare cost of the same work.

python -m benchmarks.slot
"""

import resource
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from functools import partial

from cluster_tune.execution.target import Slot, Workload
from cluster_tune.job import Budget, Command, Function, Instance, Job, Target
from cluster_tune.runs import Run
from cluster_tune.space import Parameter, Space

SPACE = Space(Parameter(name, "real", low=0, high=1) for name in "abcde")
RUN = Run(SPACE.default, "i", 1)
ECHO = Command(("echo", "{params}"))
GA_NK = Space(
    Parameter(name, "categorical", values=(value,))
    for name, value in {"cr": 0.5, "mr": 0.5, "ps": 10}.items()
)


def workload(program: Command | Function) -> Workload:
    job = Job("slot", Target(program, "/", cutoff=600), SPACE, (Instance("i", "i"),), Budget(1))
    return Workload.of(job)


def cpu_seconds() -> float:
    """Of this process and of all that it has waited for."""
    children = resource.getrusage(resource.RUSAGE_CHILDREN)
    return time.process_time() + children.ru_utime + children.ru_stime


@contextmanager
def measured(label: str, count: int = 1) -> Iterator[None]:
    wall, cpu = time.perf_counter(), cpu_seconds()
    yield
    wall, cpu = time.perf_counter() - wall, cpu_seconds() - cpu
    print(f"{label:<52}{1000 * wall / count:>10.3f}{1000 * cpu / count:>10.3f}")


def in_slot(label: str, program: Command | Function, count: int, chunk: int) -> None:
    """The supervisor's start is included, since its CPU time is known only at its end."""
    work = workload(program)
    with measured(label, count), closing(Slot(work, "0")) as slot:
        done = 0
        while done < count:
            done += len(slot.perform([RUN] * min(chunk, count - done)))


def repeated(label: str, action: Callable[[], object], count: int) -> None:
    with measured(label, count):
        for _ in range(count):
            action()


def recovery(count: int = 20) -> None:
    """Cancel a GA-NK run that would take long, and time the next, which is over at once."""
    options = {"evaluations": 10**9}
    instances = (Instance("hard", "nk_6_32:1"), Instance("easy", "nk_2_4:1"))
    job = Job("slot", Target(Function("ga-nk", options), "/"), GA_NK, instances, Budget(1))
    hard, easy = Run((0.0, 0.0, 2), "hard", 1), Run(GA_NK.default, "easy", 1)
    start = time.perf_counter()
    with closing(Slot(Workload.of(job), "0")) as slot:
        slot.perform([easy])
        print(f"{'GA-NK, first run':<52}{1000 * (time.perf_counter() - start):>10.3f}")
        waits = []
        for _ in range(count):
            start = time.perf_counter() + 0.05
            threading.Timer(0.05, slot.wake).start()
            if not slot.perform([hard], lambda start=start: time.perf_counter() >= start):
                slot.perform([easy])
                waits.append(time.perf_counter() - start)
    median = 1000 * sorted(waits)[len(waits) // 2]
    print(f"{'GA-NK, from a cancel to the next result':<52}{median:>10.3f}")


def main() -> None:
    print(f"{'milliseconds':<52}{'wall':>10}{'CPU':>10}")
    work = workload(ECHO)
    repeated("python -S -c pass", partial(subprocess.run, [sys.executable, "-S", "-c", "pass"]), 24)
    with measured("24 slots: start, one command each, close"):
        slots = [Slot(work, str(i)) for i in range(24)]
        for slot in slots:
            slot.perform([RUN])
        for slot in slots:
            slot.close()
    repeated("echo by subprocess.run", partial(subprocess.run, ["echo"], capture_output=True), 1000)
    in_slot("echo in a slot, one run a chunk", ECHO, 1000, 1)
    in_slot("echo in a slot, 50 runs a chunk", ECHO, 1000, 50)
    nothing = Function("m:f", callable=lambda *_: 0.0)
    in_slot("an empty function, one run a chunk", nothing, 5000, 1)
    in_slot("an empty function, 200 runs a chunk", nothing, 50_000, 200)
    flood = ("sh", "-c", "yes 'step 12' | head -c 1G; echo cost {a}", "{params}")
    in_slot("a gigabyte of output, last number", Command(flood), 1, 1)
    in_slot("a gigabyte of output, a pattern", Command(flood, pattern=r"cost (\S+)"), 1, 1)
    recovery()


if __name__ == "__main__":
    main()

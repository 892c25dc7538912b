"""The slots of one tuning on one worker. Nothing here needs Dask."""

import resource
import threading
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from cluster_tune.execution.dask.hardware import Berth, Device
from cluster_tune.execution.target import Slot, Workload
from cluster_tune.runs import Result, Run


@dataclass
class Load:
    """What the runs of all tunings hold on one worker. Dask counts only tasks, one thread each."""

    free_cpus: int
    held: set[int | Device] = field(default_factory=set)  # slot numbers and GPUs
    changed: threading.Condition = field(default_factory=threading.Condition)
    # Only the first in line waits for CPUs, so that runs which need few cannot starve the others.
    line: threading.Lock = field(default_factory=threading.Lock)


class Slots:
    """Performs each chunk in the caller's thread, on the first berth that no tuning holds."""

    def __init__(self, workload: Workload, node: str) -> None:
        self.workload, self.node = workload, node
        self.berths: Sequence[Berth] = ()
        self.load = Load(0)
        self._open: dict[Berth, Slot] = {}
        self._running: dict[int, Slot] = {}
        self._cancelled: set[int] = set()
        self._closed = False

    def open(self, berth: Berth) -> Slot:
        if berth not in self._open:
            allow_open_files(len(self._open))
            name = f"{self.node}/{berth.number}"
            self._open[berth] = Slot(self.workload, name, berth.environment)
        return self._open[berth]

    def perform(
        self, ticket: int, runs: Sequence[Run], began: Callable[[], None] = lambda: None
    ) -> list[Result]:
        def stopped() -> bool:
            return self._closed or ticket in self._cancelled

        load, cpus, berth = self.load, self.workload.target.cpus, None
        with load.line, load.changed:
            while not stopped():
                free = (b for b in self.berths if load.held.isdisjoint((b.number, *b.devices)))
                if (load.free_cpus >= cpus or not load.held) and (berth := next(free, None)):
                    break
                load.changed.wait()
            if stopped() or berth is None:
                return []
            slot = self._running[ticket] = self.open(berth)
            load.held.update((berth.number, *berth.devices))
            load.free_cpus -= cpus
        try:
            began()
            return slot.perform(runs, stopped)
        finally:
            with load.changed:
                del self._running[ticket]
                self._cancelled.discard(ticket)
                load.held.difference_update((berth.number, *berth.devices))
                load.free_cpus += cpus
                load.changed.notify_all()

    def cancel(self, *tickets: int) -> None:
        """Stop these chunks, whether they have started or not."""
        with self.load.changed:
            self._cancelled.update(tickets)
            for ticket in self._running.keys() & tickets:
                self._running[ticket].wake()
            self.load.changed.notify_all()

    def close(self) -> None:
        """Stop every run, all at once, and wait until no process is left."""
        with self.load.changed:
            self._closed = True
            self.cancel(*self._running)
            self.load.changed.wait_for(lambda: not self._running)
            slots, self._open = self._open.values(), {}
        for slot in slots:
            slot.hang_up()
        for slot in slots:
            slot.close()


def allow_open_files(slots_or_nodes: int) -> None:
    """The usual soft limit of 1024 is too low for a large node, or for hundreds of nodes."""
    count = 768 + 12 * slots_or_nodes
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    if 0 <= soft < count:
        resource.setrlimit(resource.RLIMIT_NOFILE, (count if hard < 0 else min(count, hard), hard))

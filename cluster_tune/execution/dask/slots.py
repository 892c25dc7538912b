"""A node's slots, each driven by a thread that mostly waits for its supervisor process."""

import resource
import threading
from collections.abc import Callable, Sequence
from queue import SimpleQueue

from cluster_tune.execution.target import Slot, Workload
from cluster_tune.runs import Run

# Called with ("done", ticket, results) or ("failed", error), from a slot's thread.
Reply = Callable[..., None]


class Slots:
    def __init__(self, workload: Workload, node: str) -> None:
        self._workload, self._node = workload, node
        self._drivers: list[_Driver] = []

    def open(self, count: int) -> None:
        """Have at least this many."""
        allow_open_files(count)
        for index in range(len(self._drivers), count):
            self._drivers.append(_Driver(Slot(self._workload, f"{self._node}/{index}")))

    def perform(self, index: int, ticket: int, runs: Sequence[Run], reply: Reply) -> None:
        self._drivers[index].inbox.put((ticket, runs, reply))

    def cancel(self, index: int, ticket: int) -> None:
        self._drivers[index].slot.cancel(ticket)

    def close(self) -> None:
        """Stop every run, all at once, and wait until no process is left."""
        drivers, self._drivers = self._drivers, []
        for driver in drivers:
            driver.slot.cancel(driver.ticket)
            driver.inbox.put(None)
        for driver in drivers:
            driver.slot.close()
            driver.join()


class _Driver(threading.Thread):
    def __init__(self, slot: Slot) -> None:
        super().__init__(name=slot.name, daemon=True)
        self.slot = slot
        self.ticket: int | None = None
        self.inbox: SimpleQueue[tuple[int, Sequence[Run], Reply] | None] = SimpleQueue()
        self.start()

    def run(self) -> None:
        while chunk := self.inbox.get():
            self.ticket, runs, reply = chunk
            try:
                reply("done", self.ticket, self.slot.perform(runs, self.ticket))
            except Exception as error:
                reply("failed", error)
        self.slot.close()


def allow_open_files(slots_and_nodes: int) -> None:
    """The usual soft limit of 1024 is too low for a large node, or for hundreds of nodes."""
    count = 512 + 8 * slots_and_nodes
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    if 0 <= soft < count:
        resource.setrlimit(resource.RLIMIT_NOFILE, (count if hard < 0 else min(count, hard), hard))

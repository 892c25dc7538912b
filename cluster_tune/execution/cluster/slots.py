"""A node's slots, each driven by a thread that mostly waits for its supervisor process."""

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
        for index in range(len(self._drivers), count):
            self._drivers.append(_Driver(self._workload, f"{self._node}/{index}"))

    def perform(self, index: int, ticket: int, runs: Sequence[Run], reply: Reply) -> None:
        self._drivers[index].inbox.put((ticket, runs, reply))

    def cancel(self, index: int, ticket: int) -> None:
        self._drivers[index].cancel(ticket)

    def close(self) -> None:
        """Stop every run, and wait until no process is left."""
        drivers, self._drivers = self._drivers, []
        for driver in drivers:
            driver.stop()
        for driver in drivers:
            driver.join()


class _Driver(threading.Thread):
    def __init__(self, workload: Workload, name: str) -> None:
        super().__init__(name=name, daemon=True)
        self.inbox: SimpleQueue[tuple[int, Sequence[Run], Reply] | None] = SimpleQueue()
        self._slot = Slot(workload, name)
        self._lock = threading.Lock()
        self._current: int | None = None
        self._cancelled: int | None = None
        self._stopping = False
        self.start()

    def cancel(self, ticket: int) -> None:
        with self._lock:
            self._cancelled = ticket
            if self._current == ticket:
                self._slot.cancel()

    def stop(self) -> None:
        with self._lock:
            self._stopping = True
            if self._current is not None:
                self._slot.cancel()
        self.inbox.put(None)

    def run(self) -> None:
        while chunk := self.inbox.get():
            ticket, runs, reply = chunk
            with self._lock:
                wanted = ticket != self._cancelled and not self._stopping
                self._current = ticket if wanted else None
            try:
                results = self._slot.perform(runs) if wanted else ()
            except Exception as error:
                reply("failed", error)
                continue
            with self._lock:
                self._current = None
            reply("done", ticket, results)
        self._slot.close()

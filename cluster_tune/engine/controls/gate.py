"""The gate through which every run reaches the executor, so that checks can step in between.

A check is a generator. It yields the runs that it wants made, and is sent their results, so it
reads as sequential code while the tuning goes on around it.
"""

from collections import Counter, deque
from collections.abc import Callable, Collection, Generator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import count
from typing import NamedTuple, TypeAlias, TypeVar

from cluster_tune.engine.dispatch import Dispatcher
from cluster_tune.execution.executor import Done, Executor
from cluster_tune.runs import Result, Run

T = TypeVar("T")


class Errand(NamedTuple):
    """A run that a check wants made."""

    run: Run
    node: str | None = None  # None takes any open node
    limit: float = float("inf")  # seconds after which it is stopped, and counts as a time-out


class Errands(NamedTuple):
    """Errands to make side by side. An errand that is lost, as with its node, gives None."""

    errands: Sequence[Errand]
    purpose: str


class Until(NamedTuple):
    """A wait until the clock reaches `deadline`, or until `condition` holds."""

    deadline: float
    condition: Callable[[], bool] = lambda: False


Check: TypeAlias = Generator[Errands | Until, list[Result | None], T]


class Arrival(NamedTuple):
    """A result, with where and when its run was made."""

    run: Run
    result: Result
    node: str
    serial: int  # its place among the runs sent to that node
    sent: int  # this and the next are readings of `Gate.tick`
    ended: int


@dataclass
class Flight:
    """A chunk that is under way. That of an errand knows where its result goes."""

    runs: Sequence[Run]
    node: str
    serial: int
    sent: int
    since: float  # on the executor's clock
    errand: "tuple[_Waiter, int] | None" = None
    stopped: bool = False


@dataclass(eq=False)
class _Waiter:
    """A check, and what it waits for."""

    check: Check[None]
    wait: Errands | Until = field(default_factory=lambda: Until(0))
    results: list[Result | None] = field(default_factory=list)
    left: int = 0


class Gate:
    """An executor in front of the real one. It places runs on nodes, and makes the checks' errands.

    Rivals in a timed test, which are the runs with the same instance, seed and `repeat` above 0,
    all go to one node.
    """

    def __init__(self, executor: Executor, report: Callable[[Arrival, str], None]) -> None:
        """`report` hears of each errand's result, and its purpose."""
        self._executor, self._report = executor, report
        self.closed: set[str] = set()  # nodes that get errands only
        self.dropped: set[str] = set()
        self.shut = 0  # how many checks want no other run started anywhere
        self.only: str | None = None  # while runs are made alone, the purpose of their errands
        self.needed: Collection[Run] = ()  # other runs are guesses, and give way to errands
        self.adapt: Callable[[Run, str], Run] = lambda run, node: run  # a run, for a given node
        self.tick = 0  # counts the chunks sent, which orders events more finely than a clock
        self.flights: dict[int, Flight] = {}  # by ticket, oldest first
        self.arrivals: list[Arrival] = []
        self._serials: Counter[str] = Counter()
        self._tickets = count(-1, -1)
        self._waiters: list[_Waiter] = []
        self._unsent: deque[tuple[_Waiter, int]] = deque()
        self._errands: dict[int, float] = {}  # each ticket's deadline
        self._homes: dict[tuple[str, int, int], str] = {}  # the node of each group of rivals
        self._queued: dict[int, tuple[Sequence[Run], str]] = {}  # rivals that wait for their node
        self._returned: list[Done] = []

    @property
    def slots(self) -> int:
        return self._executor.slots

    @property
    def nodes(self) -> Mapping[str, int]:
        return self._executor.nodes

    @property
    def now(self) -> float:
        return self._executor.now

    @property
    def open_nodes(self) -> list[str]:
        barred = self.closed | self.dropped
        return [node for node, slots in self.nodes.items() if slots and node not in barred]

    @property
    def vacant(self) -> int:
        """How many slots can take a tuner's or a test's runs now."""
        if self.shut:
            return 0
        if self.closed or self.dropped:
            return sum(map(self.free, self.open_nodes))
        return max(0, self.slots - len(self.flights))

    def free(self, node: str) -> int:
        return self._executor.free(node)

    def drop(self, node: str, why: str) -> None:
        self.dropped.add(node)
        self._executor.drop(node, why)

    def submit(
        self,
        ticket: int,
        runs: Sequence[Run],
        node: str | None = None,
        others: Collection[str] = (),
    ) -> None:
        first, node = runs[0], node or self._freest()
        assert node is not None
        if first.repeat > 0:
            node = self._homes.setdefault((first.instance, first.seed, first.repeat), node)
            if node not in self.open_nodes or not self.free(node):
                self._queued[ticket] = runs, node
                return
        self._send(ticket, runs, node)

    def cancel(self, ticket: int) -> None:
        if self._queued.pop(ticket, None):
            self._returned.append(Done(ticket, ()))
        elif (flight := self.flights.get(ticket)) and not flight.stopped:
            flight.stopped = True
            self._executor.cancel(ticket)

    def wait(self, timeout: float) -> list[Done]:
        """The ordinary chunks that are done. Their results are added to `arrivals` too."""
        done, self._returned = self._returned, []
        waits = (w.wait.deadline for w in self._waiters if isinstance(w.wait, Until))
        soonest = min([*waits, *self._errands.values()], default=float("inf")) - self.now
        timeout = 0 if done else min(timeout, max(soonest, 1e-3))
        for ticket, results, _ in self._executor.wait(timeout):
            flight = self.flights.pop(ticket)
            if flight.errand:
                self._finish(ticket, flight, *flight.errand, results[0] if results else None)
                continue
            done.append(Done(ticket, results))
            for i, (run, result) in enumerate(zip(flight.runs, results, strict=False)):
                place = (flight.node, flight.serial + i, flight.sent, self.tick)
                self.arrivals.append(Arrival(run, result, *place))
        return done

    def start(self, check: Check[None]) -> None:
        """Begin a check at the next `tend`."""
        self._waiters.append(_Waiter(check))

    def tend(self) -> None:
        """Let each check go as far as it can, and give free slots to errands and queued rivals."""
        for waiter in self._waiters:  # which may grow
            self._resume(waiter)
        self._waiters = [waiter for waiter in self._waiters if waiter.left >= 0]
        for ticket, deadline in self._errands.items():
            if self.now >= deadline:
                self.cancel(ticket)
        for _ in range(len(self._unsent)):
            self._send_errand(*self._unsent.popleft())
        if self._queued:
            self._send_queued()

    def _resume(self, waiter: _Waiter) -> None:
        while not waiter.left:
            wait = waiter.wait
            if isinstance(wait, Until) and self.now < wait.deadline and not wait.condition():
                return
            try:
                started = waiter.results or isinstance(wait, Errands)
                wait = waiter.check.send(waiter.results) if started else next(waiter.check)
            except StopIteration:
                waiter.left = -1
                return
            waiter.wait = wait
            waiter.left = len(wait.errands) if isinstance(wait, Errands) else 0
            waiter.results = [None] * waiter.left
            self._unsent.extend((waiter, i) for i in range(waiter.left))

    def _freest(self) -> str | None:
        nodes = self.nodes
        if len(nodes) == 1 and not (self.closed or self.dropped):
            node: str | None = next(iter(nodes))
        else:
            node = max(self.open_nodes, key=lambda n: self.free(n) / nodes[n], default=None)
        return node if node and self.free(node) else None

    def _send(self, ticket: int, runs: Sequence[Run], node: str) -> Flight:
        self.tick += 1
        flight = self.flights[ticket] = Flight(runs, node, self._serials[node], self.tick, self.now)
        self._serials[node] += len(runs)
        sent = [run if run.cap is None else self.adapt(run, node) for run in runs]
        self._executor.submit(ticket, sent, node)
        return flight

    def _send_errand(self, waiter: _Waiter, i: int) -> None:
        assert isinstance(waiter.wait, Errands)
        run, wanted, limit = waiter.wait.errands[i]
        node = wanted or self._freest()
        if self.only not in (None, waiter.wait.purpose):
            self._unsent.append((waiter, i))
        elif wanted and not self.nodes.get(wanted):
            waiter.left -= 1
        elif node and self.free(node):
            ticket = next(self._tickets)
            self._send(ticket, [run], node).errand = waiter, i
            self._serials[node] -= 1  # so that an errand does not break a streak of failures
            self._errands[ticket] = self.now + limit
        else:
            self._unsent.append((waiter, i))
            self._stop_a_guess(wanted)

    def _stop_a_guess(self, node: str | None) -> None:
        there = [(t, f) for t, f in self.flights.items() if node in (None, f.node)]
        if not any(flight.stopped or flight.errand for _, flight in there):
            for ticket, flight in reversed(there):
                if not any(run in self.needed for run in flight.runs):
                    self.cancel(ticket)
                    return

    def _finish(
        self, ticket: int, flight: Flight, waiter: _Waiter, i: int, result: Result | None
    ) -> None:
        assert isinstance(waiter.wait, Errands)
        if self._errands.pop(ticket) <= self.now and result is None:
            took = self.now - flight.since
            result = Result(None, "timeout", took, stderr=f"it had not ended after {took:.0f} s")
        if result:
            place = (flight.node, flight.serial, flight.sent, self.tick)
            self._report(Arrival(flight.runs[0], result, *place), waiter.wait.purpose)
        waiter.results[i] = result
        waiter.left -= 1

    def _send_queued(self) -> None:
        usable = set(self.open_nodes)
        for ticket, (runs, node) in list(self._queued.items()):
            if node not in usable:
                self._homes = {group: n for group, n in self._homes.items() if n in usable}
                self.cancel(ticket)
            elif self.free(node) and not self.shut:
                del self._queued[ticket]
                self._send(ticket, runs, node)


class GatedDispatcher(Dispatcher):
    """A dispatcher that uses only the slots which a gate leaves to it."""

    def __init__(self, gate: Gate) -> None:
        super().__init__(gate)
        self._gate, self._rivals = gate, False

    @property
    def free(self) -> int:
        return self._gate.vacant

    @property
    def chunk_size(self) -> int:
        return 1 if self._rivals else super().chunk_size

    @property
    def guess_size(self) -> int:
        return 1 if self._rivals else super().guess_size

    def fill(self, needed: Sequence[Run], guesses: Sequence[Run]) -> int:
        # The runs of a timed test travel alone, so that each can go to its own rivals' node.
        self._rivals = bool(needed) and needed[0].repeat > 0 and len(self._gate.nodes) > 1
        return super().fill(needed, guesses)

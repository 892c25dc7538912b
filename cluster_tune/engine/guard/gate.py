"""The gate through which every run reaches a node: the tasks' chunks, and the checks' errands.

A check is a generator. It yields the runs that it wants made, and is sent their results, so it
reads as sequential code while the tuning goes on around it.
"""

import math
from collections.abc import Callable, Collection, Generator, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from itertools import count
from typing import Literal, NamedTuple, TypeAlias, TypeVar

from cluster_tune.engine.guard.scales import Scale
from cluster_tune.execution.executor import Done, Lost, Workers
from cluster_tune.execution.losses import Losses
from cluster_tune.runs import Result, Run

T = TypeVar("T")


@dataclass(eq=False)
class Node:
    """All that is known of one node. One that is away gets errands only."""

    name: str
    slots: int = 0  # none while it has no worker
    busy: int = 0
    state: Literal["healthy", "in doubt", "away"] = "healthy"
    alien: bool = False  # it is away since it has another target, so none of its results is of use
    scale: Scale | None = None  # None until its first controls have been made
    reserved: str | None = None  # the purpose of the only errands that it may start
    joined: float = 0.0  # when its present worker came
    proven: bool = False  # that worker has finished a run
    worked: int = -1  # the ticket of its latest run that worked
    back: int = -1  # the last ticket from before it came back
    sent: int = 0  # the tasks' runs so far
    recent: dict[int, "Arrival"] = field(default_factory=dict)  # their results, by `serial`

    @property
    def free(self) -> int:
        return max(0, self.slots - self.busy)

    @property
    def is_open(self) -> bool:
        return self.slots > 0 and self.state != "away"


class Arrival(NamedTuple):
    """A result, with where and when its run was made. Tickets order events as no clock could."""

    run: Run
    result: Result
    node: Node
    serial: int | None = None  # its place among the tasks' runs on that node
    sent: int = 0  # its ticket
    ended: int = 0  # the newest ticket when it ended
    cap: float | None = None  # as the node was given it


class Errand(NamedTuple):
    """A run that a check wants made."""

    run: Run
    node: Node | None = None  # None takes any open node
    limit: float = math.inf  # seconds after which it is stopped, and counts as a time-out


class Errands(NamedTuple):
    """Errands to make side by side. An errand that is lost, as with its node, gives None."""

    errands: Sequence[Errand]
    purpose: str
    controls: bool = True  # whether to log them as such


class Until(NamedTuple):
    """A wait until `condition` holds, or until the clock reaches `deadline`."""

    condition: Callable[[], object] = lambda: False
    deadline: float = math.inf


Check: TypeAlias = Generator[Errands | Until, list[Arrival | None], T]


@dataclass(eq=False)
class _Waiter:
    """A check, and what it waits for."""

    check: Check[object]
    wait: Errands | Until = field(default_factory=lambda: Until(deadline=-math.inf))
    results: list[Arrival | None] = field(default_factory=list)
    left: int = 0  # errands; -1 once the check has ended


@dataclass
class Flight:
    """A chunk that is under way. That of an errand knows where its result goes."""

    runs: Sequence[Run]
    given: Sequence[Run]  # the same, in the node's own terms
    node: Node
    serial: int
    since: float
    errand: tuple[_Waiter, int] | None = None
    deadline: float = math.inf
    control: bool = False
    stopped: bool = False


class Gate:
    """Places runs on nodes, and knows every chunk that is under way.

    Rivals in a timed test, which are the runs with the same instance, seed and `repeat` above 0,
    all go to one node.
    """

    def __init__(
        self, workers: Workers, losses: Losses | None, report: Callable[[Arrival, str], None]
    ) -> None:
        """`report` hears of each control's result, and its purpose."""
        self.workers, self._losses, self._report = workers, losses, report
        self.nodes: dict[str, Node] = {}  # every one that has been seen
        self.needed: Collection[Run] = ()  # other runs are guesses, and give way to errands
        self.flights: dict[int, Flight] = {}  # by ticket, oldest first
        self.ticket, self._tickets = 0, count(1)
        self._waiters: list[_Waiter] = []
        self._unsent: list[tuple[_Waiter, int]] = []
        self._errands: dict[int, Flight] = {}
        self._homes: dict[tuple[str, int, int], Node] = {}  # of each group of rivals
        self._exclusive: str | None = None  # the purpose for which every node is reserved
        self.keeps_twins_apart = False
        self._follow_nodes(())

    @property
    def slots(self) -> int:
        return self.workers.slots

    @property
    def now(self) -> float:
        return self.workers.now

    @property
    def open_nodes(self) -> list[Node]:
        return [node for node in self.nodes.values() if node.is_open]

    @property
    def vacant(self) -> int:
        """How many slots can take the tasks' runs now."""
        return sum(node.free for node in self._usable(None))

    def node(self, name: str) -> Node:
        return self.nodes.get(name) or self.nodes.setdefault(name, Node(name))

    def _usable(self, purpose: str | None) -> list[Node]:
        if purpose and purpose == self._exclusive:  # one that is away could not come back
            return [node for node in self.nodes.values() if node.slots]
        return [node for node in self.open_nodes if self._admits(node, purpose)]

    def _admits(self, node: Node, purpose: str | None) -> bool:
        return node.reserved in (None, purpose) and self._exclusive in (None, purpose)

    def _freest(self, purpose: str | None) -> Node | None:
        return max(self._usable(purpose), key=lambda node: node.free / node.slots, default=None)

    def home(self, run: Run) -> Node | None:
        """The node that a run must wait for, since its rivals were sent there."""
        home = self._homes.get((run.instance, run.seed, run.repeat)) if run.repeat > 0 else None
        return home if home and home.is_open and not home.reserved else None

    def submit(self, runs: Sequence[Run]) -> bool:
        """Send a chunk of the tasks' runs. False if there is no slot for it."""
        first = runs[0]
        node = self.home(first) or self._freest(None)
        if not (node and node.free) or self._meets_twin(runs):
            return False
        if first.repeat > 0:
            self._homes[first.instance, first.seed, first.repeat] = node
        given = [node.scale.on_node(run) for run in runs] if node.scale else runs
        bound = first.repeat > 0 or any(run.cap or run.stop for run in runs)
        others = () if bound else [other.name for other in self._usable(None)]
        self._send(Flight(runs, given, node, node.sent, self.now), others)
        node.sent += len(runs)
        return True

    def _meets_twin(self, runs: Sequence[Run], errand_on: Node | None = None) -> bool:
        """Whether a run must wait for one of the same calibration, instance and seed.

        No wrapper's own tool makes two such runs at once, so they may share its files. A guess
        gives way. Only errands that compare nodes go together, or a large cluster would crawl.
        """
        wanted, met = {run[:3] for run in runs if self.keeps_twins_apart}, False
        for ticket, flight in self.flights.items() if wanted else ():
            compared = flight.errand and errand_on not in (None, flight.node)
            if not compared and any(run[:3] in wanted for run in flight.runs):
                met = True
                urgent = errand_on or any(run in self.needed for run in runs)
                if urgent and not (flight.errand or any(run in self.needed for run in flight.runs)):
                    self.cancel(ticket)
        return met

    def _send(self, flight: Flight, others: Collection[str] = ()) -> None:
        self.ticket = next(self._tickets)
        self.flights[self.ticket] = flight
        flight.node.busy += 1
        if self._losses:
            self._losses.began(self.ticket, () if flight.control else flight.runs, self.now)
        self.workers.submit(self.ticket, flight.given, flight.node.name, others)

    def cancel(self, ticket: int) -> None:
        if not self.flights[ticket].stopped:
            self.flights[ticket].stopped = True
            self.workers.cancel(ticket)

    def wait(self, timeout: float) -> list[tuple[Flight, list[Arrival]]]:
        """The tasks' chunks that are done, each with the results of its first runs."""
        waits = [w.wait.deadline for w in self._waiters if isinstance(w.wait, Until)]
        waits += [flight.deadline for flight in self._errands.values() if not flight.stopped]
        if self._losses:
            self._losses.lives(self.now)
        news = self.workers.wait(min(timeout, max(min(waits, default=math.inf) - self.now, 1e-3)))
        self._follow_nodes(news)
        done = []
        for ticket, results, _ in news:
            flight = self.flights.pop(ticket)
            flight.node.busy -= 1
            arrivals = [self._arrival(ticket, flight, i, r) for i, r in enumerate(results)]
            if flight.errand:
                self._finish(ticket, flight, *flight.errand, arrivals)
            else:
                done.append((flight, arrivals))
        return done

    def _arrival(self, ticket: int, flight: Flight, i: int, result: Result) -> Arrival:
        node = self.nodes.get(node_of(result), flight.node)  # a shared scheduler may have moved it
        serial = flight.serial + i if node is flight.node and not flight.errand else None
        node.proven = True
        if result.status in ("ok", "partial"):
            node.worked = max(node.worked, ticket)
        return Arrival(
            flight.runs[i], result, node, serial, ticket, self.ticket, flight.given[i].cap
        )

    def _follow_nodes(self, news: Sequence[Done]) -> None:
        """Count the deaths of workers, and take note of those that have come or gone."""
        lost: dict[Node, dict[str, float]] = {}  # the age of each run that a node took with it
        for done in news:
            ages = (
                self._losses.ended(done.ticket, len(done.results), self.now) if self._losses else {}
            )
            if isinstance(done, Lost):
                node = self.nodes.get(done.node, self.flights[done.ticket].node)
                lost.setdefault(node, {}).update(ages)
        for node, ages in lost.items() if self._losses else ():
            assert self._losses
            self._losses.died(ages, "" if node.proven or len(self.nodes) == 1 else node.name)
        present = self.workers.nodes
        for name in present:
            self.node(name)
        for node in self.nodes.values():
            if node in lost or not node.slots:
                node.joined, node.proven = self.now, False
            node.slots = present.get(node.name, 0)

    def start(self, check: Check[object], at_once: bool = False) -> None:
        """Begin a check at the next `tend`, or take it `at_once` up to its first wait."""
        self._waiters.append(waiter := _Waiter(check))
        if at_once:
            self._resume(waiter)

    def tend(self) -> None:
        """Let each check go as far as it can, and give free slots to errands."""
        for waiter in self._waiters:  # which may grow
            self._resume(waiter)
        self._waiters = [waiter for waiter in self._waiters if waiter.left >= 0]
        for ticket, flight in self._errands.items():
            if self.now >= flight.deadline:
                self.cancel(ticket)
        self._unsent = [errand for errand in self._unsent if not self._send_errand(*errand)]

    def _resume(self, waiter: _Waiter) -> None:
        while not waiter.left:
            wait = waiter.wait
            if isinstance(wait, Until) and self.now < wait.deadline and not wait.condition():
                return
            try:
                errands = isinstance(wait, Errands)
                wait = waiter.check.send(waiter.results) if errands else next(waiter.check)
            except StopIteration:
                waiter.left = -1
                return
            waiter.wait, waiter.left = wait, len(wait.errands) if isinstance(wait, Errands) else 0
            waiter.results = [None] * waiter.left
            self._unsent += [(waiter, i) for i in range(waiter.left)]

    def _send_errand(self, waiter: _Waiter, i: int) -> bool:
        assert isinstance(waiter.wait, Errands)
        (run, wanted, limit), purpose = waiter.wait.errands[i], waiter.wait.purpose
        node = wanted or self._freest(purpose)
        if wanted and not wanted.slots:
            waiter.left -= 1
            return True
        if not (node and self._admits(node, purpose)):
            return False
        if self._meets_twin([run], node):
            return False
        if not node.free:
            self._stop_a_guess(wanted)
            return False
        given = node.scale.on_node(run) if node.scale else run
        flight = Flight([run], [given], node, 0, self.now, (waiter, i), self.now + limit)
        flight.control = waiter.wait.controls
        self._send(flight)
        self._errands[self.ticket] = flight
        return True

    def _stop_a_guess(self, node: Node | None) -> None:
        there = {t: flight for t, flight in self.flights.items() if node in (None, flight.node)}
        if not any(flight.stopped or flight.errand for flight in there.values()):
            for ticket in reversed(there):
                if not any(run in self.needed for run in there[ticket].runs):
                    return self.cancel(ticket)

    def _finish(
        self, ticket: int, flight: Flight, waiter: _Waiter, i: int, arrivals: list[Arrival]
    ) -> None:
        assert isinstance(waiter.wait, Errands)
        del self._errands[ticket]
        if not arrivals and self.now >= flight.deadline:
            took = self.now - flight.since
            result = Result(None, "timeout", took, stderr=f"it had not ended after {took:.0f} s")
            arrivals = [self._arrival(ticket, flight, 0, result)]
        for arrival in arrivals:
            waiter.results[i] = arrival
            if flight.control:
                self._report(arrival, waiter.wait.purpose)
        waiter.left -= 1

    def can_reserve(self, node: Node | None) -> bool:
        nodes = [node] if node else self.nodes.values()
        return not (self._exclusive or any(each.reserved for each in nodes))

    @contextmanager
    def reserving(self, node: Node | None, purpose: str) -> Iterator[None]:
        """Start nothing but errands of one purpose, on a node or else on all."""
        owner, name = (node, "reserved") if node else (self, "_exclusive")
        setattr(owner, name, purpose)
        yield
        setattr(owner, name, None)

    def drain(self, node: Node | None, patience: float) -> Check[None]:
        """Wait until a reserved node is empty. Guesses are stopped, and at last all runs."""

        def there() -> list[int]:
            return [t for t, flight in self.flights.items() if node in (None, flight.node)]

        for ticket in there():
            flight = self.flights[ticket]
            if not (flight.errand or any(run in self.needed for run in flight.runs)):
                self.cancel(ticket)
        yield Until(lambda: not there(), self.now + patience)
        for ticket in there():
            self.cancel(ticket)
        yield Until(lambda: not there())


def node_of(result: Result) -> str:
    return result.worker.rpartition("/")[0]

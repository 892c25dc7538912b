"""The gate through which every run reaches a node: the tasks' chunks, and the checks' errands.

A check is a generator that yields whenever it must wait. So it reads as sequential code, while the
tuning goes on around it.
"""

import math
from collections.abc import Callable, Collection, Generator, Sequence
from dataclasses import dataclass, field
from itertools import filterfalse
from typing import Literal, NamedTuple, TypeAlias, TypeVar

from cluster_tune.engine.guard.repeats import WORKED, Trial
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
    joined: float = 0.0  # when its present worker came
    state: Literal["healthy", "in doubt", "away"] = "healthy"
    symptom: Result | None = None  # what it gave in place of true results, when it last went away
    alien: bool = False  # it is away since it has another target, so none of its results is of use
    worked: int = -1  # the ticket of the latest run that has worked on its present worker
    loaded: float = math.inf  # when the first one did; until then, runs wait for the target to load
    left: float = 0.0  # when it last went away
    back: int = -1  # the last ticket from before it came back
    trials: list[Trial] = field(default_factory=list)  # the controls that measure its speed
    scale: Scale | None = None  # None until the first of those have been made
    waiting: list["Arrival"] = field(default_factory=list)  # its results until then
    adapted: float = math.inf  # the last ticket from before its caps were raised for its slowness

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
    node: Node = Node("")
    sent: int = 0  # its ticket; below 0 if an earlier session kept it
    ended: int = 0  # the newest ticket when it ended


@dataclass(eq=False)
class Flight:
    """A chunk of the tasks' runs, or an errand: one run that a check wants made for a `purpose`."""

    runs: Sequence[Run]
    node: Node
    purpose: str = ""
    since: float = 0.0
    stopped: bool = False
    arrivals: list[Arrival] | None = None  # once it is over: those of its first runs


class Until(NamedTuple):
    """A wait until `condition` holds, or until the clock reaches `deadline`."""

    condition: Callable[[], object] = lambda: False
    deadline: float = math.inf


Check: TypeAlias = Generator[Until, None, T]


class Gate:
    """Places runs on nodes, and knows every chunk that is under way.

    Rivals in a timed test, which are the runs with the same instance, seed and `repeat` above 0,
    all go to one node.
    """

    def __init__(self, workers: Workers, losses: Losses | None, twins_apart: bool) -> None:
        self.workers, self._losses, self._twins_apart = workers, losses, twins_apart
        self.nodes: dict[str, Node] = {}  # every one that has been seen
        self.needed: Collection[Run] = ()  # other runs are guesses, and give way to errands
        self.flights: dict[int, Flight] = {}  # by ticket, oldest first
        self.ticket, self.slots = 0, 0
        self._checks: dict[Check[object], Until] = {}
        self._unsent: list[Flight] = []
        self.homes: dict[object, Node] = {}  # of single runs, and of each group of rivals
        self._emptied: dict[Node | None, str] = {}  # for which purpose; None stands for all nodes
        self._follow_nodes(())

    @property
    def now(self) -> float:
        return self.workers.now

    @property
    def open_nodes(self) -> list[Node]:
        return [node for node in self.nodes.values() if node.is_open]

    @property
    def usable(self) -> list[Node]:
        """The nodes that take the tasks' runs."""
        return [node for node in self.open_nodes if not self._emptied_for(node)]

    @property
    def vacant(self) -> int:
        return sum(node.free for node in self.usable)

    def _emptied_for(self, node: Node) -> str | None:
        return self._emptied.get(node) or self._emptied.get(None)

    def is_guess(self, flight: Flight) -> bool:
        return not (flight.purpose or any(run in self.needed for run in flight.runs))

    def home(self, run: Run) -> Node | None:
        """The node that a run must wait for: it was told to, or its rivals were sent there."""
        home = self.homes and (self.homes.get(run) or self.homes.get((*run[1:3], run.repeat)))
        return home if home and home in self.usable else None

    def submit(self, runs: Sequence[Run]) -> bool:
        """Send a chunk of the tasks' runs. False if there is no slot for it."""
        first, usable = runs[0], self.usable
        node = self.home(first) or max(usable, key=lambda n: n.free / n.slots, default=None)
        if node and first.repeat > 0:
            self.homes[first.instance, first.seed, first.repeat] = node
        bound = self.home(first) or any(run.cap or run.stop for run in runs)
        return bool(node and self._send(Flight(runs, node), () if bound else usable))

    def _send(self, flight: Flight, others: Sequence[Node] = ()) -> bool:
        node, runs = flight.node, flight.runs
        if not node.free or (self._twins_apart and self._meets_twin(flight)):
            return False
        self.ticket += 1
        node.busy += 1
        self.flights[self.ticket], flight.since = flight, self.now
        if self._losses:
            own = [run for run in runs if not flight.purpose or run in self.needed]  # no control
            self._losses.began(self.ticket, own, self.now, bool(self._emptied_for(node)))
        given = [node.scale.on_node(run) for run in runs] if node.scale else runs
        self.workers.submit(self.ticket, given, node.name, [each.name for each in others])
        return True

    def _meets_twin(self, new: Flight) -> bool:
        """Whether a run must wait for one of the same calibration, instance and seed.

        No wrapper's own tool makes two such runs at once, so they may share its files. Only errands
        that compare nodes go together, or a large cluster would crawl.
        """
        wanted, flights = {run[:3] for run in new.runs}, self.flights.values()
        others = (f for f in flights if f.node is new.node or not (f.purpose and new.purpose))
        return any(run[:3] in wanted for flight in others for run in flight.runs)

    def cancel(self, ticket: int) -> None:
        if not self.flights[ticket].stopped:
            self.flights[ticket].stopped = True
            self.workers.cancel(ticket)

    def wait(self, timeout: float) -> list[Flight]:
        """The chunks and errands that are over."""
        deadline = min((until.deadline for until in self._checks.values()), default=math.inf)
        news = self.workers.wait(min(timeout, max(deadline - self.now, 1e-3)))
        self._follow_nodes(news)
        for ticket, results, _ in news:
            flight = self.flights[ticket]
            flight.node.busy, flight.arrivals = flight.node.busy - 1, []
            for run, result in zip(flight.runs, results, strict=False):
                node = self.nodes.get(node_of(result), flight.node)  # a scheduler may have moved it
                if result.status in WORKED:
                    node.worked, node.loaded = max(node.worked, ticket), min(node.loaded, self.now)
                flight.arrivals.append(Arrival(run, result, node, ticket, self.ticket))
        return [self.flights.pop(done.ticket) for done in news]

    def _follow_nodes(self, news: Sequence[Done]) -> None:
        """Take note of the workers that have come, gone or died."""
        lost = {d.node or self.flights[d.ticket].node.name for d in news if isinstance(d, Lost)}
        if self._losses:
            self._losses.ended(news, self.now)
        present, self.slots = self.workers.nodes, self.workers.slots
        self.nodes.update({name: Node(name) for name in present if name not in self.nodes})
        for node in self.nodes.values():
            if node.name in lost or not node.slots:
                node.joined, node.worked, node.loaded = self.now, -1, math.inf
            node.slots = present.get(node.name, 0)

    def start(self, check: Check[object]) -> None:
        """Take a check, new or not, as far as it can go now."""
        self._checks.pop(check, None)
        if until := next(filterfalse(self._is_over, check), None):
            self._checks[check] = until

    def _is_over(self, until: Until) -> object:
        return self.now >= until.deadline or until.condition()

    def tend(self) -> None:
        """Give free slots to errands, and let each check go as far as it can."""
        while True:
            self._unsent = [errand for errand in self._unsent if not self._send_errand(errand)]
            ready = (check for check, until in self._checks.items() if self._is_over(until))
            if (check := next(ready, None)) is None:
                return
            self.start(check)

    def make(self, errands: Sequence[Flight]) -> Check[list[Arrival]]:
        """Make errands side by side. One that is lost, as with its node, gives no arrival."""
        self._unsent += errands
        yield Until(lambda: all(errand.arrivals is not None for errand in errands))
        return [arrival for errand in errands for arrival in errand.arrivals or ()]

    def _send_errand(self, errand: Flight) -> bool:
        if not errand.node.slots:
            errand.arrivals = []
            return True
        if self._emptied_for(errand.node) not in (None, errand.purpose):
            return False
        there = self._flights_on(errand.node)  # guesses may all hang, so then one gives way
        if not errand.node.free and all(map(self.is_guess, there.values())):
            self.cancel(max(there))
        return self._send(errand)

    def _flights_on(self, node: Node | None) -> dict[int, Flight]:
        return {t: flight for t, flight in self.flights.items() if node in (None, flight.node)}

    def alone(self, node: Node | None, purpose: str, wait: float, check: Check[T]) -> Check[None]:
        """Empty a node, or else all, for a check. Guesses are stopped, and after a `wait` all."""
        yield Until(lambda: not (self._emptied_for(node) if node else self._emptied))
        self._emptied[node] = purpose
        for deadline in (self.now + wait, math.inf):
            for ticket, flight in self._flights_on(node).items():
                if deadline == math.inf or self.is_guess(flight):
                    self.cancel(ticket)
            yield Until(lambda: not self._flights_on(node), deadline)
        yield from check
        del self._emptied[node]


def node_of(result: Result) -> str:
    return result.worker.rpartition("/")[0]

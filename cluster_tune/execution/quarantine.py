"""Finds the runs that take their worker down, and turns them into failures.

When a worker dies, nothing shows which of its runs was the cause, if any was. So a run that has
seen two deaths has a node to itself next time, and fails after two more deaths there. Three other
causes must not make it look guilty:

- A sick node. A new worker first repeats a run that worked before.
- Kills at random times, as by pre-emption. The deaths must come at about the same age of the run.
- Kills at a fixed time, as by a time limit. The worker must first outlive that age without the run.
"""

import time
from collections import Counter
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from itertools import count, takewhile
from pathlib import Path

from cluster_tune.errors import ClusterError
from cluster_tune.execution.executor import Done, Lost, Workers
from cluster_tune.execution.losses import Losses, calibration_of, key_of
from cluster_tune.runs import Result, Run

CAUSE = "it took its worker down again and again, as a run does that exhausts the node's memory"
_OUTLIVED = 1.5  # times a suspect's fatal age: the uptime that a worker needs before that run
_WORTH_SAYING_SECONDS = 5
_MAX_SHORT_LIVES = 3  # idle workers that end before that uptime, after which the tuning stops


@dataclass
class _Isolation:
    """A suspect run that waits for its node to empty, or has it to itself."""

    ticket: int
    run: Run
    everywhere: bool  # it may take the whole tuning down, so no node is to run anything else
    deadline: float  # for the other chunks, which are then cancelled
    uptime: float  # that the node's worker must have before the run starts
    control: int | None = None  # the ticket of the run that goes before it
    idling: bool = False  # the node is empty, and waits only for that uptime
    cancelled: bool = False


class Quarantine:
    """The executor that the engine sees. A node that is kept for a suspect shows one slot."""

    def __init__(self, workers: Workers, folder: Path, say: Callable[[str], None]) -> None:
        self._workers, self._losses, self._say = workers, Losses(folder), say
        self.nodes: Mapping[str, int] = dict(workers.nodes)
        self.slots = workers.slots
        self._placed: dict[int, str] = {}  # the node of each chunk, until it is handed back
        self._busy: Counter[str] = Counter()
        self._sent: dict[int, tuple[str, Sequence[Run]]] = {}  # the chunks really under way
        self._isolations: dict[str, _Isolation] = {}  # by node
        self._joined = dict.fromkeys(self.nodes, self.now)  # when each node's present worker did
        self._done: list[Done] = []
        self._seen: set[str] = set()
        self._proven: set[str] = set()  # the nodes whose present worker has finished a run
        self._quickest: tuple[float, Run] | None = None  # of the runs that worked
        self._longest = 0.0
        self._control_tickets = count(2**62)
        self._short_lives: Counter[Run] = Counter()
        self._announced: set[str] = set()

    @property
    def now(self) -> float:
        return self._workers.now

    def free(self, node: str) -> int:
        return max(0, self.nodes.get(node, 0) - self._busy[node])

    def submit(
        self,
        ticket: int,
        runs: Sequence[Run],
        node: str | None = None,
        others: Collection[str] = (),
    ) -> None:
        node = node or max(self.nodes, key=lambda name: self.free(name) / self.nodes[name])
        keys, self._placed[ticket] = [key_of(run) for run in runs], node
        self._busy[node] += 1
        if guilty := list(takewhile(self._losses.guilty, keys)):
            if (calibration := calibration_of(keys[0])) not in self._announced:
                self._announced.add(calibration)
                self._say(f"A calibration fails on {runs[0].instance}: {CAUSE}.")
            failure = Result(None, "crashed", started=time.time(), stderr=CAUSE)
            self._done.append(Done(ticket, [failure] * len(guilty)))
        elif self._closed(node):
            self._done.append(Done(ticket, ()))
        elif suspicion := self._losses.suspect(keys[0]):
            if suspicion.of_tuning and self._isolations:
                return self._done.append(Done(ticket, ()))
            deadline = self.now + 2 * self._longest + 1
            uptime = _OUTLIVED * self._losses.fatal_age(keys[0])
            everywhere = suspicion.of_tuning
            self._isolations[node] = _Isolation(ticket, runs[0], everywhere, deadline, uptime)
        else:
            clean = list(takewhile(lambda key: not self._losses.suspect(key), keys))
            self._send(ticket, runs[: len(clean)], clean, node)

    def cancel(self, ticket: int) -> None:
        for isolation in self._isolations.values():
            isolation.cancelled |= isolation.ticket == ticket
        if ticket in self._sent:
            self._workers.cancel(ticket)

    def drop(self, node: str, why: str) -> None:
        self._workers.drop(node, why)

    def wait(self, timeout: float) -> list[Done]:
        for node, isolation in list(self._isolations.items()):
            self._advance(node, isolation)
        self._losses.lives(self.now)
        lost: dict[str, dict[str, float]] = {}  # the ages of each dead node's runs
        for done in self._workers.wait(0 if self._done else timeout):
            node, runs = self._sent.pop(done.ticket)
            ages = self._losses.ended(done.ticket, len(done.results), self.now)
            own = self._isolations.get(node)
            if not (own and own.control == done.ticket):
                self._done.append(done)
                if isinstance(done, Lost):
                    lost.setdefault(node, {}).update(ages)
            if own and own.ticket == done.ticket:
                del self._isolations[node]
            self._learn(node, runs, done.results)
        self._follow_nodes(lost)
        finished, self._done = self._done, []
        self._busy.subtract(self._placed.pop(done.ticket) for done in finished)
        return finished

    def close(self) -> None:
        self._losses.close()

    def _follow_nodes(self, lost: Mapping[str, Mapping[str, float]]) -> None:
        """Count the deaths, forget what is known of workers that have gone, and show the slots."""
        present, now = self._workers.nodes, self.now
        self._seen.update(present)
        for node, ages in lost.items():
            self._losses.died(ages, "" if node in self._proven or len(self._seen) == 1 else node)
        self._proven = {node for node in self._proven if node in present and node not in lost}
        self._joined = {n: now if n in lost else self._joined.get(n, now) for n in present}
        self.nodes = {n: size for n, size in present.items() if not self._closed(n)}
        self.nodes |= {node: 1 for node in self._isolations if node in present}
        self.slots = sum(self.nodes.values())

    def _closed(self, node: str) -> bool:
        return any(own.everywhere or at == node for at, own in self._isolations.items())

    def _send(self, ticket: int, runs: Sequence[Run], keys: list[str], node: str) -> None:
        self._sent[ticket] = node, runs
        self._losses.began(ticket, keys, self.now)
        self._workers.submit(ticket, runs, node)

    def _learn(self, node: str, runs: Sequence[Run], results: Sequence[Result]) -> None:
        for run, result in zip(runs, results, strict=False):
            self._proven.add(node)
            self._longest = max(self._longest, seconds := result.wall_seconds)
            if not result.failed and (not self._quickest or seconds < self._quickest[0]):
                self._quickest = seconds, run

    def _advance(self, node: str, isolation: _Isolation) -> None:
        """Empty the node, then make the control run if one is due, then the suspect."""
        if isolation.ticket in self._sent or isolation.control in self._sent:
            return
        others = [t for t, (at, _) in self._sent.items() if isolation.everywhere or at == node]
        failed = isolation.control and node not in self._proven
        if isolation.cancelled or failed or node not in self._joined:
            del self._isolations[node]
            self._done.append(Done(isolation.ticket, ()))
            self._short_lives[isolation.run] += isolation.idling and node not in self._joined
            if self._short_lives[isolation.run] >= _MAX_SHORT_LIVES:
                raise ClusterError(
                    f"The workers keep ending before a run on {isolation.run.instance} can finish, "
                    f"which takes more than {isolation.uptime / _OUTLIVED:.0f} s. "
                    "Give them a longer time limit, or the target a cutoff."
                )
        elif others:
            for ticket in others if self.now > isolation.deadline else ():
                self._workers.cancel(ticket)
        elif self._quickest and node not in self._proven:
            isolation.control = next(self._control_tickets)
            self._send(isolation.control, self._quickest[1:], [], node)
        elif (pause := self._joined[node] + isolation.uptime - self.now) <= 0:
            self._send(isolation.ticket, [isolation.run], [key_of(isolation.run)], node)
        elif not isolation.idling:
            isolation.idling = True
            if pause > _WORTH_SAYING_SECONDS:
                self._say(
                    f"A run on {isolation.run.instance} keeps being cut off at the same point. "
                    f"{node} first waits {pause:.0f} s, to see whether a time limit is the cause."
                )

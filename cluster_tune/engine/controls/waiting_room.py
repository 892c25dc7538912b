"""Keeps in the log the results that wait for a control run, and takes them up after a stop."""

import math
from collections.abc import Callable

from cluster_tune.engine.controls.baseline import Anchor, node_of, same
from cluster_tune.engine.controls.gate import Arrival, Check, Until
from cluster_tune.engine.controls.sameness import is_odd
from cluster_tune.engine.controls.session import TimeShare, WorkerSession
from cluster_tune.engine.log import Log
from cluster_tune.runs import Result, Run

_PURPOSE = "held results"


class WaitingRoom:
    """The results that wait for a control: of their node, its speed, or the target on carrying on.

    The log holds them meanwhile, as they arrived.
    """

    def __init__(self, session: WorkerSession, log: Log, allowance: TimeShare) -> None:
        self._session, self._log, self._allowance = session, log, allowance
        self.earlier: dict[Run, Result] = {}  # left by a stop, and not yet taken up

    def _held(self) -> list[Run]:
        return [run for run in self._log.held if run.instance in self._session.job.instances]

    def enter(self, arrival: Arrival) -> None:
        if arrival.run not in self._log.held:
            self._log.hold(arrival.run, arrival.result)

    def keep_only(self, waits: Callable[[Run], bool]) -> None:
        """Withdraw the results that have ceased to wait without being kept."""
        for run in self._held():
            if not waits(run):
                self._log.discard(run, "the control runs did not clear it")

    def take_up(self, admit: Callable[[Arrival], None]) -> Check[None] | None:
        """The check that deals with the results which an earlier session left, if there are any."""
        self.earlier = {run: self._log.held[run] for run in self._held()}
        return self._readmit(admit) if self.earlier else None

    def _readmit(self, admit: Callable[[Arrival], None]) -> Check[None]:
        gate, timed = self._session.gate, self._session.job.target.timed
        yield Until(math.inf, lambda: bool(gate.open_nodes))
        usable = timed or (yield from self._are_of_this_target())
        earlier, self.earlier = self.earlier, {}
        for serial, (run, result) in enumerate(earlier.items(), -len(earlier)):
            node = node_of(result)
            # A node that has gone can no longer be tested, nor its speed measured.
            if usable and (node in gate.nodes or not (timed or result.failed)):
                admit(Arrival(run, result, node, serial, sent=0, ended=0))

    def _are_of_this_target(self) -> Check[bool]:
        """The target may have been changed before they were made, and restored since."""
        worked = [Anchor(*held) for held in self.earlier.items() if held[1].status == "ok"]
        if not worked:
            return True
        anchor, repeats = self._session.baseline.quick(worked), []
        for _ in range(2):
            again = yield from self._allowance.make_one(anchor.errand(), _PURPOSE)
            if again is None or again.failed:
                return False
            if same(again, anchor.result):
                return True
            repeats.append(again)
        return not is_odd(anchor.result, repeats)

"""Decides who is to blame for a failure or a strange success: the machine, or the calibration.

A new kind counts only if it recurs between two controls that work. Later ones of that kind are kept
at once, unless far more come in a row than were ever found to be real. Quick ones are repeated all
the same, once their node has worked again.
"""

import re
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from itertools import cycle, islice

from cluster_tune.engine.guard import outages, repeats
from cluster_tune.engine.guard.gate import Arrival, Check, Node, Until
from cluster_tune.engine.guard.repeats import BROKE, CRASHED, FAR, FEW, SEVERAL, STOPPED, Trial
from cluster_tune.engine.guard.session import BRIEF, Session
from cluster_tune.runs import Result

_HABIT = 5  # lone failures that go away by themselves, after which they are the target's own
_PARTICULARS = re.compile(r"(?<!code )(?<!signal )(?<!\S)\S*[\d/]\S*|'.*'")  # numbers and names
_WHY = "they did not recur, or were made in an outage"


@dataclass(eq=False)
class Kind:
    """What is known of the doubtful results that seem to have one reason."""

    usual: int = 0  # how many a node may give without a success between; none until they recur
    vanished: float = 0  # how often they did not recur, which counts for less if they were many
    unjudged: dict[Node, list[Arrival]] = field(default_factory=lambda: defaultdict(list))


class Health:
    """Sees every result first, and releases those that the machine is not to blame for."""

    def __init__(self, session: Session, release: Callable[[Arrival], None]) -> None:
        self._session, self._gate, self._record = session, session.gate, session.record
        self._release = release
        self._kinds: dict[tuple[str, object], Kind] = defaultdict(Kind)

    def _kind(self, result: Result) -> Kind:
        """By status and wording. Those after the first few of a status are all one kind."""
        words: object = f"{repeats.given_cost(result) or 0:.3g}", self._record.is_stalled(result)
        if result.status in CRASHED:
            words = _PARTICULARS.sub("", repeats.in_words(result))
        known = [own for status, own in self._kinds if status == result.status]
        return self._kinds[result.status, words if words in known or len(known) <= FEW else ""]

    def admit(self, arrival: Arrival) -> None:
        record, node, result = self._record, arrival.node, arrival.result
        doubtful = result.status in (*BROKE, *STOPPED) or record.is_strange(result)
        if _met_trouble(arrival, doubtful):
            return self._session.reject(arrival, _WHY)
        record.answered = record.answered or result.status not in CRASHED
        if doubtful:
            kind = self._kind(result)
            (alike := kind.unjudged[node]).append(arrival)
            in_a_row = len(alike) - bisect_left(alike, node.worked, key=lambda each: each.ended)
            if in_a_row > kind.usual and (record.anchors or result.status not in STOPPED):
                self._session.hold(arrival)
                return self.examine(node)
        self._release(arrival)

    def examine(self, node: Node, closing: bool = False) -> None:
        """Begin to judge a node's results that are held, and those that it has worked after."""

        def is_due(kind: Kind) -> bool:
            alike = kind.unjudged[node]
            ripe = alike and self._record.anchors and (closing or alike[0].ended < node.worked)
            return bool(ripe) or any(map(self._session.is_held, reversed(alike)))

        def judge_all() -> Check[None]:
            node.state = "in doubt" if node.state == "healthy" else node.state
            yield Until(lambda: self._record.answered)
            while kind := next(filter(is_due, self._kinds.values()), None):
                yield from self._judge(kind, node, kind.unjudged.pop(node))
            node.state = "healthy" if node.state == "in doubt" else node.state

        if node.state != "in doubt" and any(map(is_due, self._kinds.values())):
            self._gate.start(judge_all())

    def _judge(self, kind: Kind, node: Node, alike: list[Arrival]) -> Check[None]:
        """Keep those results of one kind that are the calibrations' own, and withdraw the rest."""
        session, last = self._session, alike[-1]
        held = {each.run: each for each in alike if session.is_held(each)}
        unusual = bool(held or not kind.usual)
        testable = node.is_open and not _met_trouble(last)
        trials = (yield from self._repeat(kind, alike, unusual)) if testable else None
        wrong = {each.run for each in alike if _met_trouble(each)}
        if trials is None:
            wrong.update(held)
        elif vanished := [trial for trial in trials if not _recurs(trial)]:
            # A busy machine is no cause to withdraw results that were kept on good grounds.
            proof = not (kind.usual or kind.vanished) or any(t.verdict == "odd" for t in vanished)
            real = {trial.run for trial in trials if kind.usual and _recurs(trial)}
            wrong |= {each.run for each in (alike if proof else held.values())} - real
            session.blips += 1
            kind.vanished += 1 / len(alike) / (1 + (last.result.status in STOPPED))
            kind.usual = 0 if proof and last.result.status in STOPPED else kind.usual
        elif unusual and not wrong:
            kind.usual = max(kind.usual, min(FEW * len(alike), SEVERAL**2 + node.slots))
        wrong = wrong & held.keys() if kind.vanished >= _HABIT else wrong
        if made := {(each.run, each.sent) for each in alike if each.run in wrong}:
            session.take_back(lambda each: (each.run, each.sent) in made, _WHY)
        for each in filter(session.is_held, held.values()):
            self._release(each)

    def _repeat(self, kind: Kind, alike: list[Arrival], unusual: bool) -> Check[list[Trial] | None]:
        """Repeat some results; `unusual` ones between controls, and on another node as well.

        None if a control failed, or a repeat was lost.
        """
        session, (run, result, node, *_), trials = self._session, alike[-1], list[Trial]()
        nearby = self._record.by_instance.get(run.instance, [])[-(SEVERAL**2) :]
        control = partial(outages.fails, session, node, result, nearby)
        if (unusual or alike[0].ended >= node.worked) and (yield from control()):
            return None
        if kind.vanished >= _HABIT or self._is_expected(result):
            return []
        quick, stopped = FAR * result.wall_seconds <= self._record.usual, result.status in STOPPED
        if kind.usual:
            times = min(len(alike), SEVERAL**2) if quick else int(unusual)
        else:  # a crash that strikes at random must not pass for one that always recurs
            times = FEW + int(kind.vanished) if result.status in CRASHED else 1 + stopped
        for sample in islice(cycle(alike), len(alike) // 2, len(alike) // 2 + times):
            made = yield from session.test([(sample, node)], "a failure")
            trials += made
            if not (made and (_recurs(made[0]) or (quick and kind.usual))):
                return trials if made else None
        if unusual and (yield from control()):
            return None
        others = [other for other in self._gate.open_nodes if other is not node]
        if unusual and others and result.status in (*CRASHED, "memout"):
            elsewhere = [(alike[-1], max(others, key=lambda other: other.worked))]
            for trial in (yield from session.test(elsewhere, "a failure")):
                if not trial.repeat.failed:
                    outages.send_away(session, node, result, [Arrival(run, trial.repeat)])
        return trials

    def _is_expected(self, result: Result) -> bool:
        """Whether a repeat of a stopped run is not worth making, so that a control must do.

        Where time is tuned, some runs time out, and each repeat would take a whole cutoff.
        """
        cheap = repeats.slept(result) and result.wall_seconds < FAR * BRIEF
        usual = result.status == "capped" or (self._session.job.target.timed and not cheap)
        return usual and result.status in STOPPED and not self._record.is_stalled(result)


def _met_trouble(arrival: Arrival, doubtful: bool = True) -> bool:
    """Whether a run may have met what sent its node away."""
    node, result = arrival.node, arrival.result
    if node.symptom and (node.state == "away" or arrival.sent <= node.back):
        return doubtful or node.alien or not repeats.distance(result, node.symptom)
    return False


def _recurs(trial: Trial) -> bool:
    """Whether a repeat bears out a doubtful result. A cost may vary as noise or load makes it."""
    varies = bool(trial.costs) and (trial.verdict == "noise" or trial.is_variant)
    return trial.verdict == "same" or varies

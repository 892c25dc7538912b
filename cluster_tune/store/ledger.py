"""The ledger: every result, and what each tuner has been charged, has done and has computed.

It lives in memory, which is all that a simulation needs. A `Store` is a ledger that is also on
disk. A replay reports charges and events again, and those already held are not added twice.
"""

from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence

from cluster_tune.runs import EarlierRun, Event, RepetitionId, Result, Run
from cluster_tune.space import Value
from cluster_tune.store.manifest import Manifest
from cluster_tune.store.stages import LogPlace, restarted, since_start


class Ledger:
    """Without a `manifest`, no tuner can start afresh, so a withdrawal always takes it back."""

    def __init__(self, manifest: Manifest | None = None) -> None:
        self.manifest = manifest
        self.results: dict[Run, Result] = {}  # oldest first, and without outdated runs
        self.held: dict[Run, Result] = {}  # results that wait for a control run
        self.controls: list[tuple[Run, Result, str]] = []  # with their purpose, since it was opened
        self.withdrawn: list[tuple[Run, Result, str]] = []  # likewise, with the reason
        self._forget_tuners()

    def _forget_tuners(self) -> None:
        # Each run with its phase. One that is outdated is an `EarlierRun`.
        self.charged: dict[RepetitionId, list[tuple[Run | EarlierRun, str]]] = defaultdict(list)
        self.events: dict[RepetitionId, list[Event]] = defaultdict(list)
        self._proposals: dict[RepetitionId, list[str]] = defaultdict(list)
        self.proposed_at: dict[RepetitionId, list[int]] = defaultdict(list)  # the runs before each

    def record(self, run: Run, result: Result) -> None:
        """Keep a result, whether or not anyone has asked for it."""
        self.results[run] = result
        self.held.pop(run, None)

    def inherit(self, run: Run, result: Result) -> None:
        """Make known a result that is kept elsewhere, unless the run has one already."""
        self.results.setdefault(run, result)

    def overrule(self, run: Run, result: Result) -> None:
        """Replace a result where it stands, with no replay. Only status, costs and cause change."""
        self.results[run] = result

    def hold(self, run: Run, result: Result) -> None:
        """Keep a result that may not be used yet. `record` or `discard` ends the wait."""
        self.held[run] = result

    def discard(self, run: Run, why: str) -> None:
        self.withdrawn.append((run, self.held.pop(run), why))

    def control(self, run: Run, result: Result, purpose: str) -> None:
        """Keep a run that says something of the machine. It never enters `results`."""
        self.controls.append((run, result, purpose))

    def charge(self, who: RepetitionId, order: int, run: Run, phase: str) -> None:
        if order == len(self.charged[who]):
            self.charged[who].append((run, phase))

    def event(self, who: RepetitionId, index: int, event: Event) -> None:
        if index == len(self.events[who]):
            self.events[who].append(event)

    def proposals(self, who: RepetitionId) -> list[str]:
        """The JSON values of the repetition's `Evaluate.once` calls so far."""
        return self._proposals[who]

    def propose(self, who: RepetitionId, value: str, spent: int) -> None:
        self._proposals[who].append(value)
        self.proposed_at[who].append(spent)

    def end(self, who: RepetitionId) -> LogPlace:
        """How much the ledger holds of a repetition."""
        return LogPlace(len(self.charged[who]), len(self.events[who]), len(self._proposals[who]))

    def history(self, who: RepetitionId) -> list[tuple[Run | EarlierRun, Result]]:
        """A repetition's runs in order, with their results."""
        runs = (run for run, _ in self.charged[who])
        return [(run, self.results[run] if isinstance(run, Run) else run.result) for run in runs]

    def answers(self, who: RepetitionId) -> list[dict[str, Value]]:
        """The last best that a repetition has named since its start, else those it started with."""
        assert self.manifest
        start = since_start(self.manifest.stages[who.tuner][who.repetition])[0].start
        for event in reversed(self.events[who][start.place.events if start else 0 :]):
            if event.kind == "best" and event.calibration:
                return [self.manifest.job.space.named(event.calibration)]
        return start.answers if start else []

    def withdraw(self, runs: Iterable[Run], why: str) -> None:
        """Take back results, so that they are made again. Every driver must then be restarted."""
        # Only a tuner that gives one answer would ask for its later runs again.
        keep_later = bool(self.manifest and not self.manifest.job.one_answer)
        self.replace_results(dict.fromkeys(runs, why), {}, keep_later)

    def replace_results(
        self, why: Mapping[Run, str], stand_ins: Mapping[Run, Run], keep_later: bool
    ) -> None:
        """Withdraw the runs of `why`. Each of `stand_ins` gets the result of a repeat of it.

        A tuner that had used one goes back to before it. With `keep_later` it starts afresh
        instead, and all its other runs stay charged, as its history.
        """
        why = {run: reason for run, reason in why.items() if run in self.results}
        for who, own in list(self.charged.items()):
            if orders := [i for i, (r, _) in enumerate(own) if isinstance(r, Run) and r in why]:
                self._go_back(who, orders, keep_later)
        self.withdrawn += [(run, self.results.pop(run), reason) for run, reason in why.items()]
        self.results.update({run: self.results.pop(again) for run, again in stand_ins.items()})

    def _go_back(self, who: RepetitionId, orders: Sequence[int], keep_later: bool) -> None:
        """Take a repetition back to before the first of the runs that were charged at `orders`.

        Its history is not replayed, so that loses only those runs, and their charge.
        """
        stages = self.manifest.repetitions.get(who, []) if self.manifest else []
        if stages and keep_later:
            stages = restarted(stages, self.end(who), self.answers(who))
        start = since_start(stages)[0].start if stages else None
        began = start.place if start else LogPlace()
        in_history, end = orders[0] < began.spent, max(orders[0], began.spent)

        def renumbered(spent: int) -> int:
            return spent - bisect_left(orders, spent)

        def kept(times: list[int], historic: int) -> list[int]:
            first = historic if in_history else bisect_right(times, end)
            return [renumbered(at) for at in times[:first]]

        self.charged[who] = [self.charged[who][i] for i in sorted({*range(end)} - {*orders})]
        times = kept([event.runs for event in self.events[who]], began.events)
        self.events[who] = [self.events[who][i]._replace(runs=at) for i, at in enumerate(times)]
        self.proposed_at[who] = kept(self.proposed_at[who], began.proposals)
        del self._proposals[who][len(self.proposed_at[who]) :]
        if self.manifest and in_history:
            self.manifest = self.manifest.restaged(who, [s.moved(renumbered) for s in stages])

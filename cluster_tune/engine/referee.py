"""Finds wrong answers: solved runs that contradict other runs of their instance, or its list.

Neither the first run nor the majority of a tuner's runs need be right, since a tuner is drawn to
whatever is fast. So a dispute goes to a jury: the default, and calibrations from all over the
space. Their runs are not charged. A ruling depends only on their results and on the order in which
runs are heard, so a replay rules alike.
"""

import math
from collections import defaultdict, deque
from collections.abc import Iterable
from dataclasses import replace
from functools import cached_property
from statistics import median

from cluster_tune.execution.conventions.paramils import VERDICTS
from cluster_tune.job import Job
from cluster_tune.runs import Result, Run
from cluster_tune.space import Calibration, Parameter, Random, Value, text
from cluster_tune.store.ledger import Ledger

_JURORS = 8  # besides the default
_PANEL = 3  # jurors who were right before. If they agree, the others are not asked.
# A juror has one vote. Further votes go to a stated default, which is the best tested, and to
# "SAT", which a solver has usually checked. A side that costs under half as much as another may
# have taken a short cut. It loses votes, and one more for each juror that found no answer.
_DEFAULT_VOTES, _SAT_VOTES, _SHORT_CUT_VOTES = 1, 2, 2.5
_NEGLIGIBLE = 1e-6  # a difference that counts as none, even beside 0
_VERDICT = ""  # in the place of a measurement's name
_WAY_OUT = (
    "If runs may rightly differ, as when the target makes its instance from the seed, "
    "add `agree = false` to [target] or to the scenario"
)

Claim = str | float
Question = tuple[str, str]  # an instance, and the name of what its runs must agree on


class Referee:
    """Hears runs in order, and marks the wrong ones in the log.

    `news` has each wrong result and its calibration, until its reader takes it.
    """

    def __init__(self, job: Job, log: Ledger) -> None:
        self._job, self._log = job, log
        self.news: deque[tuple[Calibration, Result]] = deque()
        self._convicted: set[Calibration] = set()
        self._waiting: deque[tuple[Question, Run, Claim]] = deque()
        self._undisputed: dict[Question, dict[Run, Claim]] = defaultdict(dict)
        self._rulings: dict[Question, tuple[Claim, str]] = {}  # what is true, and who says so
        self._proven: list[Calibration] = []  # the jurors who were right, the cheapest first

    def hear(self, run: Run) -> None:
        """Take a run that the log has. `settle` judges it."""
        for name, claim in self._claims(run).items():
            self._waiting.append(((run.instance, name), run, claim))

    def settle(self) -> list[Run]:
        """Judge what has been heard. Returns the runs that a jury must make before it can go on."""
        while self._waiting:
            question, run, claim = self._waiting[0]
            heard = self._undisputed[question]
            heard[run] = claim
            if listed := _listed(self._job, question):
                self._rulings[question] = listed, "the list of instances says"
            first = next(iter(heard.values()))
            doubtful = run.calibration in self._convicted or _differ(
                self._job, question, first, claim
            )
            if (
                doubtful
                and question not in self._rulings
                and (missing := self._try(question, run.seed))
            ):
                return missing
            if question in self._rulings:
                self._enforce(question)
            self._waiting.popleft()
        return []

    def _claims(self, run: Run) -> dict[str, Claim]:
        return _claims(self._job, as_given(self._job, run, self._log.results[run]))

    def _try(self, question: Question, seed: int) -> list[Run]:
        """Rule on a dispute, or return the jurors' runs that are still missing."""
        for jurors in (self._proven[:_PANEL], self._jury):
            runs = [Run(j, question[0], seed) for j in jurors if j not in self._convicted]
            if missing := [run for run in runs if run not in self._log.results]:
                return missing
            claims = ((run, self._claims(run).get(question[1])) for run in runs)
            votes = {run: claim for run, claim in claims if claim is not None}
            sides = self._sides(question, votes)
            if jurors is not self._jury and len(votes) > 1 and len(sides) == 1:
                break
        else:
            sides = self._sides(question, votes | self._undisputed[question])
        truth = self._likeliest(sides, votes, silent=len(runs) - len(votes))
        right = sorted((run for run in sides[truth] if run in votes), key=self._cost)
        self._proven = list(dict.fromkeys([*self._proven, *(run.calibration for run in right)]))
        self._undisputed[question] |= votes
        who = f"{len(right)} of {len(votes)} calibrations that were asked as a check say"
        self._rulings[question] = truth, who if right else "another run says"
        return []

    def _sides(self, question: Question, claims: dict[Run, Claim]) -> dict[Claim, list[Run]]:
        """The runs that agree with each other, under the claim of the first of them."""
        sides: dict[Claim, list[Run]] = {}
        for run, claim in claims.items():
            same = (other for other in sides if not _differ(self._job, question, claim, other))
            sides.setdefault(next(same, claim), []).append(run)
        return sides

    def _likeliest(
        self, sides: dict[Claim, list[Run]], votes: dict[Run, Claim], silent: int
    ) -> Claim:
        space = self._job.space
        costs = {claim: median(map(self._cost, side)) for claim, side in sides.items()}
        cheap = max(costs.values()) - abs(max(costs.values())) / 2

        def support(claim: Claim) -> float:
            has_default = any(run.calibration == space.default for run in sides[claim])
            return (
                sum(run in votes for run in sides[claim])
                + _DEFAULT_VOTES * (has_default and space.states_default)
                + _SAT_VOTES * (claim == "SAT")
                - (_SHORT_CUT_VOTES + silent) * (costs[claim] < cheap)
            )

        return max(sides, key=support)

    def _cost(self, run: Run) -> float:
        cost = as_given(self._job, run, self._log.results[run]).cost or 0
        return -cost if self._job.maximise else cost

    def _enforce(self, question: Question) -> None:
        truth, who = self._rulings[question]
        for run, claim in self._undisputed.pop(question).items():
            if _differ(self._job, question, claim, truth):
                result = self._log.results[run]
                raw = result.cost if result.raw_cost is None else result.raw_cost
                said = f"its {question[1] or 'verdict'} is {text(claim)}, but {who} {text(truth)}"
                wrong = replace(
                    result, status="wrong", cost=None, raw_cost=raw, stderr=f"{said}. {_WAY_OUT}"
                )
                self._log.overrule(run, wrong)
                self.news.append((run.calibration, wrong))
                self._convict(run.calibration)

    def _convict(self, calibration: Calibration) -> None:
        """What it said of other instances is heard again, since it may have misled there too."""
        if calibration not in self._convicted:
            self._convicted.add(calibration)
            for question, heard in self._undisputed.items():
                own = (run for run in heard if run.calibration == calibration)
                self._waiting.extend((question, run, heard[run]) for run in own)

    @cached_property
    def _jury(self) -> list[Calibration]:
        """The default, and calibrations that cover each parameter's values evenly."""
        space, rng = self._job.space, Random(self._job.seed, "jury")
        left: dict[Parameter, list[Value]] = defaultdict(list)

        def value(parameter: Parameter) -> Value:
            if not left[parameter]:
                drawn = [parameter.sample(rng) for _ in range(100 * _JURORS)]
                drawn.sort(key=None if parameter.numeric else repr)
                left[parameter] = [*rng.shuffled(drawn[50::100])]
            return left[parameter].pop()

        drawn = (space.sample(rng, value) for _ in range(_JURORS))
        return list(dict.fromkeys([space.default, *drawn]))


def as_given(job: Job, run: Run, result: Result) -> Result:
    """A result as the target gave it, before any referee overruled it."""
    if result.status != "wrong" or result.raw_cost is None:
        return result
    reference = job.instances[run.instance].reference
    cost, raw = job.target.gap(result.raw_cost, reference), result.raw_cost
    return replace(result, status="ok", cost=cost, raw_cost=reference and raw, stderr=None)


def reconsider(job: Job, log: Ledger) -> None:
    """Restore the overruled runs that no longer contradict anything, since `agree` has changed."""
    known = [run for run in log.results if run.instance in job.instances]
    overruled = [run for run in known if log.results[run].status == "wrong"]
    standing: dict[Question, set[Claim]] = defaultdict(set)
    for run in known if overruled else ():
        for name, claim in _claims(job, log.results[run]).items():
            standing[run.instance, name].add(claim)
    for run in overruled:
        given = as_given(job, run, log.results[run])
        claims = (((run.instance, name), claim) for name, claim in _claims(job, given).items())
        if not any(_contradicts(job, q, claim, standing[q]) for q, claim in claims):
            log.overrule(run, given)


def _contradicts(job: Job, question: Question, claim: Claim, others: Iterable[Claim]) -> bool:
    listed = _listed(job, question)
    return any(_differ(job, question, claim, other) for other in ([listed] if listed else others))


def _claims(job: Job, result: Result) -> dict[str, Claim]:
    agree = job.target.agree
    if agree is None or result.status != "ok" or not (agree or result.verdict):
        return {}
    claims = {_VERDICT: result.verdict} | {name: result.measurement(name) for name in agree}
    return {name: claim for name, claim in claims.items() if claim is not None}


def _listed(job: Job, question: Question) -> str | None:
    """The verdict that follows an instance in its list, as in ParamILS and SMAC."""
    words = job.instances[question[0]].extra if question[1] == _VERDICT else ()
    return VERDICTS.get(" ".join(words).upper())


def _differ(job: Job, question: Question, one: Claim, other: Claim) -> bool:
    if isinstance(one, str) or isinstance(other, str):
        return one != other
    tolerance = (job.target.agree or {})[question[1]]
    return not math.isclose(one, other, rel_tol=tolerance, abs_tol=_NEGLIGIBLE)

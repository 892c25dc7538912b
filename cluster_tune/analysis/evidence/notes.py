"""Sentences on an answer that the commands and the report share. They need only the summary."""

from collections.abc import Iterator, Sequence

from cluster_tune.analysis.calibrations import baseline
from cluster_tune.analysis.results import Results
from cluster_tune.job import Job
from cluster_tune.store.summary import Answer


def no_cost(job: Job, answer: Answer) -> str:
    """Why an answer has no training cost."""
    if answer.capped:
        return f"{answer.capped} of its {answer.runs + answer.capped} runs were cut short"
    if not answer.runs:
        return "it has not finished a full run in this budget"
    if answer.failures == answer.runs:
        return f"all its {answer.runs} runs failed"
    return f"it met only {answer.instances} of the {len(job.train)} training instances"


def saved(answers: Sequence[Answer]) -> str | None:
    """What partial runs saved, if there were any."""
    spent, used = sum(a.spent for a in answers), sum(a.charged for a in answers)
    if used == spent:
        return None
    price = f"{spent:,} runs cost as much as {used:,} full ones"
    return f"Partial runs saved {1 - used / spent:.0%}: {price}"


def wrong_results(results: Results) -> Iterator[str]:
    """Who gave wrong results, and a command that reproduces one."""
    wrong, space, best = results.summary.wrong, results.job.space, results.summary.best
    whose = {results.columns.identify(space.default): f"the {baseline(space)}"}
    whose = {best.calibration_id or "": "the answer"} | whose if best else whose
    named = {key: name for key, name in whose.items() if key in wrong}
    if wrong:
        among = f" ({' and '.join(named.values())} included)" * bool(named)
        count = f"{len(wrong)} calibration{'s' * (len(wrong) > 1)}{among}"
        yield f"{count} gave a wrong result, and cannot be recommended."
        for key in named or list(wrong)[:1]:
            yield from wrong[key].cause.splitlines()[:1]
            yield f"To reproduce it: {wrong[key].command}"

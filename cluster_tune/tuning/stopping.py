"""The job's `good_enough` and `patience`, which end a search before its budget does."""

import math
from collections import defaultdict, deque
from itertools import islice

from cluster_tune.engine import Driver
from cluster_tune.runs import Run
from cluster_tune.space import Calibration
from cluster_tune.tuning.answers import answer_on

# An answer is good enough only on so many runs, unless seeds change nothing, and on so many
# instances, unless the job has fewer.
_RUNS, _INSTANCES = 3, 10
_RECENT = 50  # full runs, of which the latest may stand in for those that the answer lacks


class Stopping:
    """For `Driver.until`. It goes by the charged runs alone, so the workers have no say in it."""

    def __init__(self, driver: Driver) -> None:
        self._driver, self._job = driver, driver.job
        self._sign = -1 if driver.job.maximise else 1
        self.reason: str | None = None
        self._start()

    def _start(self) -> None:
        self._account = self._driver.account
        self._seen = self._improved = 0  # its runs so far, and up to the last new record
        self._runs: dict[Calibration, list[Run]] = defaultdict(list)
        self._recent: deque[Run] = deque(maxlen=_RECENT)
        self._records: dict[str, float] = {}  # the best cost on each instance
        for past in self._driver.past.history.evidence:
            self._count(past.run)

    def _count(self, run: Run) -> None:
        self._runs[run.calibration].append(run)
        if run.fidelity is None:
            self._recent.appendleft(run)
        cost = self._driver.log.results[run].cost
        if cost is not None and self._sign * cost < self._records.get(run.instance, math.inf):
            self._records[run.instance], self._improved = self._sign * cost, self._seen

    def __call__(self) -> str | None:
        driver, job = self._driver, self._job
        if driver.account is not self._account:  # it was restarted, as results were withdrawn
            self._start()
        order = self._account.order
        for run in list(islice(reversed(order), len(order) - self._seen))[::-1]:
            self._seen += 1
            self._count(run)
        since, self.reason = self._account.used_after[self._seen], None
        since -= self._account.used_after[self._improved]
        if job.good_enough is not None and self._is_good_enough(job.good_enough):
            self.reason = "the answer is good enough"
        elif job.patience and self._records and since >= job.patience:
            self.reason = f"no improvement in {job.patience} runs"
        return self.reason

    def _is_good_enough(self, limit: float) -> bool:
        """A tuner that learns from all its runs seldom repeats its answer.

        Its latest runs then make up the number. No luck has chosen them, and their calibrations
        are thought worse than the answer, so they err on the side of searching on.
        """
        driver, job = self._driver, self._job
        if driver.best is None or (job.constraints and not driver.outputs.get("feasible")):
            return False
        runs = [run for run in self._runs[driver.best] if run.fidelity is None]
        pairs, instances = {run[1:3] for run in runs}, {run.instance for run in runs}
        fewest, least = 1 if job.target.deterministic else _RUNS, min(_INSTANCES, len(job.train))
        for run in self._recent if runs else ():
            lacking = len(instances) < least and run.instance not in instances
            if lacking or (len(pairs) < fewest and run[1:3] not in pairs):
                runs.append(run)
                pairs.add(run[1:3])
                instances.add(run.instance)
        found = answer_on(driver, runs)
        if found.cost is None or found.failures or found.runs < fewest or found.instances < least:
            return False
        return self._sign * found.cost <= self._sign * limit

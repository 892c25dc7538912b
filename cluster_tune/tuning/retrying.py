"""`--retry-failures`: makes the stored failures again, and takes back those that were not real."""

from collections import OrderedDict

from cluster_tune.runs import Run
from cluster_tune.store.store import Store
from cluster_tune.store.summary import Activity, Summary


class Retries:
    """A task for the engine. Each failure is made again under a `repeat` that nothing else uses."""

    eager = False

    def __init__(self, store: Store) -> None:
        self._store, instances = store, store.manifest.job.instances
        self.again = {
            run: run._replace(repeat=-1 - run.repeat)
            for run in store.failures()
            if run.instance in instances and store.results[run].status != "rejected"
        }
        self.missing: OrderedDict[Run, None] = OrderedDict()
        self.advance()

    @property
    def share(self) -> float:
        return 1 - len(self.missing) / max(1, len(self.again))

    def advance(self) -> None:
        results = self._store.results
        self.missing = OrderedDict.fromkeys(r for r in self.again.values() if r not in results)

    def annotate(self, summary: Summary) -> None:
        total = len(self.again)
        summary.activity = Activity("Repeating failures", total - len(self.missing), total)

    def settle(self) -> str:
        """Withdraw the failures that were not real, and the repeats of those that were. Say so."""
        results = self._store.results
        mended = {run: again for run, again in self.again.items() if not results[again].failed}
        why = dict.fromkeys(mended, "it worked when it was repeated")
        why |= {again: "it failed again" for run, again in self.again.items() if run not in mended}
        if why:
            self._store.replace_results(why, mended, keep_later=True)
        said = f"Of {len(self.again)} stored failures, {len(mended)} worked when repeated."
        return said + " They are withdrawn, and their budget is spent anew." * bool(mended)

"""Sets each calibration's runs beside the answer's, instance by instance, and finds the upsets.

An upset is an instance on which one of the two took many times longer than the other.
"""

import math

import numpy as np

from cluster_tune.tuners.model.effort.fit import Fit
from cluster_tune.tuners.model.encoding import Array

# An upset exceeds both this log of a ratio, and so many of the usual deviations between two runs.
LEAST_BAR, UPSET_DEVIATIONS = math.log(5), 2.8
FEWEST_GAPS = 10  # pairs of finished runs, up to which the usual deviation is taken to be 1
STRAGGLER = 1.3  # times the bar above an instance's fastest run
BEYOND_CAP = 1.0  # a capped run would probably have lasted e times longer
CRASH = 3.0  # is added to the log cost of a crash, so that it is worse than a time-out


class Meetings:
    """Its arrays have a row for each calibration in the process, and a column for each instance
    that has been seen. `old` is the answer's row."""

    def __init__(self, fit: Fit, old: int) -> None:
        self.old, self.columns = old, np.flatnonzero(fit.table.seen)
        self.others: Array = np.arange(len(fit.rows)) != old
        self._tabulate(fit)
        met, finished, logs = self.met, self.finished, self.logs
        self.both: Array = met & met[old]
        self.both_finished: Array = self.both & finished & finished[old]
        self.ratios: Array = logs - logs[old]
        slowness = fit.slowness[fit.rows]
        gaps = np.abs(self.ratios - (slowness - slowness[old])[:, None])
        gaps = gaps[self.both_finished & self.others[:, None]]
        deviation = 1.5 * np.median(gaps) if len(gaps) > FEWEST_GAPS else 1.0
        self.bar = bar = max(LEAST_BAR, UPSET_DEVIATIONS * float(deviation))
        self.likely: Array = logs[old] + BEYOND_CAP * ~finished[old]  # the answer's log costs
        bars = np.where(finished, bar, max(bar - BEYOND_CAP, LEAST_BAR))
        # The upsets that the row's calibration lost, and those that it won.
        self.losses: Array = self.both & finished[old] & (self.ratios > bars)
        self.wins: Array = self.both & finished & (logs - self.likely < -bar)
        fastest = np.log(fit.table.fastest[self.columns])
        self.straggled: Array = met[old] & (self.likely > fastest + STRAGGLER * bar)

    def _tabulate(self, fit: Fit) -> None:
        """Whether there was a run, whether one finished, and their mean log cost and cost."""
        table, shape = fit.table, (len(fit.rows), len(self.columns))
        row = np.full(len(fit.runs), -1)
        row[fit.rows] = np.arange(shape[0])
        kept = table.seen[table.instance] & (row[table.owner] >= 0)
        cells = (row[table.owner] * shape[1] + (np.cumsum(table.seen) - 1)[table.instance])[kept]

        def summed(values: Array) -> Array:
            return np.bincount(cells, values[kept], shape[0] * shape[1]).reshape(shape)

        # An unfinished run counts as if the chance of lasting k times longer were 1/√k.
        share = np.minimum(table.cost / table.cutoff, 1)
        unfinished = table.cutoff * (np.sqrt(share) - share) + table.penalty * np.sqrt(share)
        counts = summed(np.ones(len(share)))
        self.met: Array = counts > 0
        self.finished: Array = summed(table.finished) > 0
        logs, highest = table.log_cost + CRASH * table.crashed, np.full(counts.size, -np.inf)
        np.maximum.at(highest, cells, logs[kept])
        # Of several runs that were all stopped, the one that went furthest says the most.
        stopped = self.met & ~self.finished
        self.logs: Array = np.where(stopped, highest.reshape(shape), summed(logs) / counts.clip(1))
        costs = summed(np.where(table.finished, table.cost, unfinished))
        self.costs: Array = costs / counts.clip(1)

"""Measures what one answer costs: the time for which slots wait for a batch's slowest runs."""

from cluster_tune.job import DEFAULT_TUNER, Job

_WAVES, _SECONDS = 3, 10.0  # it judges after so many results for each slot, and so many seconds
_WORTH_SAYING = 1.5  # the least speed-up that is worth the advice


class Idleness:
    """Gives one piece of advice, if `reproducible = false` would make the tuning much faster."""

    def __init__(self, job: Job, now: float) -> None:
        # The other tuners ask for the same runs either way.
        self.watching = job.one_answer and any(e.tuner == DEFAULT_TUNER for e in job.entries)
        self._began = self._clock = now
        self._idle = self._total = 0.0  # slot-seconds

    def advice(self, now: float, slots: int, idle: int, results: int) -> str | None:
        """Count the time since the last call, for which `idle` of the slots had no run."""
        self._idle += idle * (now - self._clock)
        self._total += slots * (now - self._clock)
        self._clock = now
        if results < _WAVES * slots or now < self._began + _SECONDS or self._idle >= self._total:
            return None
        gain = self._total / (self._total - self._idle)
        if gain < _WORTH_SAYING:
            return None
        self.watching = False
        return (
            f"Note: the slots have been idle for {self._idle / self._total:.0%} of the time, "
            "waiting for slow runs. With `reproducible = false` in the job, the tuning could be "
            f"up to {gain:.1f} times as fast, but its answer would depend on the runs' timing."
        )

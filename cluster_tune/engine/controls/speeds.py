"""Puts the running times of unequal nodes on one scale.

The scale is that of the node which gave the tuning's first success. Any other node, and every node
after a resume, repeats a few stored runs. If it is clearly slower or faster, its times are divided
by the ratio, and the caps that it is sent are multiplied by it.

A target may also print its own time as a plain cost. So a cost that goes with the runs' wall time
is treated alike. If it is really a counter, every node repeats it exactly, and nothing is scaled.
"""

import math
import statistics
from collections.abc import Callable
from dataclasses import dataclass, field, replace

from cluster_tune.engine.controls.baseline import Anchor, cost_per_second
from cluster_tune.engine.controls.gate import Arrival, Check, Errand, Errands, Until
from cluster_tune.engine.controls.session import TimeShare, WorkerSession
from cluster_tune.job.goals import measurement_names
from cluster_tune.runs import Result, Run

_PURPOSE = "a node's speed"
_ALIKE = 0.05  # a log ratio below this is no difference
_LEAST_NOISE = 0.03  # two or three log ratios may agree more closely by chance
_FEWEST, _ENOUGH, _MOST = 2, 8, 30  # controls on a node; those beyond enough wait for the allowance
_FIRST_LOOK = 10  # successes, before it is asked whether the cost is a time
_ANCHORS = 300  # only the first results are repeated, so that errors of scale do not add up


@dataclass
class _Yardstick:
    """A run that every node repeats, and its time on the tuning's scale, once that is known."""

    anchor: Anchor
    seconds: float = 0.0


@dataclass
class _Speed:
    """What is known of one node."""

    ratios: list[float] = field(default_factory=list)  # logs of its time over a yardstick's
    tried: int = 0  # yardsticks
    slowness: float = 1.0
    held: list[Arrival] | None = field(default_factory=list)  # until it is first measured
    since: int = 0  # the `Gate.tick` at which `slowness` was set

    @property
    def differs(self) -> bool:
        n = len(self.ratios)
        if n < _FEWEST:
            return False
        error = max(statistics.stdev(self.ratios), _LEAST_NOISE) / math.sqrt(n)
        # About the 99.5% quantile of Student's t, from three controls on.
        student: float = 3 + 12 / (n - 1) ** 1.5
        return abs(statistics.fmean(self.ratios)) > _ALIKE + student * error

    @property
    def decided(self) -> bool:
        n = len(self.ratios)
        alike = n >= _FEWEST and abs(statistics.fmean(self.ratios)) < 2 * _ALIKE
        return alike or self.differs or n >= _ENOUGH


class Speeds:
    """Measures the nodes, and scales their results. Timed tests keep the seconds as measured."""

    def __init__(
        self, session: WorkerSession, allowance: TimeShare, release: Callable[[Arrival], None]
    ) -> None:
        self._session, self._gate, self._baseline = session, session.gate, session.baseline
        self._allowance, self._release = allowance, release
        self._timed, self._cutoff = session.job.target.timed, session.job.target.cutoff or math.inf
        self._nodes: dict[str, _Speed] = {}
        self._scale: str | None = None  # the node whose times stay as they are
        self._yardsticks: list[_Yardstick] = []
        job = session.job
        self._active = self._timed or "time" in measurement_names(job.objectives, job.constraints)
        self._printed: float | None = None  # the usual cost of a second, if it is an unnamed time
        self._next_look = _FIRST_LOOK
        self.held: set[Run] = set()

    def adapt(self, run: Run, node: str) -> Run:
        """A run with its cap in a node's own seconds."""
        speed = self._nodes.get(node)
        if not (self._timed and speed and run.cap) or speed.slowness == 1:
            return run
        cap = run.cap * speed.slowness
        return run._replace(cap=cap if cap < self._cutoff else None)

    def admit(self, arrival: Arrival) -> None:
        node = arrival.node
        if not self._baseline.anchors and arrival.result.status == "ok" and arrival.run.repeat <= 0:
            self._scale = node
        if not self._active and self._next_look <= len(self._baseline.anchors):
            self._look_at_the_cost()
        wanted = self._active and arrival.run.repeat <= 0 and node != self._scale
        if not (wanted and self._baseline.anchors):
            self._release(arrival)
            return
        if node not in self._nodes:
            self._nodes[node] = _Speed()
            self._gate.start(self._measure_first(node))
        speed = self._nodes[node]
        if speed.held is None:
            self._scaled(arrival, speed)
        else:
            speed.held.append(arrival)
            self.held.add(arrival.run)

    def _look_at_the_cost(self) -> None:
        job, anchors = self._session.job, self._baseline.anchors
        self._next_look = 3 * len(anchors)
        if not (job.target.deterministic or job.maximise or job.train[0].reference):
            self._printed = cost_per_second(anchor.result for anchor in anchors)
            self._active = self._printed is not None

    def due(self) -> Check[None] | None:
        """A further control on the node that has had the fewest, if any needs one."""
        known = {
            node: speed.tried
            for node in self._gate.open_nodes
            if (speed := self._nodes.get(node)) and speed.held is None
        }
        node = min(known, key=known.__getitem__, default=None)
        return self._refine(node) if node and known[node] < _MOST else None

    def _time(self, result: Result) -> float:
        return (result.cost or 0) if self._timed or self._printed else result.target_seconds

    def _add_yardstick(self) -> None:
        """Choose a run of usual length. The quickest would be a lucky one, and bias the ratio."""
        anchors = self._baseline.anchors[:_ANCHORS]
        anchors = [a for a in anchors if a.run.repeat <= 0 and self._time(a.result) > 0]
        if not anchors:
            return
        usual = statistics.median_low(self._time(anchor.result) for anchor in anchors)
        most = self._cutoff * (self._printed or 1) / 4  # it must not time out on a slow node
        low, high = usual / 4, max(usual, min(2 * usual, most))
        anchors = [anchor for anchor in anchors if low <= self._time(anchor.result) <= high]
        used = {yardstick.anchor.run for yardstick in self._yardsticks}
        anchor = self._baseline.rng.choice([a for a in anchors if a.run not in used] or anchors)
        self._yardsticks.append(_Yardstick(anchor))
        self._gate.start(self._time_afresh(self._yardsticks[-1]))

    def _time_afresh(self, yardstick: _Yardstick) -> Check[None]:
        """The first results are those that happened to be quick, so they are timed again."""
        result = None
        if self._scale in self._gate.open_nodes:
            errand = yardstick.anchor.errand(self._scale)
            result = yield from self._allowance.make_one(errand, _PURPOSE)
        afresh = self._time(result) if result and not result.failed else 0
        yardstick.seconds = afresh or self._time(yardstick.anchor.result)

    def _measure(self, node: str, controls: int) -> Check[None]:
        speed = self._nodes[node]
        for _ in range(len(self._yardsticks), speed.tried + controls):
            self._add_yardstick()
        yardsticks = self._yardsticks[speed.tried : speed.tried + controls]
        speed.tried += controls
        errands = [yardstick.anchor.errand(node) for yardstick in yardsticks]
        results = yield from self._allowance.make(errands, _PURPOSE)
        yield Until(math.inf, lambda: all(yardstick.seconds for yardstick in yardsticks))
        for yardstick, result in zip(yardsticks, results, strict=True):
            if result and not result.failed and self._time(result) > 0:
                speed.ratios.append(math.log(self._time(result) / yardstick.seconds))

    def _measure_first(self, node: str) -> Check[None]:
        speed = self._nodes[node]
        for controls in (_FEWEST, 2, 4, 4):
            if not speed.decided and node in self._gate.nodes:
                yield from self._measure(node, controls)
        self._settle(node, speed)
        if speed.slowness != 1:  # results that were kept before the cost was seen to be a time
            early = [
                a.run for a in self._session.kept if a.node == node and a.result.status == "ok"
            ]
            self._session.withdraw(early, f"{node} is not as fast as the first node")
        held, speed.held = speed.held or [], None
        for arrival in held:
            self.held.discard(arrival.run)
            self._scaled(arrival, speed)

    def _refine(self, node: str) -> Check[None]:
        yield from self._measure(node, 1)
        self._settle(node, self._nodes[node])

    def _settle(self, node: str, speed: _Speed) -> None:
        slowness = math.exp(statistics.fmean(speed.ratios)) if speed.differs else 1.0
        if abs(math.log(slowness / speed.slowness)) > _ALIKE / 2:
            speed.slowness, speed.since = slowness, self._gate.tick
            sentence = (
                f"Runs on {node} take {slowness:.2f} times as long as where the tuning began, "
                "so its training times are divided by that."
            )
            cut_short = self._timed and self._cutoff < math.inf and slowness > 1
            if cut_short and not self._quickest(slowness):
                sentence += " The cutoff is not extended, so more runs may time out."
            topic = f"speed of {node}"
            if topic not in self._session.notices:
                self._session.say(sentence)
            self._session.notices[topic] = sentence

    def _scaled(self, arrival: Arrival, speed: _Speed) -> None:
        """Release a result as the first node would have given it, unless that cannot be told."""
        run, result, slowness = arrival.run, arrival.result, speed.slowness
        if slowness > 1 + _ALIKE and self._timed:
            if result.status == "capped" and arrival.sent <= speed.since:
                return  # its cap was too low for this node, so it is sent again
            if result.status == "timeout" and (quicker := self._quickest(slowness)):
                self.held.add(run)
                self._gate.start(self._retry(arrival, quicker))
                return
        self._release(arrival._replace(result=self._divided(run, result, slowness)))

    def _divided(self, run: Run, result: Result, slowness: float) -> Result:
        if slowness == 1:
            return result
        if self._printed:
            cost, most = result.cost, 3 * self._printed * result.wall_seconds
            is_time = cost is not None and cost <= most  # and not a penalty
            return (
                replace(result, cost=cost / slowness, raw_cost=cost) if cost and is_time else result
            )
        result = replace(result, target_seconds=result.target_seconds / slowness)
        if not self._timed or result.raw_cost is not None:
            return result
        if result.status == "timeout" and run.cap and run.cap <= self._cutoff / slowness:
            return replace(result, status="capped", stderr=None)
        if result.cost is None:
            return result
        cost = result.cost / slowness
        if run.cap and cost >= run.cap:
            return replace(result, cost=None, status="capped")
        if cost >= self._cutoff:
            why = f"it would have taken {cost:.3g} s where the tuning began"
            return replace(result, cost=None, status="timeout", stderr=why)
        return replace(result, cost=cost, raw_cost=result.cost)

    def _quickest(self, than: float) -> str | None:
        """An open node that is clearly quicker."""
        known = {n: s.slowness for n, s in self._nodes.items() if s.held is None}
        known |= {self._scale: 1.0} if self._scale else {}
        nodes = [n for n in self._gate.open_nodes if known.get(n, math.inf) < than / (1 + _ALIKE)]
        return min(nodes, key=lambda n: (max(1, known[n]), -self._gate.free(n)), default=None)

    def _retry(self, arrival: Arrival, node: str) -> Check[None]:
        """A run that met the cutoff on a slow node gets its full time on a quicker one."""
        run = arrival.run
        (result,) = yield Errands([Errand(run, node)], _PURPOSE)
        self.held.discard(run)
        if result and (not result.failed or result.status == "timeout"):
            slowness = self._nodes[node].slowness if node in self._nodes else 1.0
            self._release(arrival._replace(result=self._divided(run, result, slowness), node=node))

"""Tests whether a node works, and sends one that does not away until it works again.

If every node is away there is an outage, and the tuning pauses should it last.
"""

from collections.abc import Callable, Sequence
from itertools import chain, count, cycle, islice

from cluster_tune.engine.guard import repeats
from cluster_tune.engine.guard.gate import Arrival, Check, Flight, Node, Until
from cluster_tune.engine.guard.repeats import FAR, FEW, Anchor, Trial, broke, distance, given_cost
from cluster_tune.engine.guard.session import BRIEF, SHARE, Session
from cluster_tune.errors import Broken
from cluster_tune.runs import Result, Run

_PATIENCE, _MOST_PATIENCE = 120.0, 1800.0  # seconds of outage before a pause: short and long work


def _shows(trial: Trial, symptom: Result) -> bool:
    """Whether a control broke, or went the way of a suspect result: very slow, or with its cost."""
    old, new = trial.original.wall_seconds, trial.repeat.wall_seconds
    if broke(trial.repeat):
        return trial.verdict == "odd"
    if given_cost(symptom) is None:
        return repeats.stopped(symptom) and new > max(FEW * BRIEF, 2 * FAR * old)
    like_it = FAR * distance(trial.repeat, symptom) < distance(trial.repeat, trial.original)
    return like_it or (trial.verdict != "same" and 2 * FAR * new < old)


class Outages:
    """Keeps the nodes that are away."""

    def __init__(self, session: Session) -> None:
        self._session, self._gate, self._record = session, session.gate, session.record
        self._began: float | None = None  # an outage that the user was told of

    def works(self, node: Node, symptom: Result, anchors: Sequence[Anchor] = ()) -> Check[bool]:
        """Make a control, if possible of one of `anchors`. If it fails, the node goes away."""
        if (yield from self._failure(node, symptom, anchors, "a failure")):
            self.send_away(node, symptom, anchors)
        return node.is_open

    def screen(self, node: Node, trials: Sequence[Trial]) -> Check[list[Trial]]:
        """The trials whose repeats worked. Any other is a cause to test the node."""
        if bad := [t for t in trials if broke(t.repeat) or self._record.is_strange(t.repeat)]:
            yield from self.works(node, bad[0].repeat)
        return [trial for trial in trials if trial.costs and node.is_open]

    def _failure(
        self, node: Node, symptom: Result, anchors: Sequence[Anchor], purpose: str
    ) -> Check[Trial | None]:
        """Make a control, and give it if it fails. A run with the cost in doubt could not tell."""
        record, doubted = self._record, given_cost(symptom)
        fit = [a for a in anchors or record.anchors[:1000] if given_cost(a.result) != doubted]
        anchor = record.quick(fit) if fit else record.stopped
        trials = yield from self._session.test([(anchor, node)] if anchor else [], purpose, 1)
        return next((trial for trial in trials if _shows(trial, symptom)), None)

    def send_away(self, node: Node, symptom: Result, anchors: Sequence[Anchor] = ()) -> None:
        if node.state != "away":
            node.state, node.symptom = "away", symptom
            self._gate.start(self._wait_for(node, symptom, anchors))

    def _wait_for(self, node: Node, symptom: Result, anchors: Sequence[Anchor]) -> Check[None]:
        """Make controls, ever less often, until one works or the node's worker has gone."""
        session, gate, left = self._session, self._gate, self._gate.now
        chance = 2 * FEW + min(session.blips, FAR)  # failures in a row that may be the target's own
        for made in count(1):
            if not (failure := (yield from self._failure(node, symptom, anchors, "an outage"))):
                break
            deadline = gate.now + max(2 * SHARE * BRIEF, (gate.now - left) / FEW)
            if made >= (2 if repeats.stopped(failure.repeat) else chance):
                self._persists(node, failure, gate.now - left)
                yield Until(lambda: not gate.open_nodes, deadline)
            yield Until(deadline=min(deadline, gate.now + 2 * BRIEF))
        session.blips += made == 1
        node.scale = None if node.alien else node.scale
        node.state, node.back, node.alien = "healthy", gate.ticket, False
        if not node.slots:
            return
        if session.notices.pop(node.name, None):
            session.say(f"{node.name} works again.")
        if self._began is not None:
            del session.notices["outage"]
            lasted, self._began = gate.now - self._began, None
            session.say(f"The outage is over after {lasted:.0f} s. Its runs are being repeated.")

    def _persists(self, node: Node, failure: Trial, seconds: float) -> None:
        """Tell the user of trouble that is no chance, and give up the node or pause if it lasts."""
        session, gate, how = self._session, self._gate, repeats.in_words(failure.repeat)
        if gate.open_nodes:
            if self._began is None and not node.alien:
                session.notice(
                    node.name,
                    f"{node.name} is dropped until it works again: a run that works elsewhere "
                    f"fails there ({how}). Its failed runs are repeated on other nodes.",
                )
            if session.job.cluster.queue and seconds > _PATIENCE / FAR:  # another can be had
                gate.workers.drop(node.name, how)
            return
        if self._began is None:
            self._began = gate.now - min(seconds, _PATIENCE / FAR)
            session.notice(
                "outage",
                f"Outage: a run that worked before now fails ({how}). "
                "Waiting for it to work again; no run that fails meanwhile is kept.",
            )
        lasted = gate.now - self._began
        worked = session.counting or any(each.worked >= 0 for each in gate.nodes.values())
        if lasted > _PATIENCE / FAR and not worked:
            raise self._broken("Runs that worked before now fail", failure.run, failure.repeat)
        patience = min(_MOST_PATIENCE, max(_PATIENCE, (gate.now - session.began) / (2 * FAR)))
        if any(not flight.purpose for flight in gate.flights.values()):  # they may yet succeed
            patience += 2 * self._record.longest
        if lasted > patience:
            session.paused = f"an outage has lasted {lasted:.0f} s ({how})"
            session.notices["outage"] = (
                "No run that failed in this outage was kept. It is over when this works again: "
                + session.command(failure.run)
            )

    def try_the_set_up(self, admit: Callable[[Arrival], None]) -> Check[None]:
        """If the first results are crashes, look for a run that is none, or else raise Broken."""
        session, gate, record, job = self._session, self._gate, self._record, self._session.job

        def stuck() -> bool:
            held = session.held.keys()
            return len(held) >= FEW * FAR or bool(held and held >= {*gate.needed})

        yield Until(lambda: record.answered or stuck())
        # Quick crashes must not outrun a slow success.
        early = {ticket for ticket, flight in gate.flights.items() if not gate.is_guess(flight)}
        spaces = islice(cycle([entry.space or job.space for entry in job.entries]), 10)
        tried = chain(
            [job.space.default, *job.starts], (each.sample(record.rng) for each in spaces)
        )
        crashes: list[Arrival] = []
        for seed, (calibration, instance) in enumerate(zip(tried, cycle(job.train)), 1):
            yield Until(lambda: record.answered or gate.open_nodes)
            if record.answered:
                return
            errands = [
                Flight([Run(calibration, instance.name, seed)], n, "the set-up")
                for n in gate.open_nodes
            ]
            for arrival in filter(None, (yield from gate.make(errands))):
                (crashes.append if repeats.crashed(arrival.result) else admit)(arrival)
        yield Until(lambda: record.answered or early.isdisjoint(gate.flights))
        if not record.answered:
            run, result, *_ = next(chain(crashes, session.held.values()))
            raise self._broken("The default and ten random calibrations all crashed", run, result)

    def _broken(self, evidence: str, run: Run, result: Result) -> Broken:
        return Broken(
            f"{evidence}, so the set-up looks broken. None of these failures was kept.\n"
            f"Command: {self._session.command(run)}\nResult:  {result.stderr or result.status}"
        )

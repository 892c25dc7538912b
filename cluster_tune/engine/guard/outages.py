"""Tests whether a node works, and sends one that does not away until it works again.

If every node is away there is an outage, and the tuning pauses should it last.
"""

from collections.abc import Callable, Sequence
from itertools import chain, count, cycle, islice

from cluster_tune.engine.guard import repeats
from cluster_tune.engine.guard.gate import Arrival, Check, Flight, Node, Until
from cluster_tune.engine.guard.record import Record
from cluster_tune.engine.guard.repeats import BROKE, CRASHED, FAR, FEW, STOPPED, Trial, distance
from cluster_tune.engine.guard.session import BRIEF, SHARE, Session
from cluster_tune.errors import Broken
from cluster_tune.runs import Result, Run

_PATIENCE, _MOST_PATIENCE = 120.0, 1800.0  # seconds of outage before a pause: short and long work


def _shows(record: Record, trial: Trial, symptom: Result) -> bool:
    """Whether a control broke, or went the way of a suspect result: very slow, or with its cost."""
    old, new = trial.original.wall_seconds, trial.repeat.wall_seconds
    if trial.repeat.status in BROKE:
        return trial.verdict == "odd"
    if symptom.status not in repeats.WORKED:
        return symptom.status in STOPPED and new > max(FEW * BRIEF, 2 * FAR * old)
    # Where a clock stops the runs, a slower machine moves all costs, and good ones lie close.
    plausible = record.is_sound(trial) or (trial.is_variant and distance(trial.repeat, symptom))
    if plausible and 2 * new > old and record.may_be_time_limited([trial]):
        return False
    like_it = FAR * distance(trial.repeat, symptom) < distance(trial.repeat, trial.original)
    return like_it or (trial.verdict != "same" and 2 * FAR * new < old)


def fails(
    session: Session, node: Node, symptom: Result, anchors: Sequence[Arrival] = ()
) -> Check[Trial | None]:
    """Make a control, if possible of one of `anchors`. Give it if it fails, and send the node away.

    A run that had the same cost as the symptom could not tell.
    """
    record, purpose = session.record, "a failure" if node.is_open else "an outage"
    fit = [each for each in anchors or record.anchors[:1000] if distance(each.result, symptom)]
    trials = yield from session.test([(record.quick(fit), node)] if fit else [], purpose, 1)
    if trials and _shows(record, trials[0], symptom):
        send_away(session, node, symptom, anchors)
        return trials[0]
    return None


def send_away(session: Session, node: Node, symptom: Result, anchors: Sequence[Arrival]) -> None:
    """Make controls there, ever less often, until one works or the node's worker has gone."""
    gate = session.gate
    chance = 2 * FEW + min(session.blips, FAR)  # failures in a row that may be the target's own

    def wait() -> Check[None]:
        for made in count(1):
            if not (failure := (yield from fails(session, node, symptom, anchors))):
                break
            deadline = gate.now + max(2 * SHARE * BRIEF, (gate.now - node.left) / FEW)
            if made >= (2 if failure.repeat.status in STOPPED else chance):
                _persists(session, node, failure)
                yield Until(lambda: not gate.open_nodes, deadline)
            yield Until(deadline=min(deadline, gate.now + 2 * BRIEF))
        session.blips += made == 1
        node.state, node.back, node.alien = "healthy", gate.ticket, False
        if node.slots:
            session.retract(node.name, f"{node.name} works again.")
            session.retract("outage", f"The outage is over after {gate.now - node.left:.0f} s.")

    if node.state != "away":
        node.state, node.symptom, node.left = "away", symptom, gate.now
        gate.start(wait())


def _persists(session: Session, node: Node, failure: Trial) -> None:
    """Tell the user of trouble that is no chance, and give up the node or pause if it lasts."""
    gate, how = session.gate, repeats.in_words(failure.repeat)
    if gate.open_nodes:
        if "outage" not in session.notices and not node.alien:
            why = f"a run that works elsewhere fails there ({how})"
            session.notice(node.name, f"{node.name} is dropped until it works again: {why}.")
        if session.job.cluster.queue and gate.now - node.left > _PATIENCE / FAR:
            gate.workers.drop(node.name, how)  # another can be had
        return
    session.notice(
        "outage",
        f"Outage: a run that worked before now fails ({how}). No run that fails meanwhile is kept. "
        f"It is over when this works again: {session.command(failure.run)}",
    )
    patience = min(_MOST_PATIENCE, max(_PATIENCE, session.age / (2 * FAR)))
    if any(not flight.purpose for flight in gate.flights.values()):  # they may yet succeed
        patience += 2 * session.record.longest
    if (lasted := gate.now - max(each.left for each in gate.nodes.values())) > patience:
        session.paused = f"an outage has lasted {lasted:.0f} s ({how})"


def try_the_set_up(session: Session, admit: Callable[[Arrival], None]) -> Check[None]:
    """If the first results are crashes, look for a run that is none, or else raise Broken."""
    gate, record, job, held = session.gate, session.record, session.job, session.held
    yield Until(lambda: record.answered or (held and len(held) >= min(FEW * FAR, len(gate.needed))))
    # Quick crashes must not outrun a slow success.
    early = {ticket for ticket, flight in gate.flights.items() if not gate.is_guess(flight)}
    spaces = islice(cycle([entry.space or job.space for entry in job.entries]), 10)
    tried = chain([job.space.default, *job.starts], (each.sample(record.rng) for each in spaces))
    crashes: list[Arrival] = []
    for seed, (calibration, instance) in enumerate(zip(tried, cycle(job.train)), 1):
        yield Until(lambda: record.answered or gate.open_nodes)
        if record.answered:
            return
        runs = [Run(calibration, instance.name, seed)]
        made = yield from gate.make([Flight(runs, node, "the set-up") for node in gate.open_nodes])
        for arrival in made:
            (crashes.append if arrival.result.status in CRASHED else admit)(arrival)
    yield Until(lambda: record.answered or early.isdisjoint(gate.flights))
    if not record.answered:
        run, result, *_ = next(chain(crashes, held.values()))
        raise Broken(
            "The default and ten random calibrations all crashed, so the set-up looks broken. "
            f"None of these failures was kept.\nCommand: {session.command(run)}\n"
            f"Result:  {result.stderr or result.status}"
        )

"""Things that the user should hear of early: a cost that never changes, and a run that hangs."""

from cluster_tune.engine.guard.repeats import FAR, FEW, SEVERAL, distance
from cluster_tune.engine.guard.session import BRIEF, Session
from cluster_tune.runs import Result


def tell_constant_cost(session: Session, closing: bool) -> None:
    """Say so if no calibration has made a difference to the cost, and take that back later."""
    anchors, costs = session.record.anchors, session.record.by_cost
    dear = len(anchors) > FAR**3 and "cost" not in session.notices  # the look takes time
    priced = session.job.target.failure_formula and session.record.failed
    if dear or priced:  # the costs of failed runs may then tell calibrations apart
        return
    first: dict[object, Result] = {}  # of the runs with the same instance, seed and fidelity
    gaps = (distance(r, first.setdefault((*run[1:3], run.fidelity), r)) for run, r, *_ in anchors)
    comparisons = 0 if any(gaps) else len(anchors) - len(first)
    tied = len({anchor.run.calibration for anchor in anchors}) if len(costs) == 1 else 0
    if comparisons >= 2 * FAR or tied > (1 if closing else SEVERAL + FEW):
        how = f": every run has given {min(costs):.10g}" if tied else " with the calibration"
        advice = "that the right number is read, and that the parameters reach the target"
        session.notice(
            "cost", f"The cost never changes{how}. Check with `cluster-tune try` {advice}."
        )
    else:
        session.retract("cost", "The cost has now changed after all.")


def tell_slow_run(session: Session) -> None:
    """Name a needed run, or a control, that has taken far longer than every finished one."""
    gate, record, cutoff = session.gate, session.record, session.job.target.cutoff
    factor = FAR if len(record.results) > FEW else FEW * FAR
    long = max(FAR * BRIEF / 2, factor * record.longest)
    named, session.slow_run = session.slow_run, None
    flight = next((f for f in gate.flights.values() if not gate.is_guess(f)), None)
    worth_telling = record.results and (not cutoff or cutoff >= 2 * long)
    if not (flight and worth_telling):
        return
    began = max(flight.since, min(flight.node.loaded, flight.node.joined + FEW * FAR * BRIEF))
    if gate.now >= began + long:
        run, age = flight.runs[0], gate.now - flight.since
        end = f"The cutoff is {cutoff:g} s" if cutoff else "No `cutoff` will stop it"
        session.slow_run = (
            f"A run on instance {run.instance} with seed {run.seed} has taken {age:.0f} s so far "
            f"on {flight.node.name}, and the longest other took {record.longest:.3g} s. {end}."
        )
        if not named:
            session.say(f"{session.slow_run} Its command: {session.command(run)}")

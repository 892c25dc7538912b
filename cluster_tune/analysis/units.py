"""What to call a job's cost and measurements, and their units."""

from cluster_tune.job import Job

_MEASUREMENTS = {"time": "s", "cpu_time": "s", "wall_time": "s", "memory": "MB"}
_EFFORTS = {
    "cpu-time": "CPU time",
    "wall-time": "wall time",
    "runtime": "running time",
    "runlength": "run length",
}


def is_effort(job: Job) -> bool:
    """Whether the cost is what it took to solve an instance, as a time or a counter."""
    target = job.target
    effort = target.timed or target.capping or target.program.cost == "runlength"
    return effort and not target.maximise and job.train[0].reference is None


def unit(job: Job, name: str = "cost") -> str | None:
    """None where only the target knows."""
    if name != "cost":
        return _MEASUREMENTS.get(name)
    if job.train[0].reference is not None:
        return "%"
    return "s" if job.target.timed else "steps" if job.target.program.cost == "runlength" else None


def noun(job: Job, name: str = "cost", penalised: bool = True) -> str:
    """Such as "PAR10 CPU time". Without `penalised`, it is that of the runs that succeeded."""
    target = job.target
    if name != "cost":
        return name
    if job.train[0].reference is not None:
        return "gap to the reference"
    effort = _EFFORTS.get(target.program.cost, "cost")
    if penalised and target.failure_cost and target.most_effort:
        return f"PAR{target.failure_cost / target.most_effort:g} {effort}"
    return effort


def penalty(job: Job) -> str:
    """How a mean counts failed runs, such as "PAR10". Empty if the job gives them no cost."""
    target, first = job.target, noun(job).split()[0]
    if target.failure_cost is None and target.failure_formula is None:
        return ""
    return first if first.startswith("PAR") else "failures at their set cost"


def heading(job: Job, what: str = "", name: str = "cost", penalised: bool = True) -> str:
    """For an axis or a column, such as "Mean test PAR10 CPU time (s)" from "Mean test"."""
    words, known = f"{what} {noun(job, name, penalised)}".strip(), unit(job, name)
    return f"{words} ({known})" if known else words


def amount(job: Job, name: str, x: float | None) -> str:
    """Such as "12.5 s"."""
    if x is None:
        return "none"
    digits = f"{x:.0f}" if 1e4 <= abs(x) < 1e12 else f"{x:.4g}"
    return f"{digits} {unit(job, name) or ''}".strip()

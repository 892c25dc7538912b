"""What `test` and `ablate` take from results folders: a job to run again, and answers."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from cluster_tune.analysis import load
from cluster_tune.analysis.results import Location, results_in
from cluster_tune.errors import InputError, SpaceError
from cluster_tune.execution.r.rules import with_r
from cluster_tune.execution.target import Workload
from cluster_tune.formats import read_job
from cluster_tune.identity.target import CALLABLE
from cluster_tune.job import Cluster, Command, Function, Job
from cluster_tune.space import Calibration
from cluster_tune.store.manifest import Manifest
from cluster_tune.variables import expand_variables


def stored_job(given: Location, function: Callable[..., Any] | None) -> Job:
    """A folder's own job, made ready for more runs on this machine."""
    manifest = Manifest.read(folder := Path(given).expanduser())
    function = function or getattr(given, "function", None)  # the `Results` of `tune` know it
    job, program = manifest.job, manifest.job.target.program
    if job.target.by_caller:
        raise InputError("its runs are made by the caller of start(), which also tests", folder)
    if CALLABLE in manifest.fingerprints["target"] and isinstance(program, Function):
        if function is None:
            raise InputError(
                "its target was a Python object, which is not stored. In Python, give it to test() "
                "or ablate() as `target=`, or call tune() again with this folder as `out`.",
                folder,
            )
        program = replace(program, callable=function)
    if isinstance(program, Command) and program.environment:
        program = replace(program, environment=_environment(folder, job, program))
    job = replace(job, target=replace(job.target, program=program))
    if unseen := Workload.of(replace(job, train=job.test or job.train)).unseen():
        raise InputError(
            f"cannot find {unseen[0]}. If the job has moved, running it again into this folder "
            "finds its files, and does not repeat the tuning.",
            folder,
        )
    cluster = Cluster(interface=job.cluster.interface)
    return replace(job, space=with_r(job.space), wall_limit=None, cluster=cluster)


def _environment(folder: Path, job: Job, stored: Command) -> dict[str, str]:
    """A folder holds only names. The values come from the job's file, or else from the shell."""
    typed: dict[str, str] = {}
    with suppress(InputError):
        typed |= getattr(job.file and read_job(job.file).target.program, "environment", {})
    found, missing = {name: typed.get(name, v) for name, v in stored.environment.items()}, []
    for value in found.values():
        try:
            expand_variables(value)
        except InputError:
            missing.append(value.strip("${}"))
    if missing:
        raise InputError(
            "the values of `environment` are never stored, and neither the job's file nor the "
            f"shell has them. Set {', '.join(missing)} in the shell.",
            folder,
        )
    return found


def answers_of(folders: Sequence[Path], job: Job) -> dict[str, Calibration]:
    """The folders' answers as calibrations of a job, each under a name that says whose it is."""
    from cluster_tune.analysis.evidence.verdict import trained_on

    found = {}
    for results in (load(home) for given in folders for home in results_in(given) or [given]):
        answers = [a for a in results.summary.answers if a.calibration is not None]
        if not answers:
            raise InputError("it has no answer to test", results.folder)
        seen = len(trained_on(results, job))
        for answer in answers:
            name = results.folder.name
            name += f" {answer.tuner} {answer.repetition}" * (len(answers) > 1)
            name += f" (tuned on {seen} of the test instances)" * bool(seen)
            while name in found or name == "default":
                name = f"{results.folder.parent.name}/{name}"
            try:
                found[name] = job.space.calibration(answer.calibration or {})
            except SpaceError as error:
                raise InputError(
                    f"its answer is not of this job: {error}", results.folder
                ) from None
    return found

"""Workers as steps of a SLURM job: one on each node, so that each can die and be replaced alone."""

import asyncio
import os
import sys
from asyncio.subprocess import PIPE, STDOUT, Process
from collections import deque
from contextlib import suppress

from cluster_tune.execution.dask.own import Seat
from cluster_tune.execution.dask.servers import debugging
from cluster_tune.execution.slurm import commands as slurm
from cluster_tune.execution.slurm.allocation import STEP_NAME, Share

WORKER_MODULE = "cluster_tune.execution.dask.worker"
JOIN_SECONDS = 300  # Python can take minutes to start from a busy file system
EXIT_SECONDS = 10


async def step(share: Share, seat: Seat) -> tuple[str, str]:
    """One worker's life. The key goes through its standard input, whose end tells it to leave."""
    srun = await asyncio.create_subprocess_exec(
        *("srun", *share.options, "--nodes=1", "--ntasks=1", "--whole", "--overlap"),
        *("--mem=0", "--cpu-bind=none", "--mpi=none", "--export=ALL", f"--job-name={STEP_NAME}"),
        *(sys.executable, "-P", "-m", WORKER_MODULE),
        *(seat.member.token, str(seat.threads)),
        stdin=PIPE,
        stdout=PIPE,
        stderr=STDOUT,
        env=slurm.clean_environment(),
        start_new_session=True,  # Ctrl-C is for us alone
    )
    assert srun.stdin
    member, lines = seat.member, deque[str](maxlen=20)

    async def listen() -> None:
        assert srun.stdout
        with suppress(ValueError):  # an endless line
            async for line in srun.stdout:
                lines.append(line.decode(errors="replace"))
                if debugging():
                    print(f"{share.node}: {lines[-1]}", end="", file=sys.stderr)
        member.ended.set()

    srun.stdin.write(seat.cluster.invitation(slurm.withheld_variables()).encode())
    listening = asyncio.create_task(listen())
    try:
        with suppress(TimeoutError):
            await asyncio.wait_for(member.ended.wait(), JOIN_SECONDS)
        if member.state != "coming":
            await member.ended.wait()
    finally:
        srun.stdin.close()
        await _end(srun)
    await listening
    if not await asyncio.to_thread(_job_runs):
        await asyncio.sleep(EXIT_SECONDS)  # SLURM ends a job's steps, and only then signals us
    return f"The worker on {share.node}", last_words("".join(lines))


def _job_runs() -> bool:
    with suppress(slurm.SlurmError):
        return "JobState=RUNNING" in slurm.job_record(os.environ["SLURM_JOB_ID"])
    return True


async def _end(srun: Process) -> None:
    try:
        for insist in (srun.terminate, srun.kill):
            with suppress(TimeoutError):
                await asyncio.wait_for(srun.wait(), EXIT_SECONDS)
                return
            with suppress(ProcessLookupError):
                insist()
    except asyncio.CancelledError:
        with suppress(ProcessLookupError):
            srun.terminate()
        raise


def last_words(output: str) -> str:
    """The worker's last line says more than what SLURM adds after it."""
    lines = [line.strip() for line in output.splitlines() if line.strip()]
    own = [line for line in lines if not line.startswith("srun:")]
    errors = [line for line in lines if line.startswith(("srun: error", "srun: fatal"))]
    return own[-1] if own else " ".join(errors[:2] or lines[-1:])

"""Workers on the other nodes of a SLURM allocation.

Each node has a step of its own, so that it can fail, and be replaced, by itself.
"""

import asyncio
import os
import sys
from asyncio.subprocess import PIPE, STDOUT, Process
from contextlib import suppress

from cluster_tune.errors import ClusterError
from cluster_tune.execution.dask.own import OwnCluster, Seat

WORKER_MODULE = "cluster_tune.execution.dask.worker"
JOIN_SECONDS = 300  # Python can take minutes to start from a busy file system
EXIT_SECONDS = 10
# The job's own shape, which srun would apply to our steps.
_SHAPE = (
    "SLURM_NTASKS",
    "SLURM_NPROCS",
    "SLURM_CPUS_PER_",
    "SRUN_CPUS_PER_",
    "SLURM_TRES_PER_TASK",
    "SLURM_CPU_BIND",
    "SLURM_DISTRIBUTION",
    "SLURM_EXACT",
    "SLURM_LABELIO",
)


async def keep_node(cluster: OwnCluster, seat: Seat, node: str, cpus: int) -> None:
    while not seat.given_up:
        seat.expect()
        last_words = await _step(cluster, seat, node, cpus)
        await asyncio.sleep(0.5)  # if SLURM is ending the whole job, the tuning stops meanwhile
        seat.vacated(f"The worker on {node}", last_words)


async def _step(cluster: OwnCluster, seat: Seat, node: str, cpus: int) -> str:
    """One worker's life. The key goes through its standard input, whose end tells it to leave."""
    try:
        srun = await asyncio.create_subprocess_exec(
            *("srun", f"--nodelist={node}", "--nodes=1", "--ntasks=1", "--whole", "--overlap"),
            *("--cpu-bind=none", "--mpi=none", "--export=ALL", "--job-name=cluster-tune"),
            *(sys.executable, "-P", "-m", WORKER_MODULE, f"--name={seat.name}", f"--cpus={cpus}"),
            stdin=PIPE,
            stdout=PIPE,
            stderr=STDOUT,
            env={name: text for name, text in os.environ.items() if not name.startswith(_SHAPE)},
            start_new_session=True,  # Ctrl-C is for us alone
        )
    except OSError as error:
        raise ClusterError(f"srun cannot be started: {error}") from None
    assert srun.stdin and srun.stdout
    srun.stdin.write(cluster.invitation.encode())
    output = asyncio.create_task(srun.stdout.read())
    left = asyncio.create_task(seat.visit.ended.wait())
    try:
        while not (output.done() or left.done()):
            await asyncio.wait(
                (output, left), timeout=JOIN_SECONDS, return_when=asyncio.FIRST_COMPLETED
            )
            if seat.visit.node is None:
                break
    finally:
        left.cancel()
        srun.stdin.close()
        await _end(srun)
    return last_words((await output).decode(errors="replace"))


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
    errors = [line for line in lines if line.startswith("srun: error")]
    return (own or errors or [""])[-1]

"""The program that srun or sbatch starts on a node: one Dask worker, which serves one tuning."""

import argparse
import asyncio
import json
import os
import sys
import time
from contextlib import suppress
from math import inf
from pathlib import Path

from distributed.comm.addressing import get_address_host
from distributed.comm.core import connect
from distributed.utils import get_ip

from cluster_tune.execution.dask.cpus import usable_cpus
from cluster_tune.execution.dask.hub import CONNECT_SECONDS, INTERFACE_ADVICE
from cluster_tune.execution.dask.keys import security_of
from cluster_tune.execution.dask.servers import new_worker, quiet_dask
from cluster_tune.execution.dask.service import offer_slots
from cluster_tune.execution.slurm import commands as slurm


async def work(invitation: str, name: str, cpus: int, ends: float, piped: bool) -> None:
    address, key, certificate = json.loads(invitation)
    security = security_of(key, certificate)
    leave = asyncio.Event()
    if piped:
        asyncio.get_running_loop().add_reader(sys.stdin, leave.set)
    try:
        arguments = security.get_connection_args("worker")
        (await connect(address, timeout=CONNECT_SECONDS, **arguments)).abort()
    except OSError:
        sys.exit(f"It cannot reach the tuning at {address}. {INTERFACE_ADVICE}")
    # The route to the scheduler decides our interface, whatever it is called on this node.
    worker = new_worker(address, get_ip(get_address_host(address)), security, name, cpus)
    offer_slots(worker, ends)
    async with worker:
        waits = [asyncio.create_task(leave.wait()), asyncio.create_task(worker.finished())]
        await asyncio.wait(waits, return_when=asyncio.FIRST_COMPLETED)
        if piped:
            asyncio.get_running_loop().remove_reader(sys.stdin)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("--name", required=True)
    parser.add_argument("--cpus", type=int)
    parser.add_argument("--invitation", type=Path, help="a file, in place of standard input")
    options, _ = parser.parse_known_args()  # dask-jobqueue adds the options of `dask worker`
    ends = inf
    if options.invitation is None:
        if not (invitation := sys.stdin.readline()):
            return
    else:
        try:
            invitation = options.invitation.read_text()
        except OSError as error:
            sys.exit(f"It cannot see the results folder, which all nodes must share: {error}")
        with suppress(slurm.SlurmError):
            ends = time.monotonic() + slurm.seconds_left(os.environ["SLURM_JOB_ID"])
    cpus, piped = options.cpus or usable_cpus(), options.invitation is None
    with quiet_dask():
        asyncio.run(work(invitation, options.name, cpus, ends, piped))


if __name__ == "__main__":
    main()

"""The program that srun or sbatch starts on a node: one Dask worker, which serves one tuning."""

import argparse
import asyncio
import json
import os
import sys
from pathlib import Path

from distributed.comm.addressing import get_address_host
from distributed.comm.core import connect
from distributed.utils import get_ip

from cluster_tune.execution.dask.keys import security_of
from cluster_tune.execution.dask.servers import (
    CONNECT_SECONDS,
    INTERFACE_ADVICE,
    new_worker,
    quiet_dask,
)


async def work(invitation: str, name: str, threads: int, piped: bool) -> None:
    address, key, certificate, variables = json.loads(invitation)
    for variable, text in variables.items():  # the target may want SLURM_ARRAY_TASK_ID, say
        os.environ.setdefault(variable, text)
    security, leave = security_of(key, certificate), asyncio.Event()
    if piped:
        asyncio.get_running_loop().add_reader(sys.stdin, leave.set)
    try:
        arguments = security.get_connection_args("worker")
        (await connect(address, timeout=CONNECT_SECONDS, **arguments)).abort()
    except OSError:
        sys.exit(f"It cannot reach the tuning at {address}. {INTERFACE_ADVICE}")
    # The route to the scheduler decides our interface, whatever it is called on this node.
    host = get_ip(get_address_host(address))
    async with new_worker(address, host, security, name, threads) as worker:
        waits = [asyncio.create_task(leave.wait()), asyncio.create_task(worker.finished())]
        await asyncio.wait(waits, return_when=asyncio.FIRST_COMPLETED)
        if piped:
            asyncio.get_running_loop().remove_reader(sys.stdin)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("--name", required=True)
    parser.add_argument("--nthreads", type=int, required=True)
    parser.add_argument("--invitation", type=Path, help="a file, in place of standard input")
    options, _ = parser.parse_known_args()  # dask-jobqueue adds other options of `dask worker`
    try:
        invitation = options.invitation.read_text() if options.invitation else sys.stdin.readline()
    except OSError as error:
        sys.exit(f"It cannot see the results folder, which all nodes must share: {error}")
    if invitation:
        with quiet_dask():
            asyncio.run(work(invitation, options.name, options.nthreads, not options.invitation))


if __name__ == "__main__":
    main()

"""The program that srun or sbatch starts on a node: one Dask worker, which serves one tuning.

Its arguments are its name and its threads. A queued job adds the file that holds the tuning's
invitation. A step reads that from standard input, and leaves when the input ends.
"""

import asyncio
import json
import sys
from pathlib import Path

from cluster_tune.execution import environment, ulimits
from cluster_tune.execution.slurm.commands import script_environment


async def work(invitation: str, name: str, threads: int, step: bool) -> None:
    from distributed.comm.addressing import get_address_host
    from distributed.comm.core import connect
    from distributed.utils import get_ip

    from cluster_tune.execution.dask import keys, servers

    address, key, certificate, variables = json.loads(invitation)
    security, leave = keys.security_of(key, certificate), asyncio.Event()
    if step:
        environment.fix(script_environment(variables))
        asyncio.get_running_loop().add_reader(sys.stdin, leave.set)
    with servers.quiet_dask():
        try:
            arguments = security.get_connection_args("worker")
            (await connect(address, timeout=servers.CONNECT_SECONDS, **arguments)).abort()
        except OSError:
            sys.exit(f"It cannot reach the tuning at {address}. {servers.INTERFACE_ADVICE}")
        # The route to the scheduler decides our interface, whatever it is called on this node.
        host = get_ip(get_address_host(address))
        async with servers.new_worker(address, host, security, name, threads) as worker:
            waits = [asyncio.create_task(leave.wait()), asyncio.create_task(worker.finished())]
            await asyncio.wait(waits, return_when=asyncio.FIRST_COMPLETED)
            if step:
                asyncio.get_running_loop().remove_reader(sys.stdin)


def main(name: str, threads: str, file: str = "") -> None:
    ulimits.economise()  # before Dask is imported
    try:
        invitation = Path(file).read_text() if file else sys.stdin.readline()
    except OSError as error:
        sys.exit(f"It cannot see the results folder, which all nodes must share: {error}")
    if invitation:
        asyncio.run(work(invitation, name, int(threads), step=not file))


if __name__ == "__main__":
    main(*sys.argv[1:])

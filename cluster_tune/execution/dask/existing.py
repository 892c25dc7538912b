"""The workers of a Dask cluster that the user runs. It is left as it was found."""

import asyncio
import time
from contextlib import suppress
from functools import partial

from distributed import Client

from cluster_tune.errors import ClusterError
from cluster_tune.execution.dask.hub import CONNECT_SECONDS, Hub, Visit
from cluster_tune.execution.dask.service import offer_slots

POLL_SECONDS = 1.0
# Nothing tells us whether workers are coming, so after the last has gone we wait this long.
PATIENCE_SECONDS = 600


async def use_scheduler(hub: Hub, address: str) -> None:
    try:
        client = await Client(
            address, asynchronous=True, set_as_default=False, timeout=CONNECT_SECONDS
        )
    except (OSError, TypeError, ValueError, RuntimeError) as error:
        raise ClusterError(f"No Dask scheduler can be used at {address}: {error}") from None
    try:
        await _follow(hub, client)
    except OSError:
        raise ClusterError(f"The Dask scheduler at {address} has gone.") from None
    finally:
        await hub.close()
        with suppress(OSError):
            await asyncio.wait_for(client.close(), 5)


async def _follow(hub: Hub, client: Client) -> None:
    visits: dict[str, Visit] = {}
    refusals: dict[str, str] = {}
    alone_since: float | None = None
    had_workers = False
    while True:
        if client.status != "running":
            raise ConnectionError
        present = set(await client.nthreads())
        for address, visit in list(visits.items()):
            if visit.ended.is_set() or address not in present:
                hub.detach(address)
                del visits[address]
                if visit.node:
                    hub.pool.say(f"{visit.node.name} has left.")
                elif address in present:
                    refusals[address] = visit.refusal or _unfit(address, "it hung up")
                    hub.pool.say(refusals[address])
        for address in sorted(present - visits.keys() - refusals.keys()):
            visits[address] = Visit()
            hub.attach(address, client.security, visits[address], partial(_equip, client, address))
        if present and present <= refusals.keys():
            raise ClusterError(f"No worker can be used. {refusals[min(present)]}")
        if visits:
            alone_since, had_workers = None, True
        elif alone_since is None:
            alone_since = time.monotonic()
            hub.pool.say("The Dask cluster has no worker. Waiting for one.")
        elif had_workers and time.monotonic() - alone_since > PATIENCE_SECONDS:
            raise ClusterError(f"No worker has come for {PATIENCE_SECONDS // 60} minutes.")
        await asyncio.sleep(POLL_SECONDS)


async def _equip(client: Client, address: str) -> str | None:
    """Give a worker our handler. Returns why that failed, if it did."""
    try:
        await client.run(offer_slots, workers=[address])
    except Exception as error:  # whatever the worker raised
        return _unfit(address, error)
    return None


def _unfit(address: str, cause: object) -> str:
    return f"The worker at {address} cannot be used ({cause}). Has it this version of cluster-tune?"

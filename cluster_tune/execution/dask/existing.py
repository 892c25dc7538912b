"""The workers of a Dask cluster that the user runs. It is left as it was found."""

import asyncio
import math
import secrets
import time
from contextlib import suppress
from typing import Any

from distributed import Future

from cluster_tune.errors import ClusterError
from cluster_tune.execution.dask.executor import DaskExecutor
from cluster_tune.execution.dask.member import Member

POLL_SECONDS = 0.5
# Nothing tells us whether workers are coming, so after the last has gone we wait this long.
PATIENCE_SECONDS = 600
# By default, an adaptive cluster wants a thread for each 5 s of waiting tasks. Until one has
# finished, it takes a task for 0.5 s.
_ADAPTIVE_SECONDS, _UNKNOWN_SECONDS = 5.0, 0.5
_MAX_BACKLOG = 2000


async def use_scheduler(executor: DaskExecutor, address: str) -> None:
    async with executor.connected(address, None):
        with suppress(OSError):
            await _follow(executor)
    raise ClusterError(f"The Dask scheduler at {address} has gone.")


async def _follow(executor: DaskExecutor) -> None:
    members: dict[str, Member] = {}  # by address, with those that are not to be tried again
    backlog: list[Future[Any]] = []
    patient_until, alone = math.inf, False
    while executor.client.status == "running":
        present = await executor.client.nthreads()
        for address, member in list(members.items()):
            if address not in present:
                member.ended.set()
            if member.ended.is_set() and not (address in present and _barred(member)):
                del members[address]
        for address in sorted(present.keys() - members.keys()):
            members[address] = Member()
            members[address].address = address
            executor.spawn(_attend(executor, members[address]))
        if members and all(map(_barred, members.values())):
            raise ClusterError(f"No worker can be used. {members[min(members)].refusal}")
        if members:
            patient_until = time.monotonic() + PATIENCE_SECONDS
        elif not alone:
            executor.post("The Dask cluster has no worker. Waiting for one.")
        elif time.monotonic() > patient_until:
            raise ClusterError(f"No worker has come for {PATIENCE_SECONDS // 60} minutes.")
        alone, backlog = not members, _show_demand(executor, backlog)
        await asyncio.sleep(POLL_SECONDS)


async def _attend(executor: DaskExecutor, member: Member) -> None:
    await executor.attend(member)
    if member.refusal or member.state == "working":
        executor.post(member.refusal or f"{member.name} has left.")


def _barred(member: Member) -> bool:
    return bool(member.refusal) or member.state == "dropped"


def _show_demand(executor: DaskExecutor, backlog: list[Future[Any]]) -> list[Future[Any]]:
    """Keep tasks waiting that stand for the runs in the engine's queue, and that no worker takes.

    The runs themselves stay with the engine, which may yet reorder or forget them. While it keeps
    the slots full, the backlog makes an adaptive cluster double. At other times one task is left,
    so that a scheduler with an idle time-out stays up.
    """
    cpus, wanted = executor.job.target.cpus, 1
    slots = min(2 * executor.slots, executor.job.cluster.workers or 2 * executor.slots)
    if executor.busy_share > 0.5 and slots > executor.slots:
        tasks_a_thread = max(1, _ADAPTIVE_SECONDS / (executor.chunk_seconds or _UNKNOWN_SECONDS))
        wanted = min(int(slots * cpus * tasks_a_thread) - executor.slots, _MAX_BACKLOG)
    backlog = [future for future in backlog if future.status == "pending"][:wanted]
    if keys := [(executor.label, secrets.token_hex(8)) for _ in range(wanted - len(backlog))]:
        backlog += executor.client.map(id, keys, key=keys, resources={"more workers": 1})
    return backlog

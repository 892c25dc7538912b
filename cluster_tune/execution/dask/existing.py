"""The workers of a Dask cluster that the user runs. It is left as it was found."""

import asyncio
import math
import secrets
import time
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from distributed import Future

from cluster_tune.errors import ClusterError, CutOff
from cluster_tune.execution.dask.executor import PATIENCE_SECONDS, DaskExecutor, pause_before
from cluster_tune.execution.dask.member import Member, require_our_python
from cluster_tune.execution.dask.servers import CONNECT_SECONDS

POLL_SECONDS = 0.5
RECONNECT_SECONDS = 180
# A worker that is silent, or full of other work, is sent nothing after the first of these times.
# A silent one's runs are given up after the second.
STALLED_SECONDS, SILENT_SECONDS = 10, 30
# By default, an adaptive cluster wants a thread for each 5 s of waiting tasks. Until one has
# finished, it takes a task for 0.5 s.
_ADAPTIVE_SECONDS, _UNKNOWN_SECONDS = 5.0, 0.5
_MAX_BACKLOG = 2000


@dataclass
class _Guest:
    """A worker of the cluster, over all the times that we try to use it."""

    member: Member
    refusal: str = ""  # at the last try
    useful: float = field(default_factory=time.monotonic)  # when it last ran ours, or had room
    announced: bool = False  # that it has paused, which is said once


async def use_scheduler(executor: DaskExecutor, address: str) -> None:
    """Follow the cluster, and connect anew whenever its scheduler is lost."""
    deadline = -math.inf
    while True:
        try:
            async with executor.connected(address, None):
                with suppress(OSError):
                    await _follow(executor)
                executor.post("The Dask scheduler does not answer. Trying to reconnect.")
                deadline = time.monotonic() + RECONNECT_SECONDS
        except ConnectionError as error:
            if deadline == -math.inf:
                raise ClusterError(f"No Dask scheduler can be used at {address}: {error}") from None
            if time.monotonic() > deadline:
                raise CutOff(f"The Dask scheduler at {address} cannot be reached.") from None
        await asyncio.sleep(POLL_SECONDS)


async def _follow(executor: DaskExecutor) -> None:
    """Attend to the workers as they come and go, until the connection is lost."""
    client: Any = executor.client
    guests: dict[str, _Guest] = {}
    require_our_python("The Dask scheduler", await client.scheduler.versions())
    backlog: list[Future[Any]] = []
    patient_until = time.monotonic() + PATIENCE_SECONDS if executor.worked else math.inf
    alone = False
    # Dask's client may reconnect by itself, but it then has cancelled all of its tasks.
    while client.status == "running" and not any(future.cancelled() for future in backlog):
        async with asyncio.timeout(CONNECT_SECONDS):
            workers = (await client.scheduler.identity(n_workers=-1))["workers"]
        _review(executor, guests, workers)
        refusals = [guest.refusal for guest in guests.values()]
        if not all(refusals):
            patient_until = time.monotonic() + PATIENCE_SECONDS
        elif refusals and not executor.worked:
            raise ClusterError(f"No worker can be used. {refusals[0]}")
        elif not alone:
            executor.post("The Dask cluster has no worker. Waiting for one.")
        elif time.monotonic() > patient_until:
            raise CutOff(f"No worker has come for {PATIENCE_SECONDS // 60} minutes.")
        alone, backlog = all(refusals), _show_demand(executor, backlog)
        await asyncio.sleep(POLL_SECONDS)


def _review(executor: DaskExecutor, guests: dict[str, _Guest], workers: dict[str, Any]) -> None:
    """Bring the guests into line with what the scheduler says of its workers."""
    now, newest = time.monotonic(), max((w["last_seen"] for w in workers.values()), default=0)
    silence = {address: newest - worker["last_seen"] for address, worker in workers.items()}
    for address in list(guests):
        if silence.get(address, math.inf) > SILENT_SECONDS:
            guests.pop(address).member.ended.set()
    running = {address for address, worker in workers.items() if worker["status"] == "running"}
    running = {address for address in running if silence[address] < STALLED_SECONDS}
    for address in sorted(running - guests.keys()):
        guest = guests[address] = _Guest(Member(executor.client, executor.label, address))
        executor.spawn(_host(executor, guest, guests))
    members = {address: guest.member for address, guest in guests.items()}
    occupied = executor.occupied()
    for address, member in members.items():
        executing = workers[address]["metrics"].get("task_counts", {}).get("executing", 0)
        if member in occupied or executing < workers[address]["nthreads"]:
            guests[address].useful = now
    usable = {at for at in running & members.keys() if members[at].state != "coming"}
    # If other work fills all workers, our chunks wait their turn.
    usable = {at for at in usable if now < guests[at].useful + STALLED_SECONDS} or usable
    for address, member in members.items():
        if executor.pause(member, address not in usable) and not guests[address].announced:
            guests[address].announced = True
            executor.post(
                f"{member.name} is paused, slow or busy. It gets no runs until that ends."
            )


async def _host(executor: DaskExecutor, guest: _Guest, guests: dict[str, _Guest]) -> None:
    """Use a worker for as long as it is among the `guests`. After a failure, ever less often."""
    tries, member = 0, guest.member
    while guests.get(member.address) is guest:
        await executor.attend(member)
        if member.state != "coming" or member.refusal not in ("", guest.refusal):
            executor.post(member.refusal or f"{member.name} has left.")
        guest.refusal, tries = member.refusal, 0 if member.worked else tries + 1
        member = guest.member = Member(executor.client, executor.label, member.address)
        await asyncio.sleep(pause_before(tries))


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

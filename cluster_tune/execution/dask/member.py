"""One Dask worker, as the tuning's client sees it. Every message goes through the scheduler."""

import asyncio
import secrets
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from importlib.metadata import PackageNotFoundError, version
from math import inf
from typing import Any, Literal

from distributed import Client

from cluster_tune.errors import ClusterError
from cluster_tune.execution.dask import tasks
from cluster_tune.execution.dask.hardware import Berth, Offer
from cluster_tune.execution.target import Workload

_CALL_SECONDS = 15


class Refusal(ClusterError):
    """A worker cannot be used. The message tells the user why."""


def require_our_python(who: str, versions: dict[str, Any]) -> None:
    """`versions` are those that a Dask server reports."""
    ours = f"{sys.version_info.major}.{sys.version_info.minor}"
    if (theirs := ".".join(versions["host"]["python"].split(".")[:2])) != ours:
        raise Refusal(f"{who} runs Python {theirs}, and needs our Python {ours}.")


class Member:
    """A worker's part in one tuning. Setting `ended` ends it. The engine knows it as `name`."""

    offer: Offer

    def __init__(self, client: Client, tuning: str, address: str = "") -> None:
        self._client, self._tuning, self.address = client, tuning, address
        self.name = ""  # until it has joined
        self.token = f"cluster-tune-{secrets.randbelow(10**12)}"
        self.berths: list[Berth] = []
        self.ends = inf  # when its SLURM job does, on the monotonic clock
        self.state: Literal["coming", "working", "paused", "retiring", "dropped"] = "coming"
        self.local = False  # in the tuning's own process, so that there is nothing to announce
        self.worked = False
        self.refusal = ""  # why it cannot be used
        self.ended = asyncio.Event()
        self._sign: object = None

    async def meet(self, workload: Workload, shared: bool, queued: bool) -> None:
        """Give the worker the tuning's plugin, and hear its offer. Raises Refusal."""
        if shared:
            await self._require_our_versions()
            # See SlotsPlugin.transition.
            self._sign = await self._client.scatter({self.token: b""}, [self.address], timeout=inf)
        sign = self.token if shared else None
        self.offer, seconds_left, unseen = await self.call(tasks.arrive, workload, sign, queued)
        self.ends = time.monotonic() + seconds_left
        if unseen and not self.local:
            more = f" and {len(unseen) - 3} more" if len(unseen) > 3 else ""
            raise Refusal(
                f"{self.offer.host} cannot see {', '.join(map(str, unseen[:3]))}{more}. "
                "The target and the instances must lie on a file system that all nodes share."
            )

    async def _require_our_versions(self) -> None:
        """The worker is sent none of our code for this, since that could crash it."""
        client: Any = self._client
        who, there, ours = f"The worker at {self.address}", [self.address], version("cluster-tune")
        answers = await client.scheduler.broadcast(msg={"op": "versions"}, workers=there)
        require_our_python(who, answers[self.address])
        try:
            theirs = (await client.run(version, "cluster-tune", workers=there))[self.address]
        except PackageNotFoundError:
            advice = f"Install cluster-tune {ours} in its environment."
            raise Refusal(f"{who} lacks cluster-tune. {advice}") from None
        if theirs != ours:
            raise Refusal(f"{who} has cluster-tune {theirs}, and needs our {ours}.")

    async def call(self, function: Callable[..., Any], *arguments: object) -> Any:
        answers = await self._client.run(function, self._tuning, *arguments, workers=[self.address])
        return answers[self.address]

    async def tell(self, function: Callable[..., Any], *arguments: object) -> None:
        """A call that matters only if the worker still lives."""
        with suppress(Exception):
            await asyncio.wait_for(self.call(function, *arguments), _CALL_SECONDS)

    async def part(self, wait: bool) -> None:
        """Have the worker end the tuning's processes, and perhaps wait for that."""
        if wait and self._sign and self._client.status == "running":
            await self.tell(tasks.leave, self.token)
        self._sign = None

"""One Dask worker, as the tuning's client sees it. Every message goes through the scheduler."""

import asyncio
import pickle
import secrets
import time
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import CancelledError
from contextlib import suppress
from math import inf
from typing import Any, Literal

from distributed import Client, Future, KilledWorker

from cluster_tune.errors import SetupError
from cluster_tune.execution.dask import tasks
from cluster_tune.execution.dask.hardware import Berth, Offer
from cluster_tune.execution.target import Workload
from cluster_tune.runs import Result, Run

_CALL_SECONDS = 15


class Member:
    """A worker's part in one tuning. Setting `ended` ends it. The engine knows it as `name`."""

    offer: Offer
    _client: Client

    def __init__(self) -> None:
        self.name = self.address = ""  # it has a name once it has joined
        self.plugin = f"cluster-tune-{secrets.randbelow(10**12)}"
        self.berths: list[Berth] = []
        self.ends = inf  # when its SLURM job does, on the monotonic clock
        self.state: Literal["coming", "working", "retiring", "dropped"] = "coming"
        self.local = False  # in the tuning's own process, so that there is nothing to announce
        self.worked = False
        self.refusal = ""  # why it cannot be used, which no second try would mend
        self.ended = asyncio.Event()
        self.chunks: dict[int, asyncio.Task[None]] = {}  # what awaits each, by ticket
        self._sign: object = None

    async def meet(self, client: Client, workload: Workload, own: bool, queued: bool) -> None:
        """Give the worker the tuning's plugin, and hear its offer."""
        self._client = client
        if not own:  # see SlotsPlugin.transition
            self._sign = await client.scatter({self.plugin: b""}, [self.address], timeout=inf)
        self.offer, seconds_left, unseen = await self.call(tasks.arrive, workload, queued)
        self.ends = time.monotonic() + seconds_left
        if unseen and not self.local:
            more = f" and {len(unseen) - 3} more" if len(unseen) > 3 else ""
            self.refusal = (
                f"{self.offer.host} cannot see {', '.join(map(str, unseen[:3]))}{more}. "
                "The target and the instances must lie on a file system that all nodes share."
            )

    def submit(self, label: str, chunks: Mapping[int, Sequence[Run]]) -> list[Future[Any]]:
        """Tasks that are tied to this worker. So a short one never waits behind a long one while
        another worker idles, and Dask repeats none that the engine has not asked for again.
        """
        return self._client.map(
            tasks.chunk_task(),
            [self.plugin] * len(chunks),
            list(chunks),
            [pickle.dumps(runs) for runs in chunks.values()],
            key=[(label, ticket, runs[0].instance) for ticket, runs in chunks.items()],
            workers=[self.address],
        )

    async def results(self, future: Future[bytes | None]) -> list[Result] | None:
        """None if the worker has lost the task."""
        try:
            return pickle.loads(pickled) if (pickled := await future) else None
        except (CancelledError, KilledWorker, OSError):
            return None
        except SetupError as error:
            raise error if self.local else SetupError(f"on {self.name}: {error}") from None

    async def call(self, function: Callable[..., Any], *arguments: object) -> Any:
        answers = await self._client.run(function, self.plugin, *arguments, workers=[self.address])
        return answers[self.address]

    async def tell(self, function: Callable[..., Any], *arguments: object) -> None:
        """A call that matters only if the worker still lives."""
        with suppress(Exception):
            await asyncio.wait_for(self.call(function, *arguments), _CALL_SECONDS)

    async def part(self) -> None:
        """Wait until the worker has none of the tuning's processes left."""
        if self._sign and self._client.status == "running":
            await self.tell(tasks.leave)
            self._sign = None

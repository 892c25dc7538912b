"""A two-way stream of messages over one of Dask's connections."""

import asyncio
import pickle
from collections.abc import AsyncIterator
from contextlib import suppress
from typing import Any

from distributed.comm.core import Comm

# The worker's handler that turns a connection into a channel.
HANDLER = "cluster_tune_slots"


class Channel:
    """Messages are tuples. Those sent in one turn of the event loop travel together."""

    def __init__(self, comm: Comm) -> None:
        self._comm = comm
        self._loop = asyncio.get_running_loop()
        self._outbox: list[tuple[Any, ...]] = []
        self._waiting = asyncio.Event()
        self._writer = asyncio.create_task(self._write())

    def send(self, *message: Any) -> None:
        """From any thread, without blocking. Nothing happens once the channel has closed."""
        with suppress(RuntimeError):  # the loop has ended
            self._loop.call_soon_threadsafe(self._post, message)

    async def __aiter__(self) -> AsyncIterator[tuple[Any, ...]]:
        """The other side's messages, until it closes the connection or dies."""
        with suppress(OSError):
            while True:
                for message in pickle.loads(await self._comm.read()):
                    yield message

    def close(self) -> None:
        self._writer.cancel()
        self._comm.abort()

    def _post(self, message: tuple[Any, ...]) -> None:
        self._outbox.append(message)
        self._waiting.set()

    async def _write(self) -> None:
        try:
            with suppress(OSError):
                while await self._waiting.wait():
                    self._waiting.clear()
                    messages, self._outbox = self._outbox, []
                    await self._comm.write(pickle.dumps(messages))
        finally:
            self._comm.abort()

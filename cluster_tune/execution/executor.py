"""What the engine needs of whatever performs runs."""

from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple, Protocol

from cluster_tune.runs import Result, Run

# A slot starts no further run of a chunk after this long, and hands the rest back.
CHUNK_SECONDS = 0.25


class Done(NamedTuple):
    """A chunk has left its slot. `results` belong to its first runs; the rest did not finish.

    A run ended by a lost worker, a shutdown, SLURM's signals or `cancel` has no result.
    """

    ticket: int
    results: Sequence[Result]
    node: str = ""  # where a lost chunk was, which need not be the node that it was sent to


class Lost(Done):
    """The chunk's worker died, or was given up for dead, while it held the chunk."""


class Workers(Protocol):
    """Slots that each take one chunk of runs at a time. Every chunk ends in one `Done`.

    A chunk is a few runs that one slot performs in order, and its ticket is the number by which the
    caller knows it. The same run may be in several chunks at once.
    """

    @property
    def slots(self) -> int:
        """How many there are now, busy or not. It changes only during `wait`."""

    @property
    def nodes(self) -> Mapping[str, int]:
        """The slots of each node in use. `Result.worker` is such a name, a slash and a number."""

    @property
    def now(self) -> float:
        """Seconds on this executor's clock."""

    def submit(
        self, ticket: int, runs: Sequence[Run], node: str, others: Collection[str] = ()
    ) -> None:
        """Start a chunk by the next `wait`. `node` must have a free slot.

        On a cluster that is shared with other work, Dask may place it on one of `others` instead.
        """

    def cancel(self, ticket: int) -> None:
        """Stop a chunk soon, without blocking. Its slot is busy until its `Done`."""

    def drop(self, node: str, why: str) -> None:
        """Give a node's worker back, and replace it if possible. Its chunks are cancelled."""

    def wait(self, timeout: float) -> list[Done]:
        """Block until a chunk is done, `slots` changes, or `timeout` seconds pass.

        Raises ClusterError when no worker is left and none is coming, and SetupError when the
        target cannot be loaded or asks to abort.
        """

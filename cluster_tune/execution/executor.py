"""What the engine needs of whatever performs runs."""

from collections.abc import Sequence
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


class Executor(Protocol):
    """Slots that each take one chunk of runs at a time. Every chunk ends in one `Done`."""

    @property
    def slots(self) -> int:
        """How many there are now, busy or not. It changes only during `wait`."""

    @property
    def now(self) -> float:
        """Seconds on this executor's clock."""

    def submit(self, ticket: int, runs: Sequence[Run]) -> None:
        """Start a chunk on a free slot, without blocking."""

    def cancel(self, ticket: int) -> None:
        """Stop a chunk soon, without blocking. Its slot is busy until its `Done`."""

    def wait(self, timeout: float) -> list[Done]:
        """Block until a chunk is done, `slots` changes, or `timeout` seconds pass.

        Raises ClusterError when no worker is left and none is coming, and SetupError when the
        target cannot be loaded or asks to abort.
        """

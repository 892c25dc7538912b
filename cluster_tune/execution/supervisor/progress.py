"""Reads a command's progress, line by line as it comes."""

import math
import re
import time

from cluster_tune.execution.supervisor.numbers import MINUS, number_in
from cluster_tune.execution.supervisor.output import cleaned
from cluster_tune.execution.supervisor.trace import Trace

_LONGEST_LINE = 2**16
# Output that is this large within this time may be a full buffer, and the next one may be filling.
_BUFFER_BYTES, _BURST_SECONDS = 512, 0.02
_FULL_READ = 3000  # bytes; a terminal gives little more at once
_PAUSE_SECONDS = 0.005  # between reads of lines that come thick and fast


class ProgressLines:
    """Passes the costs in a run's output to its trace. The first stream that shows one is read.

    A counter says when a cost was found, but by the clock we only know when it arrived. So a run
    whose output seems to come in buffers is judged only up to the arrival of the last one.
    """

    def __init__(self, pattern: str, trace: Trace) -> None:
        self.trace, self._start = trace, time.monotonic()
        self._pattern = re.compile(pattern.replace(MINUS, "-"))
        named = self._pattern.groupindex
        self._effort = named.get("effort")
        self._cost = named.get("cost") or (2 if self._effort == 1 else min(1, self._pattern.groups))
        self._unfinished = {1: b"", 2: b""}  # the last line of each stream that may be the one
        self._arrival, self._burst = -math.inf, 0  # of the last output, and the bytes just then
        self._was_full = False  # the last read may have left some output behind
        self._known = 0.0  # what the next look may take to be complete
        self._late: list[tuple[int, bytes]] | None = None

    @property
    def has_shown(self) -> bool:
        return len(self._unfinished) == 1

    def feed(self, stream: int, block: bytes) -> None:
        if self._late is not None:
            self._late = [*self._late[-100:], (stream, block)]
        elif stream in self._unfinished:
            now = time.monotonic() - self._start
            gap, self._arrival = now - self._arrival, now
            goes_on = self._was_full or gap < _BURST_SECONDS
            self._burst = len(block) + self._burst * goes_on
            self._was_full = len(block) > _FULL_READ
            data = self._unfinished[stream] + block
            end = max(data.rfind(b"\n"), data.rfind(b"\r")) + 1
            self._unfinished[stream] = data[end:][-_LONGEST_LINE:]
            self._read(stream, data[:end], now)
            if gap < 2 * _PAUSE_SECONDS and not self._was_full:
                time.sleep(_PAUSE_SECONDS)  # to wake us for each line would slow the run

    def _read(self, stream: int, lines: bytes, now: float) -> None:
        add, effort, cost, match = self.trace.add, self._effort, self._cost, None
        texts = cleaned(lines.decode(errors="replace")).splitlines()
        for match in filter(None, map(self._pattern.search, texts)):
            add(number_in(match, effort) if effort else now, number_in(match, cost))
        if match:
            self._unfinished = {stream: self._unfinished[stream]}

    def look(self, now: float) -> float:
        """Judge a run by the clock, as of the look before. Returns the seconds to the next look."""
        if not self.trace.course.by_clock:
            return math.inf
        self.trace.judge(self._known)
        self._known = now if self._burst < _BUFFER_BYTES else self._arrival
        return max(self.trace.next_bound - now, _BURST_SECONDS)

    def hold(self) -> None:
        """The run is being stopped. What it still prints counts only if it then ends by itself."""
        self._late = []

    def finish(self, by_itself: bool, whole: bool) -> None:
        """Read what is left. Unless the output is `whole`, a buffer may have cut its last line."""
        late, self._late = self._late or [], None
        for stream, block in late if by_itself else ():
            self.feed(stream, block)
        for stream in (1, 2) if whole or self._burst < _BUFFER_BYTES else ():
            if stream in self._unfinished:
                self._read(stream, self._unfinished[stream], self._arrival)

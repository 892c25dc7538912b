"""Reads a command's progress, line by line as it comes."""

import math
import re
import time

from cluster_tune.execution.supervisor.numbers import MINUS, numbers_in
from cluster_tune.execution.supervisor.output import cleaned
from cluster_tune.execution.supervisor.trace import Course, Trace
from cluster_tune.execution.supervisor.watch import Watch

_LONGEST_LINE = 2**16
# Output that is this large within this time may be a full buffer, and the next one may be filling.
_BUFFER_BYTES, _BURST_SECONDS = 512, 0.02
# To wake us for each line would slow the run. So a read is followed by a rest: of at most these
# seconds, a share of the run so far, and the time in which it fills this much of its stream's room.
_REST_SECONDS, _REST_FILL = 0.2, 0.8
_REST_SHARE, _LONG_REST_SHARE = 0.01, 0.1  # the second is for a counter's lines in a pipe
_TERMINAL_ROOM, _PIPE_ROOM = 3000, 50_000  # bytes; neither gives much more in one read
_LOOK_SHARE = 0.03  # of the run so far, after which a counter's lines are read
# Output pours if it fills so many buffers of a pipe's writer, each within so many seconds.
_POURING_BUFFERS, _PIPE_BUFFER_BYTES, _POURING_SECONDS = 8, 8192, 0.3


class ProgressLines:
    """Passes the costs in a run's output to its trace. The first stream that shows one is read.

    A counter says when a cost was found, but by the clock we only know when it arrived. So a run
    whose output seems to come in buffers is judged only up to the arrival of the last one.
    """

    def __init__(self, pattern: str, course: Course, watch: Watch, piped: bool) -> None:
        self._room = _PIPE_ROOM if piped else _TERMINAL_ROOM
        self._rest_share = _LONG_REST_SHARE if piped and not course.by_clock else _REST_SHARE
        self._filled, self._slowest_fill = math.inf, 0.0  # when a buffer was last full, and seconds
        self.trace, self._watch, self._bytes = Trace(course), watch, 0
        self._pattern = re.compile(pattern.replace(MINUS, "-"))
        named = self._pattern.groupindex
        self._effort = named.get("effort")
        self._cost = named.get("cost") or (2 if self._effort == 1 else min(1, self._pattern.groups))
        self._unread = {1: b"", 2: b""}  # of each stream that may be the one
        self._arrival, self._burst = -math.inf, 0  # of the last output, and the bytes just then
        self._was_full = False  # the last read may have left some output behind
        self._known = 0.0  # what the next look may take to be complete
        self._late: list[tuple[int, bytes]] | None = None

    @property
    def has_shown(self) -> bool:
        return len(self._unread) == 1

    def pours(self, seconds: float) -> bool:
        """Whether a run of `seconds` printed so fast that a buffer would hardly delay a stop."""
        steady = max(self._slowest_fill, seconds - self._filled) < _POURING_SECONDS
        return steady and self.has_shown and self._bytes > _POURING_BUFFERS * _PIPE_BUFFER_BYTES

    def feed(self, stream: int, block: bytes) -> None:
        now = self._watch.position.seconds
        if self._bytes % _PIPE_BUFFER_BYTES + len(block) >= _PIPE_BUFFER_BYTES:
            self._slowest_fill, self._filled = max(self._slowest_fill, now - self._filled), now
        self._bytes += len(block)
        if self._late is not None:
            self._late = [*self._late[-100:], (stream, block)]
        elif stream in self._unread:
            gap, self._arrival = now - self._arrival, now
            goes_on = self._was_full or gap < _BURST_SECONDS
            self._burst = len(block) + self._burst * goes_on
            self._was_full = len(block) > self._room
            self._unread[stream] += block
            if not self._effort or len(self._unread[stream]) > _LONGEST_LINE:
                self._read_whole_lines()
            filling = now * _REST_FILL * self._room / self._bytes
            rest = min(_REST_SECONDS, now * self._rest_share, filling)
            self._watch.rest_until = 0 if self._was_full else time.monotonic() + rest

    def _read_whole_lines(self) -> None:
        for stream in (1, 2):
            if data := self._unread.get(stream):
                end = max(data.rfind(b"\n"), data.rfind(b"\r")) + 1
                self._unread[stream] = data[end:][-_LONGEST_LINE:]
                self._read(stream, data[:end])

    def _read(self, stream: int, lines: bytes) -> None:
        texts = cleaned(lines.decode(errors="replace")).splitlines()
        if matches := [*filter(None, map(self._pattern.search, texts))]:
            costs, *counted = numbers_in(matches, self._cost, *filter(None, [self._effort]))
            self.trace.extend(counted[0] if counted else [self._arrival] * len(costs), costs)
            self._unread = {stream: self._unread[stream]}

    def look(self) -> float:
        """Judge the run, and return the seconds to the next look.

        By the clock, it is judged as of the look before. A counter's lines wait for a look, since
        many at once are read in half the time.
        """
        now = self._watch.position.seconds
        if not self.trace.course.by_clock:
            self._read_whole_lines()
            return max(now * _LOOK_SHARE, _BURST_SECONDS)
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
        self._read_whole_lines()
        for stream in (1, 2) if whole or self._burst < _BUFFER_BYTES else ():
            if stream in self._unread:
                self._read(stream, self._unread[stream])

"""Reads a target's output as it comes, in bounded memory."""

import codecs
import re
import signal

from cluster_tune.execution.supervisor.numbers import FIGURE, MINUS, captured, plain

TAIL_BYTES = 2000

_COLOUR = r"\x1b\[[\d;]*[A-Za-z]"
_BLOCK = 2**20  # characters that are searched at once
_OVERLAP = 2**16  # the longest match that is sure to be found


class Stream:
    """Keeps the tail of an output. Subclasses also find the text of the cost in it."""

    def __init__(self) -> None:
        self.size = 0
        self._tail = b""

    def feed(self, block: bytes) -> None:
        self.size += len(block)
        self._tail = (self._tail + block[-TAIL_BYTES:])[-TAIL_BYTES:]

    def tail(self) -> str:
        return self._tail.decode(errors="replace").replace("\0", "").strip()

    def found(self) -> str | None:
        """The whole output, if it is short."""
        return self.tail() if 0 < self.size <= TAIL_BYTES else None


class _Searched(Stream):
    def __init__(self) -> None:
        super().__init__()
        self._decode = codecs.getincrementaldecoder("utf-8")("replace").decode
        self._pieces: list[str] = []
        self._waiting = 0

    def feed(self, block: bytes) -> None:
        super().feed(block)
        self._pieces.append(self._decode(block))
        self._waiting += len(block)
        if self._waiting > _BLOCK:
            self._pieces, self._waiting = [self._shorten(self._text())], 0

    def _text(self) -> str:
        text = "".join(self._pieces)
        text = text.replace("\r\n", "\n") if "\r" in text else text
        text = text.replace(MINUS, "-")
        return re.sub(_COLOUR, "", text) if "\x1b" in text else text

    def _shorten(self, text: str) -> str:
        """What must be kept of the output so far."""
        raise NotImplementedError


class Match(_Searched):
    """Finds a pattern's last match, or its first, and gives what `captured` takes of it."""

    def __init__(self, pattern: str, first: bool = False) -> None:
        super().__init__()
        self._pattern, self._first = re.compile(pattern.replace(MINUS, "-"), re.MULTILINE), first
        self._match: re.Match[str] | None = None
        self._start = 0

    def _search(self, text: str, before: int) -> int:
        """Take the matches that start before a position, and say where to carry on."""
        end = before
        for match in self._pattern.finditer(text, self._start):
            if match.start() >= before or (self._first and self._match):
                break
            self._match, end = match, max(before, match.end())
        return end

    def _shorten(self, text: str) -> str:
        if len(text) < 2 * _OVERLAP:
            return text
        end = self._search(text, len(text) - _OVERLAP)
        self._start = 1  # one character is kept for ^ and \b to look back at
        return text[end - 1 :]

    def found(self) -> str | None:
        text = self._text()
        self._search(text, len(text))
        return self._taken(self._match) if self._match else None

    def _taken(self, match: re.Match[str]) -> str:
        return captured(match)


class LastNumber(_Searched):
    """Searches from the end, since a pattern would take a minute for a gigabyte of numbers."""

    def _shorten(self, text: str) -> str:
        digit = max(map(text.rfind, "0123456789"))
        kept, rest = text[max(0, digit - _OVERLAP) : digit + 1], text[digit + 1 :]
        if digit > _OVERLAP:
            kept = f"_{kept}"  # so that the rest of a number that was cut is not a number
        return kept + (
            rest if len(rest) < _BLOCK // 4 else f"{rest[:_OVERLAP]}\n{rest[-_OVERLAP:]}"
        )

    def found(self) -> str | None:
        text, pattern = self._shorten(self._text()), re.compile(FIGURE)
        last_lines = text.rfind("\n", 0, max(0, len(text) - 200)) + 1
        numbers = pattern.findall(text, last_lines) or pattern.findall(text)
        return plain(numbers[-1], -1) if numbers else None


class FirstNumber(Match):
    def __init__(self) -> None:
        super().__init__(FIGURE, first=True)

    def _taken(self, match: re.Match[str]) -> str:
        return plain(match[0], 0)


class FirstOf(Stream):
    """Searches in several ways, and prefers the earlier ones."""

    def __init__(self, *streams: Stream) -> None:
        super().__init__()
        self._streams = streams

    def feed(self, block: bytes) -> None:
        super().feed(block)
        for stream in self._streams:
            stream.feed(block)

    def found(self) -> str | None:
        return next(filter(None, (stream.found() for stream in self._streams)), None)


def describe_exit(code: int) -> str:
    if code >= 0:
        return f"it ended with exit code {code}"
    return f"it was ended by signal {-code} ({signal.strsignal(-code)})"

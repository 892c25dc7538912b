"""Reads a target's output as it comes, in bounded memory."""

import codecs
import re
from collections.abc import Callable, Mapping, Sequence

from cluster_tune.execution.supervisor.numbers import FIGURE, MINUS, captured, number, plain

TAIL_BYTES = 2000
_KEPT_BYTES = 4 * TAIL_BYTES  # so that a secret which reaches into the tail is still whole

_COLOUR = r"\x1b\[[\d;]*[A-Za-z]"
_BLOCK = 2**20  # characters that are searched at once
_OVERLAP = 2**16  # the longest match that is sure to be found
_LAST_LINES = 200  # characters, in which the last number usually lies


class Finder:
    """Finds a pattern's last match, or its first, and keeps what `take` makes of it."""

    def __init__(
        self, pattern: str, first: bool = False, take: Callable[[re.Match[str]], str] = captured
    ) -> None:
        self._pattern = re.compile(pattern.replace(MINUS, "-"), re.MULTILINE)
        self._first, self._take, self._start = first, take, 0
        self.found: str | None = None

    def scan(self, text: str, before: int) -> None:
        """Take the matches that start before a position.

        The next text starts one character earlier than that, for ^ and \\b to look back at.
        """
        last = None
        for match in self._pattern.finditer(text, self._start):
            if match.start() >= before or (self._first and (last or self.found is not None)):
                break
            last = match
        self.found = self._take(last) if last else self.found
        self._start = 1 + max(0, last.end() - before if last else 0)


class LastNumber(Finder):
    """Searches only at the end, since a gigabyte of numbers would take a minute to match.

    Until then it keeps the text around the last digit, and the latest text, which may say NaN.
    """

    def __init__(self) -> None:
        super().__init__(FIGURE)
        self._kept = ""

    def scan(self, text: str, before: int) -> None:
        kept, self._start = self._kept + text[self._start : before], 1
        digit = max(map(kept.rfind, "0123456789"))
        if len(kept) > digit + 2 * _OVERLAP:
            kept = f"{kept[: digit + _OVERLAP]}\n{kept[-_OVERLAP:]}"
        if digit > _OVERLAP:  # the mark keeps the rest of a number that is cut from being one
            kept = f"_{kept[digit - _OVERLAP :]}"
        self._kept = kept
        if before == len(text):
            last_lines = kept.rfind("\n", 0, max(0, len(kept) - _LAST_LINES)) + 1
            figures = self._pattern.findall(kept, last_lines) or self._pattern.findall(kept)
            self.found = plain(figures[-1], -1) if figures else None


class Output:
    """One stream of a run. It keeps the tail, and searches the rest as it passes.

    `answers` are the ways to find the text of the cost, the best first. `metrics` and `success`
    are patterns.
    """

    def __init__(
        self,
        answers: Sequence[Finder] = (),
        metrics: Mapping[str, str] = {},
        success: str | None = None,
    ) -> None:
        self._answers, self._metrics = answers, {name: Finder(p) for name, p in metrics.items()}
        self._success = [Finder(success, first=True, take=_verdict)] if success else []
        self._searches = [*answers, *self._metrics.values(), *self._success]
        self._decode = codecs.getincrementaldecoder("utf-8")("replace").decode
        self._unread: list[str] = []
        self._size, self._waiting, self._tail = 0, 0, b""

    def feed(self, block: bytes) -> None:
        self._size += len(block)
        self._tail = (self._tail + block[-_KEPT_BYTES:])[-_KEPT_BYTES:]
        if self._searches:
            self._unread.append(self._decode(block))
            self._waiting += len(block)
            if self._waiting > _BLOCK:
                self.search(_OVERLAP)

    def search(self, keep: int = 0) -> None:
        """Search what has come, but for `keep` characters in which a match may be unfinished."""
        text = cleaned("".join(self._unread))
        if (before := len(text) - keep) > 0:
            for search in self._searches:
                search.scan(text, before)
        self._unread, self._waiting = [text[max(0, before - 1) :]], 0

    def answer(self) -> str | None:
        return next((search.found for search in self._answers if search.found), None)

    def metrics(self) -> dict[str, float]:
        return {name: number(s.found) for name, s in self._metrics.items() if s.found}

    def success(self) -> str | None:
        """If the pattern was found: its group `verdict`, or nothing."""
        return self._success[0].found if self._success else None

    def tail(self, secrets: Mapping[str, str] = {}) -> str:
        text = self._tail.decode(errors="replace").replace("\0", "")
        return masked(text, secrets)[-TAIL_BYTES:].strip()

    def whole(self) -> str:
        """Nothing, unless it is short."""
        return self.tail() if self._size <= TAIL_BYTES else ""


def _verdict(match: re.Match[str]) -> str:
    return match.groupdict().get("verdict") or ""


def cleaned(text: str) -> str:
    """Without colours, and with plain minus signs and line ends."""
    text = text.replace(MINUS, "-").replace("\r\n", "\n")
    return re.sub(_COLOUR, "", text) if "\x1b" in text else text


def masked(text: str, secrets: Mapping[str, str]) -> str:
    for secret in sorted(secrets, key=len, reverse=True):
        text = text.replace(secret, secrets[secret])
    return text

"""Users' files as text, within limits, and the wording that every reader shares."""

import os
import re
import shlex
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path

from cluster_tune.errors import InputError, shown

MAX_BYTES = 16 * 2**20
MAX_WORDS_LENGTH = 100_000  # characters of one command or instance line
MAX_NESTING = 50
# A text, as R and Python write it. Here and elsewhere a repeated group is made atomic, as in
# (?>(?:…)*), because Python before 3.11.5 mismatches the shorter (?:…)*+.
QUOTED = r""""(?>(?:\\.|[^"\\])*)"|'(?>(?:\\.|[^'\\])*)'"""
# Unlike the methods of `Path`, these are false for a name that is too long to be a path.
is_file, is_folder = os.path.isfile, os.path.isdir

_UNDECODED = re.compile("^[^#\n\ufffd]*+\ufffd", re.MULTILINE)  # a comment may be in any encoding
_NUMBER = re.compile(r"[-+]?(?:\d+(?:\.\d*)?|\.\d+)(?:[eE][-+]?\d+)?", re.ASCII)


def read_text(path: Path, limit: int = MAX_BYTES) -> str:
    try:
        # Not a plain read_text: a pipe or a device has no size to check beforehand.
        with path.open(encoding="utf-8-sig", errors="replace") as file:
            text = file.read(limit + 1)
    except (OSError, ValueError) as error:
        raise InputError(f"cannot be read: {getattr(error, 'strerror', error)}", path) from None
    if len(text) > limit:
        raise InputError(f"it is larger than the limit of {limit // 2**20} MB", path)
    if "\0" in text or ("\ufffd" in text and _UNDECODED.search(text)):
        raise InputError("it is not UTF-8 text; save it as UTF-8", path)
    return text


def lines(text: str, comment: str | None = None) -> Iterator[tuple[int, str]]:
    """The lines that hold something, numbered and stripped.

    Lines that start with `#` are dropped, and so is whatever follows `comment`.
    """
    for number, line in enumerate(text.split("\n"), 1):
        content = (line.partition(comment)[0] if comment else line).strip()
        if content and content[0] != "#":
            yield number, content


@contextmanager
def placed(place: Callable[[InputError], InputError]) -> Iterator[None]:
    """Have `place` add a file and line to any mistake that has none yet."""
    try:
        yield
    except InputError as error:
        if error.file is not None:
            raise
        raise place(error) from None


def located(file: object, line: int | None = None) -> AbstractContextManager[None]:
    return placed(lambda error: InputError(error.message, file, line))


def spelled_number(text: str) -> int | float | None:
    """Stricter than `float`, which takes "nan" and "1_0", and exact for large integers."""
    if len(text) > 100 or not _NUMBER.fullmatch(text):
        return None
    return int(text) if text.lstrip("+-").isdigit() else float(text)


def number(text: str) -> int | float:
    value = spelled_number(text.strip())
    if value is None:
        raise InputError(f"{shown(text.strip())} is not a number")
    return value


def split_words(text: str) -> list[str]:
    """The words that a shell would make of it. Nothing is expanded or run."""
    if len(text) > MAX_WORDS_LENGTH:
        raise InputError(f"the line is longer than the limit of {MAX_WORDS_LENGTH} characters")
    if not re.search(r"""['"\\]""", text):
        return text.split()
    try:
        return shlex.split(text)
    except ValueError as error:
        raise InputError(f"{shown(text)} cannot be split into words: {error}".rstrip()) from None


def absolute(folder: Path, written: str) -> str:
    """The absolute path for one that is written relative to `folder`."""
    return os.path.normpath(os.path.join(folder, os.path.expanduser(written)))  # noqa: PTH111, PTH118


def resolve(folder: Path, written: str) -> Path:
    return Path(absolute(folder, written))

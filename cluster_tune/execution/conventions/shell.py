"""Just enough of the shell's syntax to put values into `sh -c` scripts as data."""

import re
import shlex
from collections.abc import Sequence

SHELLS = ("sh", "bash", "dash", "ksh", "zsh")
WORD = re.compile(r"""((?:[^\s;|&()<>`'"\\]|\\[^\n]|'[^']*'|"(?:\\.|[^"\\])*")+)""", re.DOTALL)

_HARMLESS = re.compile(r"[\w@%+=:,./-]+", re.ASCII)
_QUOTING = re.compile(r"""\\[^']|\$\(|['"()]""")
_REFERENCES = {"": '"${%s}"', '"': "${%s}", "'": "'\"${%s}\"'"}


def script_position(words: Sequence[str]) -> int | None:
    """Which word is the script of a shell, as in `bash -ec SCRIPT`."""
    in_shell = False
    for i, word in enumerate(words[:-1]):
        if in_shell and re.fullmatch(r"-[a-z]*c[a-z]*", word):
            return i + 1
        is_option = word.startswith("-") or word == "pipefail"
        in_shell = word.rpartition("/")[2] in SHELLS or (in_shell and is_option)
    return None


def open_quote(text: str) -> str:
    """The quotation mark in force at the end of `text`, or "" for none."""
    nesting = [""]
    for token in _QUOTING.findall(text):
        inside = nesting[-1]
        if (inside, token) in (("'", "'"), ('"', '"'), ("(", ")")):
            nesting.pop()
        elif inside != "'" and token == "$(":
            nesting.append("(")
        elif inside in ("", "(") and token in ("'", '"', "("):
            nesting.append(token)
    return nesting[-1].strip("(")


def embed(value: str, quote: str, variables: list[str]) -> str:
    """Script text that stands for `value`.

    Anything but a plain word or number travels in an environment variable, whose assignment is
    added to `variables`: a shell never reads an expanded variable as code.
    """
    if _HARMLESS.fullmatch(value):
        return value
    name = f"CLUSTER_TUNE_{len(variables) + 1}"
    variables.append(f"{name}={value}")
    return _REFERENCES[quote] % name


def split(text: str) -> list[str]:
    """The words that a shell would make of `text`, with nothing expanded or run."""
    if "'" in text or '"' in text or "\\" in text:
        try:
            return shlex.split(text)
        except ValueError:  # a lone quotation mark is then part of its word
            pass
    return text.split()

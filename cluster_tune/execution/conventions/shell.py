"""Just enough of the shell's syntax to split words as it does, and to give it values as data."""

import glob
import os
import re
import shlex
from collections.abc import Mapping, Sequence

SHELLS = ("sh", "bash", "dash", "ksh", "zsh")
WORD = re.compile(r"""((?:[^\s;|&()<>`'"\\]|\\[^\n]|'[^']*'|"(?:\\.|[^"\\])*")+)""", re.DOTALL)

_HARMLESS = re.compile(r"[\w@%+=:,./-]+", re.ASCII)
_QUOTING = re.compile(r"""\\[^']|\$\(|['"()]""")
_REFERENCES = {"": '"${%s}"', '"': "${%s}", "'": "'\"${%s}\"'"}
_VARIABLE = r"\$(?:(?P<name>[A-Za-z_]\w*)|\{(?P<braced>\w+)(?::-(?P<or>[^}]*))?\})"
_PIECE = (
    r"""(?P<single>'[^']*')|(?P<double>"(?:\\.|[^"\\])*")|\\(?P<escaped>.)"""
    rf"""|{_VARIABLE}|~[\w.-]*|[^'"\\$~]+|."""
)

Surroundings = tuple[str | None, Mapping[str, str]]  # where a wrapper runs, and its own variables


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


def filled(
    script: str, placeholder: re.Pattern[str], fields: Mapping[str, Sequence[str]]
) -> list[str]:
    """The arguments that run a script, with words in place of its placeholders."""
    variables: list[str] = []

    def words(match: re.Match[str]) -> str:
        quote = open_quote(script[: match.start()])
        return " ".join(embed(word, quote, variables) for word in fields[match[1]])

    filled_in = placeholder.sub(words, script)
    return [*(["env", *variables] if variables else []), "sh", "-c", filled_in]


def split(call: str) -> list[str]:
    """A call's words and operators, with nothing expanded."""
    try:
        return shlex.split(call)
    except ValueError:  # a lone quotation mark is then part of its word
        return call.split()


def needs_shell(call: str) -> bool:
    """Whether a user's own call does more than name a program and its arguments."""
    bare = re.sub(r"""\\.|'[^']*'|"(?:\\.|[^"\\])*\"""", _what_expands, call, flags=re.DOTALL)
    return bool(re.search(r"[|&;<>()`$*?\n]|(^|\s)~", bare))


def _what_expands(quoted: re.Match[str]) -> str:
    """A shell expands within double quotes, and a quoted placeholder stays one word."""
    expands = quoted[0].startswith('"') and re.search(r"(?<!\\)[$`]", quoted[0])
    return "$" if expands or re.search(r"\{(instance|targetRunnerArgs)\}", quoted[0]) else "_"


def expand(
    text: str,
    folder: str | os.PathLike[str] | None = None,
    environment: Mapping[str, str] | None = None,
) -> list[str]:
    """The words that `sh` makes of a text in `folder`: by quotes, variables, ~ and file patterns.

    Nothing is run. Operators, `$(…)` and a lone quotation mark are ordinary characters.
    """
    if not re.search(r"""['"\\$~*?[]""", text):
        return text.split()
    variables = os.environ | dict(environment or {}) | ({"PWD": str(folder)} if folder else {})

    def value(match: re.Match[str]) -> str:
        return (
            match["escaped"] or variables.get(match["name"] or match["braced"]) or match["or"] or ""
        )

    words: list[list[tuple[str, bool]]] = [[]]  # each word's parts, and whether they were quoted
    for match in re.finditer(_PIECE, text, re.DOTALL):
        piece = match[0]
        if match["single"] or match["escaped"]:
            words[-1].append((match["escaped"] or piece[1:-1], True))
        elif match["double"]:
            words[-1].append(
                (re.sub(rf'\\(?P<escaped>[$`"\\])|{_VARIABLE}', value, piece[1:-1]), True)
            )
        elif piece.startswith("~") and not words[-1]:
            words[-1].append((os.path.expanduser(piece), True))  # noqa: PTH111
        else:
            first, *rest = re.split(
                r"\s+", value(match) if match["name"] or match["braced"] else piece
            )
            words[-1] += [(first, False)] if first else []
            words += [[(part, False)] if part else [] for part in rest]
    return [name for parts in words if parts for name in _matches(parts, folder)]


def _matches(parts: list[tuple[str, bool]], folder: str | os.PathLike[str] | None) -> list[str]:
    """The files that a word's unquoted wildcards match; the word itself if there are none."""
    word = "".join(part for part, _ in parts)
    if not any(re.search(r"[*?[]", part) for part, quoted in parts if not quoted):
        return [word]
    pattern = "".join(glob.escape(part) if quoted else part for part, quoted in parts)
    return sorted(glob.glob(pattern, root_dir=folder)) or [word]  # noqa: PTH207

"""Finds the programs that a script calls, as far as its text shows them."""

import contextlib
import os
import re
import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path

from cluster_tune.execution.conventions.files import INTERPRETER
from cluster_tune.execution.target.fingerprints.sources import with_imports

_MAX_FILES, _MAX_SCRIPT_BYTES = 500, 2**20
_CODE_SUFFIX = re.compile(r"\.(py|sh|bash|rb|pl|R|r|jl|m|awk|js|jar)")
_SYSTEM_FOLDERS = ("/bin", "/sbin", "/usr/bin", "/usr/sbin")

_COMMENT = re.compile(r"(?m)(?:^|\s)#.*")
_VARIABLE = re.compile(r"\$(?:(\w+)|\{(\w+)\})")
_ASSIGNMENT = re.compile(r"""(?m)^\s*(?:export +)?(\w+)=["']?([\w./~${}+-]+)["']?\s*$""")
_JOINED = re.compile(r"""["']\s*[,/]\s*["']""")  # as in join("bin", "solver")
_DOCSTRING = re.compile(r'(?ms)^\s*""".*?"""')
_QUOTED = re.compile(r"""(?:(?:"[^"\n]*"|'[^'\n]*')[ ,/)]*)+""")
_NAME = re.compile(r"[\w./~+-]+")
# What a run writes is no part of the target, even if it is a program.
_WRITTEN = re.compile(r"""(?:>|\s-o\s)\s*["']?([^\s"']+)|([\w.+-]+)["']\)?\s*,\s*["'][wa]""")


def is_code(path: Path) -> bool:
    """Whether a file is a program, a library or a script, and so not data."""
    try:
        if not path.is_file():
            return False
        with path.open("rb") as file:
            return file.read(4).startswith((b"#!", b"\x7fELF")) or bool(
                _CODE_SUFFIX.fullmatch(path.suffix)
            )
    except (OSError, ValueError):
        return False


def with_called(
    files: Iterable[Path], folders: Sequence[str], environment: Mapping[str, str]
) -> list[Path]:
    """Some files, and the code that the scripts among them call or import, however indirectly.

    Relative names are sought beside the script and in `folders`. The system's own programs are
    left out: an update of `awk` should not end a tuning.
    """
    found = list(dict.fromkeys(files))
    for script in found:
        if len(found) < _MAX_FILES and (text := _script(script)):
            places = [str(script.parent), *folders]
            more: list[Path] = []
            if script.suffix == ".py" or "python" in text.partition("\n")[0]:
                more += with_imports(script, places, environment)
                # Python names a program only in quotation marks, and never in a docstring.
                text = "\n".join(_QUOTED.findall(_DOCSTRING.sub("", _COMMENT.sub("", text))))
            more += named_code(text, places, environment)
            found += [path for path in dict.fromkeys(more) if path not in found]
    return found


def _script(path: Path) -> str:
    with contextlib.suppress(OSError):
        if path.stat().st_size < _MAX_SCRIPT_BYTES and (is_code(path) or os.access(path, os.X_OK)):
            content = path.read_bytes()
            return "" if b"\0" in content else content.decode(errors="replace")
    return ""


def named_code(
    script: str, folders: Sequence[str], environment: Mapping[str, str]
) -> Iterator[Path]:
    text = _with_variables(_COMMENT.sub("", script), environment)
    written = {"".join(names).rpartition("/")[2] for names in _WRITTEN.findall(text)}
    search_path = [entry for entry in environment.get("PATH", "").split(":") if entry]
    for name in dict.fromkeys(_NAME.findall(f"{text} {_JOINED.sub('/', text)}")):
        last = name.rpartition("/")[2]
        if last in written or INTERPRETER.fullmatch(last) or _is_systems(last, name):
            continue
        # What comes before a slash may be unknown, as in $(dirname $0)/solver.
        places = [os.path.expanduser(name)] if name.startswith(("/", "~")) else []  # noqa: PTH111
        places += [f"{folder}/{name}" for folder in folders]
        places += [f"{folder}/{name}" for folder in search_path if "/" not in name]
        paths = (Path(os.path.normpath(place)) for place in places)
        path = next(filter(is_code, paths), None)
        # The launcher of an installed Python package holds only the path of its interpreter.
        if path and not (path.parent == Path(sys.executable).parent and _script(path)):
            yield path


def _is_systems(last: str, name: str) -> bool:
    tools = (f"{folder}/{last}" for folder in _SYSTEM_FOLDERS)
    return any(name in (last, tool) and os.access(tool, os.F_OK) for tool in tools)


def _with_variables(text: str, environment: Mapping[str, str]) -> str:
    values = {name: value for name, value in environment.items() if name != "PWD"}

    def expanded(text: str) -> str:
        return _VARIABLE.sub(lambda match: values.get(match[1] or match[2], " ")[:4096], text)

    for name, value in _ASSIGNMENT.findall(text):
        values[name] = expanded(value)
    return expanded(text).replace('"/', "/")

"""Finds the programs and modules that a script uses, as far as its text shows. It runs none."""

import ast
import contextlib
import os
import re
import sys
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from string import Template

from cluster_tune.execution.conventions.files import INTERPRETER
from cluster_tune.execution.target.signature import parsed, source_file

_MAX_FILES, _MAX_SCRIPT_BYTES = 500, 2**20
_CODE_SUFFIX = re.compile(r"\.(py|sh|bash|rb|pl|R|r|jl|m|awk|js|jar)")
_ASSIGNMENT = re.compile(r"""(?m)^\s*(?:export +)?(\w+)=["']?([\w./~${}+-]+)["']?\s*$""")
_QUOTED = re.compile(r"""(?:(?:"[^"\n]*"|'[^'\n]*')[ ,/)]*)+""")
# What a run writes is no part of the target, even if it is a program.
_WRITTEN = re.compile(r"""(?:>|\s-o\s)\s*["']?([^\s"']+)|([\w.+-]+)["']\)?\s*,\s*["'][wa]""")


def is_code(path: Path) -> bool:
    """Whether a file is a program, a library or a script, and so not data."""
    with contextlib.suppress(OSError, ValueError):
        if path.is_file():
            with path.open("rb") as file:
                marked = file.read(4).startswith((b"#!", b"\x7fELF"))
            return marked or bool(_CODE_SUFFIX.fullmatch(path.suffix))
    return False


def with_called(
    files: Iterable[Path], folders: Sequence[str], environment: Mapping[str, str]
) -> list[Path]:
    """Some files, and the code that the scripts among them call or import, however indirectly.

    Relative names are sought beside the script and in `folders`.
    """
    found = list(dict.fromkeys(files))
    for script in found:
        if len(found) < _MAX_FILES and (text := _script(script)):
            places, more = [str(script.parent), *folders], list[Path]()
            if script.suffix == ".py" or "python" in text.partition("\n")[0]:
                more += _imported(script, [*places, *environment.get("PYTHONPATH", "").split(":")])
                # Python names a program only in quotation marks, and never in a docstring.
                text = "\n".join(
                    _QUOTED.findall(re.sub(r'(?ms)^\s*""".*?"""|(^|\s)#.*?$', "", text))
                )
            more += named_code(text, places, environment)
            found += [path for path in dict.fromkeys(more) if path not in found]
    return found


def _script(path: Path) -> str:
    with contextlib.suppress(OSError):
        if path.stat().st_size < _MAX_SCRIPT_BYTES and (is_code(path) or os.access(path, os.X_OK)):
            content = path.read_bytes()
            return "" if b"\0" in content else content.decode(errors="replace")
    return ""


def named_code(text: str, folders: Sequence[str], environment: Mapping[str, str]) -> Iterator[Path]:
    """The system's own programs are left out: an update of `awk` should not end a tuning."""
    text = _with_variables(re.sub(r"(?m)(^|\s)#.*", "", text), environment)
    written = {"".join(names).rpartition("/")[2] for names in _WRITTEN.findall(text)}
    joined = re.sub(r"""["']\s*[,/]\s*["']""", "/", text)  # as in join("bin", "solver")
    for name in dict.fromkeys(re.findall(r"[\w./~+-]+", f"{text} {joined}")):
        last = name.rpartition("/")[2]
        tools = (f"{folder}/{last}" for folder in ("/bin", "/sbin", "/usr/bin", "/usr/sbin"))
        is_systems = any(name in (last, tool) and os.access(tool, os.F_OK) for tool in tools)
        if is_systems or last in written or INTERPRETER.fullmatch(last):
            continue
        # What comes before a slash may be unknown, as in $(dirname $0)/solver.
        places = [os.path.expanduser(name)] if name.startswith(("/", "~")) else []  # noqa: PTH111
        searched = environment.get("PATH", "").split(":") if "/" not in name else []
        places += [f"{folder}/{name}" for folder in (*folders, *searched) if folder]
        path = next(filter(is_code, (Path(os.path.normpath(place)) for place in places)), None)
        # The launcher of an installed Python package holds only the path of its interpreter.
        if path and not (path.parent == Path(sys.executable).parent and _script(path)):
            yield path


def _with_variables(text: str, environment: Mapping[str, str]) -> str:
    values = defaultdict(lambda: " ", environment, PWD=" ")
    for name, value in _ASSIGNMENT.findall(text):
        values[name] = Template(value).safe_substitute(values)[:4096]
    return Template(text).safe_substitute(values).replace('"/', "/")


def _imported(source: Path, folders: Sequence[str]) -> Iterator[Path]:
    """The user's own modules and packages that a file imports directly, wherever they lie."""
    nodes = list(ast.walk(parsed(source)))
    texts = [n.value for n in nodes if isinstance(n, ast.Constant) and isinstance(n.value, str)]
    added = [f"{source.parent / text}" for text in texts if 0 < len(text) < 200]  # to `sys.path`
    path = [*folders, *filter(os.path.isdir, added), *sys.path]
    for node in (node for node in nodes if isinstance(node, ast.Import | ast.ImportFrom)):
        level, above = getattr(node, "level", 0), getattr(node, "module", None) or ""
        places = [*map(str, source.parents[level - 1 : level])] if level else path
        for alias in node.names:
            yield from own_modules(f"{above}.{alias.name}".strip("."), places)


def own_modules(module: str, path: Sequence[str]) -> Iterator[Path]:
    """The files of a module and of the packages above it, unless they are installed libraries."""
    names = module.split(".")
    is_library = names[0] in sys.stdlib_module_names or module.startswith("cluster_tune")
    for depth in range(0 if is_library else len(names)):
        source = source_file(".".join(names[: depth + 1]), [*filter(None, path)])
        if source and "-packages" not in str(source):
            yield source


def definitions(source: Path, names: Collection[str]) -> str:
    """The statements in a module that define these names, without their comments and layout."""

    def defined_by(statement: ast.stmt) -> set[str]:
        own = (node for node in ast.walk(statement) if isinstance(node, ast.Name))
        stored = {name.id for name in own if isinstance(name.ctx, ast.Store)}
        return {statement.name} if hasattr(statement, "name") else stored

    return "".join(ast.unparse(s) for s in parsed(source).body if defined_by(s) & set(names))

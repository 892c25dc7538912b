"""What `init` writes: a starter job that runs as it is, or a draft for the user's own solver."""

import json
import math
import os
import re
import shlex
import sys
from collections.abc import Iterable
from importlib.resources import files
from pathlib import Path

from cluster_tune.errors import InputError
from cluster_tune.execution.conventions.template import require_no_shell
from cluster_tune.formats.help_text.options import Option
from cluster_tune.formats.instances.folders import in_folder, matching
from cluster_tune.formats.source import is_file, is_folder, split_words
from cluster_tune.space import Random
from cluster_tune.store.files import writing
from cluster_tune.tuning.drafting import draft_job
from cluster_tune.tuning.drafting.sandbox import PLACEHOLDER

_INSTANCES, _CITIES = 10, 40
_USE = re.compile(r"(?<![a-z])(train|test)", re.IGNORECASE)  # at the start of a word in a path


def write_starter(folder: Path) -> list[str]:
    """A small solver, its instances, its job and a batch script. Returns what it wrote."""
    python = shlex.quote(sys.executable)
    in_toml = json.dumps(python, ensure_ascii=False)[1:-1].replace("{", "{{").replace("}", "}}")
    contents = {
        "job.toml": _template("job.toml", in_toml),
        "tune.sh": _template("tune.sh", python),
        "solver.py": _template("solver.py", python),
    }
    for use in ("train", "test"):
        for i in range(_INSTANCES):
            rng = Random(use, i)
            cities = (f"{rng.below(1000)} {rng.below(1000)}\n" for _ in range(_CITIES))
            contents[f"instances/{use}/{i}.txt"] = "".join(cities)
    return _write(folder, contents)


def write_draft(
    folder: Path, solver: str, help_file: Path | None, instances: str | None
) -> tuple[list[str], list[Option]]:
    """A job for `solver`, a command. Its instances are dealt out for training and testing."""
    words = [_from_anywhere(word) for word in split_words(solver)]
    require_no_shell(words)
    if words[0].startswith("{") and not words[0].startswith("{{"):
        raise InputError("--solver must begin with the program")
    paths = _instance_paths(instances) if instances else []
    halves = zip(("train.txt", "test.txt"), _split(paths) if paths else (), strict=False)
    lists = {
        name: "".join(sorted(os.path.relpath(path, folder.resolve()) + "\n" for path in half))
        for name, half in halves
        if half
    }
    _refuse_existing(folder, ["job.toml", "tune.sh", *lists])
    lines = [f'{name.removesuffix(".txt")} = {{ list = "{name}" }}' for name in lists]
    lines = lines or [f'{use} = "instances/{use}" # put them here' for use in ("train", "test")]
    smallest = min(map(Path, paths), key=lambda path: path.stat().st_size or math.inf, default=None)
    job, options = draft_job(words, help_file, lines, smallest)
    batch = _template("tune.sh", shlex.quote(sys.executable))
    return _write(folder, {"job.toml": job, "tune.sh": batch} | lists), options


def _from_anywhere(word: str) -> str:
    """A word of a job's command. The job lies in another folder than the current one."""
    if ("/" in word or "." in word) and is_file(Path(word).expanduser()):
        word = str(Path(word).expanduser().absolute())
    if word == "{params}" or PLACEHOLDER.search(word):
        return word
    return word.replace("{", "{{").replace("}", "}}")


def _instance_paths(pattern: str) -> list[str]:
    found = (in_folder if is_folder(Path(pattern).expanduser()) else matching)(pattern, Path.cwd())
    if not found:
        raise InputError(f"no instances: no file matches {pattern}")
    return [each.given for each in found]


def _split(paths: list[str]) -> tuple[list[str], list[str]]:
    """For training and for testing: as the user's folders or names say, or else at random."""
    shared = len(Path(os.path.commonpath(paths)).parts)
    found = {path: _USE.search("/".join(Path(path).parts[shared:])) for path in paths}
    uses = {path: match[0].lower() for path, match in found.items() if match}
    if len(set(uses.values())) == 2:
        test = {path for path, use in uses.items() if use == "test"}
        return [path for path in paths if path not in test], list(test)
    paths = list(Random("init").shuffled(paths))  # names often sort by size, or alternate in kind
    return paths[::2], paths[1::2]


def _template(name: str, python: str) -> str:
    return (files(__package__) / "templates" / name).read_text("utf-8").replace("@PYTHON@", python)


def _refuse_existing(folder: Path, names: Iterable[str]) -> None:
    for name in names:
        if (folder / name).exists():
            raise InputError("it exists already; choose another folder", folder / name)


def _write(folder: Path, contents: dict[str, str]) -> list[str]:
    """It writes nothing if any of the files exists."""
    _refuse_existing(folder, contents)
    with writing(folder):
        for name, content in contents.items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_text(content, "utf-8")
        script = folder / "tune.sh"
        script.chmod(script.stat().st_mode | 0o100)
    return list(dict.fromkeys(name.split("/")[0] for name in contents))

"""What `init` writes: a starter job that runs as it is, or a draft for the user's own solver."""

import json
import os
import re
import shlex
import subprocess
import sys
from importlib.resources import files
from pathlib import Path

from cluster_tune.errors import InputError, shown
from cluster_tune.formats.help_text.job import DraftedJob, draft_job
from cluster_tune.formats.help_text.options import parse_options
from cluster_tune.formats.instances.folders import accent_hint, in_folder, matching
from cluster_tune.formats.source import command_words, is_file, is_folder, read_text
from cluster_tune.space import Random
from cluster_tune.store.files import writing

_INSTANCES, _CITIES = 10, 40
_HELP_SECONDS = 60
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
) -> tuple[list[str], DraftedJob]:
    """A job for `solver`, a command. Its instances are dealt out for training and testing."""
    words = [_from_anywhere(word) for word in command_words(solver)]
    help_text = read_text(help_file) if help_file else _help_text(words, "--help")
    if not help_file and not parse_options(help_text):
        help_text = _help_text(words, "-h")
    lists = _instance_lists(instances, folder) if instances else {}
    lines = [f'{name.removesuffix(".txt")} = {{ list = "{name}" }}' for name in lists]
    lines = lines or [f'{use} = "instances/{use}" # put them here' for use in ("train", "test")]
    example = Path(lists.get("train.txt", "").partition("\n")[0]).name
    drafted = draft_job(words, help_text, "\n".join(lines), example)
    if not drafted.tuned and not drafted.left_out:
        ending = "".join(help_text.strip().splitlines()[-1:])  # it may be the solver's own error
        raise InputError(
            f"the help text, which ends in {shown(ending)}, lists no option. If the solver has "
            "a longer one, save it and pass it as --help-text",
            help_file,
        )
    batch = _template("tune.sh", shlex.quote(sys.executable))
    return _write(folder, {"job.toml": drafted.text, "tune.sh": batch} | lists), drafted


def _from_anywhere(word: str) -> str:
    """The job lies in another folder than the one that the command was typed in."""
    is_path = ("/" in word or "." in word) and is_file(Path(word).expanduser())
    return str(Path(word).expanduser().absolute()) if is_path else word


def _help_text(words: list[str], flag: str) -> str:
    """Solvers print it on either stream, and some then exit with an error."""
    try:
        return subprocess.run(
            [*words, flag],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            errors="replace",
            timeout=_HELP_SECONDS,
            env=os.environ | {"COLUMNS": "500"},
        ).stdout
    except OSError as error:
        raise InputError(f"cannot run {words[0]}: {error.strerror}") from None
    except subprocess.TimeoutExpired:
        raise InputError(f"{words[0]} {flag} did not end within {_HELP_SECONDS} s") from None


def _instance_lists(pattern: str, folder: Path) -> dict[str, str]:
    found = (in_folder if is_folder(Path(pattern).expanduser()) else matching)(pattern, Path.cwd())
    if not found:
        raise InputError(f"no instances: no file matches {pattern}{accent_hint(pattern, Path())}")
    halves = zip(("train.txt", "test.txt"), _split([each.given for each in found]), strict=True)
    return {
        name: "".join(sorted(os.path.relpath(path, folder.resolve()) + "\n" for path in half))
        for name, half in halves
        if half
    }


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


def _write(folder: Path, contents: dict[str, str]) -> list[str]:
    """It writes nothing if any of the files exists."""
    for name in contents:
        if (folder / name).exists():
            raise InputError("it exists already; choose another folder", folder / name)
    with writing(folder):
        for name, content in contents.items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_text(content, "utf-8")
        script = folder / "tune.sh"
        script.chmod(script.stat().st_mode | 0o100)
    return list(dict.fromkeys(name.split("/")[0] for name in contents))

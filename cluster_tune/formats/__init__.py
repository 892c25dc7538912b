"""Job files and other tools' files, read into one `Job`. Formats are told apart by content."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any

from cluster_tune.errors import InputError
from cluster_tune.formats.documents import parse_toml
from cluster_tune.formats.node import Node
from cluster_tune.formats.settings import check_options, split_command_line
from cluster_tune.formats.source import is_file, read_text
from cluster_tune.formats.toml.job import read_toml_job, read_toml_space
from cluster_tune.job import Job
from cluster_tune.space import Space

__all__ = ["job_from_dict", "read_command_line", "read_job", "read_space"]

_TOML = re.compile(
    r"^[ \t]*(?:\[+[ \t]*(?:target|parameters|instances|tuners)\b"
    r"|target(?:[ \t]*=[ \t]*\{|\.(?:command|wrapper|function|builtin)[ \t]*=(?!=)))",
    re.M,
)


def read_job(path: str | PathLike[str]) -> Job:
    """A TOML job, or an irace, ParamILS or SMAC scenario. R code in irace's files is run, by R."""
    return _job(read_text(Path(path)), Path(path), {}, ())


def read_command_line(words: Sequence[str], own_options: Iterable[str] = ()) -> Job:
    """A job's file, and any options of the tool whose scenario it is.

    As in irace, options alone will do. `own_options` are offered in place of a mistyped one.
    """
    file, options = split_command_line(words)
    if file is None and not options:
        raise InputError("name a job, or a scenario")
    usual = Path("scenario.txt")
    text = read_text(file or usual) if file or is_file(usual) else ""
    return _job(text, file or usual, options, own_options)


def _job(text: str, file: Path, options: Mapping[str, str], own_options: Iterable[str]) -> Job:
    folder = file.parent.resolve()
    if _is_toml(file, text):
        check_options(options, {}, own_options)
        job = read_toml_job(parse_toml(text, file), folder, _name(file, folder))
        return replace(job, file=str(folder / file.name))
    from cluster_tune.formats.scenarios import OPTIONS, scenario_reader

    reader = scenario_reader(text, file, options)
    if reader is None:
        raise InputError("it is not a TOML job, or an irace, ParamILS or SMAC scenario", file)
    check_options(options, OPTIONS[reader], own_options)
    job = reader(text, file, folder, options).job(_name(file, folder))
    return job if options else replace(job, file=str(folder / file.name))


def _name(file: Path, folder: Path) -> str:
    """The file's name, with the folder's in place of the word "scenario" at its start."""
    return re.sub("^scenario", lambda word: folder.name or word[0], file.stem, flags=re.IGNORECASE)


def job_from_dict(mapping: Mapping[str, Any], folder: str | PathLike[str], name: str) -> Job:
    """A job with the keys of a TOML job. None stands for a key that is left out."""
    return read_toml_job(Node(mapping), Path(folder).resolve(), name)


def read_space(path: str | PathLike[str]) -> Space:
    """The space of a parameter file, job or scenario. It needs no instances, and runs no code."""
    file = Path(path)
    text, folder = read_text(file), file.parent.resolve()
    if _is_toml(file, text):
        return read_toml_space(parse_toml(text, file), folder, [])
    from cluster_tune.formats.parameter_files import parse_parameter_file
    from cluster_tune.formats.scenarios import scenario_reader

    if reader := scenario_reader(text, file):
        return reader(text, file, folder, {}).space()
    return parse_parameter_file(text, file, [])


def _is_toml(file: Path, text: str) -> bool:
    return file.suffix.lower() == ".toml" or bool(_TOML.search(text))

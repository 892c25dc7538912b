"""Job files and other tools' files, read into one `Job`. Formats are told apart by content."""

import re
from collections.abc import Mapping
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any

from cluster_tune.errors import InputError
from cluster_tune.formats.documents import parse_toml
from cluster_tune.formats.node import Node
from cluster_tune.formats.source import read_text
from cluster_tune.formats.toml.job import read_toml_job, read_toml_space
from cluster_tune.job import Job
from cluster_tune.space import Space

__all__ = ["job_from_dict", "read_job", "read_space"]

_TOML = re.compile(
    r"^[ \t]*(?:\[+[ \t]*(?:target|parameters|instances|tuners)\b"
    r"|target(?:[ \t]*=[ \t]*\{|\.\w+[ \t]*=(?!=)))",
    re.M,
)


def read_job(path: str | PathLike[str]) -> Job:
    """A TOML job, or an irace, ParamILS or SMAC scenario."""
    file = Path(path)
    text, folder = read_text(file), file.parent.resolve()
    name = (folder.name if file.name.lower().startswith("scenario") else "") or file.stem
    if _is_toml(file, text):
        job = read_toml_job(parse_toml(text, file), folder, name)
        return replace(job, file=str(folder / file.name))
    from cluster_tune.formats.scenarios import scenario_reader

    reader = scenario_reader(text, file)
    if reader is None:
        raise InputError("it is not a TOML job, or an irace, ParamILS or SMAC scenario", file)
    return reader(text, file, folder).job(name)


def job_from_dict(mapping: Mapping[str, Any], folder: str | PathLike[str], name: str) -> Job:
    """A job with the keys of a TOML job. None stands for a key that is left out."""
    return read_toml_job(Node(mapping), Path(folder).resolve(), name)


def read_space(path: str | PathLike[str]) -> Space:
    """The space of a parameter file, job or scenario, whose instances need not exist."""
    file = Path(path)
    text, folder = read_text(file), file.parent.resolve()
    if _is_toml(file, text):
        return read_toml_space(parse_toml(text, file), folder, [])
    from cluster_tune.formats.parameter_files import parse_parameter_file
    from cluster_tune.formats.scenarios import scenario_reader

    reader = scenario_reader(text, file)
    return reader(text, file, folder).space() if reader else parse_parameter_file(text, file, [])


def _is_toml(file: Path, text: str) -> bool:
    return file.suffix.lower() == ".toml" or bool(_TOML.search(text))

"""Other tools' parameter files, told apart by their first line."""

import re
from pathlib import Path

from cluster_tune.errors import InputError
from cluster_tune.formats.configspace import parse_configspace
from cluster_tune.formats.documents import parse_json, parse_yaml
from cluster_tune.formats.evoca import parse_evoca
from cluster_tune.formats.irace.parameters import parse_irace_parameters
from cluster_tune.formats.paramils.pcs import parse_pcs
from cluster_tune.formats.source import lines
from cluster_tune.space import Space


def parse_parameter_file(text: str, file: Path, notices: list[str], paramils: bool = True) -> Space:
    """Without `paramils`, the file is known to be SMAC's even if ParamILS could read it."""
    number, first = next(lines(text, "#"), (0, ""))
    if not first:
        raise InputError("it has no parameters", file)
    if re.match(r'\{\s*(?:"|$)', first):
        return parse_configspace(parse_json(text, file), file, notices)
    if re.search(r"^hyperparameters *:", text, re.MULTILINE):
        return parse_configspace(parse_yaml(text, file), file, notices)
    if first.isdigit():
        return parse_evoca(text, file)
    if re.match(r"""[^\s"'{[|]++\s*+["']|\[(?:global|forbidden)\]""", first, re.IGNORECASE):
        return parse_irace_parameters(text, file)
    if re.search(r"[{[|]|:$", first):
        return parse_pcs(text, file, notices, paramils)
    raise InputError(
        "it is not a job, a scenario, or a parameter file of irace, ParamILS, SMAC, EvoCa or "
        "ConfigSpace",
        file,
        number,
    )

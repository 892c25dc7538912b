"""Which tool a scenario was written for."""

import re
from pathlib import Path

from cluster_tune.formats.irace import scenario as irace_scenario
from cluster_tune.formats.irace.scenario import IraceScenario
from cluster_tune.formats.paramils import scenario as paramils_scenario
from cluster_tune.formats.paramils.scenario import ParamIlsScenario

_SETTING = re.compile(r"^[ \t]*+([\w-]++)[ \t]*+(?:=(?!=)|<-)", re.MULTILINE)
_SHARED = ("seed", "deterministic", "instances", "execDir", "testInstances", "digits")


def scenario_reader(text: str, file: Path) -> type[IraceScenario | ParamIlsScenario] | None:
    # `digits = 2` also ends an irace parameter file.
    names = set(_SETTING.findall(text)).difference(_SHARED)
    keys = {paramils_scenario.KEYS.get(paramils_scenario.folded(name)) for name in names}
    if keys & {"algo", "paramfile", "run_obj"}:
        return ParamIlsScenario
    # irace has a default for every setting, so its own scenario.txt may hold none.
    known = names.intersection(irace_scenario.KEYS) or file.name == "scenario.txt"
    return IraceScenario if known else None

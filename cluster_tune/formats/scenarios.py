"""Which tool a scenario was written for."""

import re

from cluster_tune.formats import irace_scenario, paramils_scenario
from cluster_tune.formats.irace_scenario import IraceScenario
from cluster_tune.formats.paramils_scenario import ParamIlsScenario

_SETTING = re.compile(r"^[ \t]*+([\w-]++)[ \t]*+(?:=|<-)", re.MULTILINE)
_SHARED = ("seed", "deterministic", "instances", "execDir", "testInstances", "digits")


def scenario_reader(text: str) -> type[IraceScenario | ParamIlsScenario] | None:
    # `digits = 2` also ends an irace parameter file.
    names = set(_SETTING.findall(text)).difference(_SHARED)
    keys = {paramils_scenario.KEYS.get(paramils_scenario.folded(name)) for name in names}
    if keys & {"algo", "paramfile", "run_obj"}:
        return ParamIlsScenario
    return IraceScenario if names.intersection(irace_scenario.KEYS) else None

"""Which tool a scenario, and the options beside it, were written for."""

import re
from collections.abc import Iterable
from pathlib import Path

from cluster_tune.formats.irace import settings as irace
from cluster_tune.formats.irace.scenario import IraceScenario
from cluster_tune.formats.paramils import settings as paramils
from cluster_tune.formats.paramils.scenario import ParamIlsScenario
from cluster_tune.formats.settings import folded

ScenarioKind = type[IraceScenario | ParamIlsScenario]

OPTIONS: dict[ScenarioKind, dict[str, str]] = {
    IraceScenario: irace.OPTIONS,
    ParamIlsScenario: paramils.OPTIONS,
}

# A name and its sign. SMAC also takes a space alone, but `algo categorical {…}` is a parameter.
_SETTING = re.compile(
    r"(?:^|;)[ \t]*+([\w-]++)[ \t]*+(=(?!=)|<<?-|:|(?<=[ \t])(?=[\w./$~])(?!\w+ *[\[{]))", re.M
)
_SHARED = ("seed", "deterministic", "instances", "execDir", "testInstances", "digits", "agree")
_ESSENTIAL = {"algo", "paramfile", "run_obj"}
_R = re.compile(
    r"""^[ \t]*+(?:(?:source|include\.scenario)\s*\(|(?:instances|execDir)\s*(?:=|<-))""", re.M
)


def scenario_reader(text: str, file: Path, options: Iterable[str] = ()) -> ScenarioKind | None:
    """The tool that has the most of the file's settings. R functions may use any names inside."""
    settings = _SETTING.findall(text)
    # `digits = 2` also ends an irace parameter file.
    in_r = {name for name, sign in settings if sign in ("=", "<-", "<<-")}.difference(_SHARED)
    for_irace = in_r.intersection(irace.KEYS).difference(irace.REFUSED)
    plain = [name for name, sign in settings if "<" not in sign and len(name) > 1]
    for_paramils = {paramils.KEYS.get(folded(name)) for name in (*plain, *options)} - {None}
    essential = for_paramils & _ESSENTIAL
    if essential and (len(essential) > 1 or not for_irace) and len(for_paramils) > len(for_irace):
        only_an_option = not text.strip() and essential == {"paramfile"}  # irace has -p too
        return IraceScenario if only_an_option else ParamIlsScenario
    # irace has a default for every setting, so its own scenario.txt may hold none.
    if in_r.intersection(irace.KEYS) or _R.search(text) or file.name == "scenario.txt":
        return IraceScenario
    return None

"""irace's settings, from a scenario and from the command line."""

import os
import re
from collections.abc import Mapping
from pathlib import Path

from cluster_tune.errors import InputError, shown, suggestion
from cluster_tune.execution.r.session import Session, require_r
from cluster_tune.formats.irace.r_script import Code, assignments
from cluster_tune.formats.settings import Settings, folded
from cluster_tune.formats.source import is_file, located, resolve, spelled_number

_IRACE_1 = "it is irace 1's, which calls its runner otherwise; write '{}' as in irace 4"
REFUSED = {
    "batchmode": "the target runner must run the target itself, and cluster-tune submits the jobs",
    "targetRunnerParallel": "cluster-tune spreads the runs itself; give only a 'targetRunner'",
    "hookRun": _IRACE_1.format("targetRunner"),
    "hookEvaluate": _IRACE_1.format("targetEvaluator"),
    "instanceDir": _IRACE_1.format("trainInstancesDir"),
    "instanceFile": _IRACE_1.format("trainInstancesFile"),
    "candidatesFile": _IRACE_1.format("configurationsFile"),
    "timeBudget": _IRACE_1.format("maxTime"),
}
_PATHS = """parameterFile forbiddenFile configurationsFile execDir trainInstancesDir
    trainInstancesFile testInstancesDir testInstancesFile targetRunner targetRunnerLauncher
    targetEvaluator"""
_NUMBERS = """digits targetRunnerRetries targetRunnerTimeout aclib deterministic maxExperiments
    minExperiments maxTime seed capping elitist boundMax boundDigits boundPar parallel agree"""
_OTHERS = """targetRunnerLauncherArgs targetCmdline instances testInstances parameters
    initConfigurations forbiddenExps repairConfiguration testType"""
# These only steer irace's own search or output.
_STEERING = """scenarioFile logFile recoveryFile sampleInstances testNbElites testIterationElites
    firstTest blockSize eachTest targetRunnerData budgetEstimation minMeasurableTime
    loadBalancing mpi quiet debugLevel softRestart softRestartThreshold elitistNewInstances
    elitistLimit cappingAfterFirstTest cappingType boundType boundAsTimeout postselection
    nbIterations nbExperimentsPerIteration minNbSurvival nbConfigurations mu confidence"""
# These steer crace, which reads irace's files. Its scenarios are known by them.
_CRACE = """domType logDir logLevel recoveryDir testExperimentSize testParallel bindCores
    modelUpdateByStep sampleInsStrict sampleInsFrequency instancePatience globalModel aggressiveTest
    boundMaxDEV shuffleInstances shuffleInstancesOnNew shuffleInstancesOnTest eliteInstances
    expectInstances modelUpdateBySampling eliteRef maxNbElites"""
PATHS, NUMBERS = _PATHS.split(), _NUMBERS.split()
_DECISIVE = (*REFUSED, *PATHS, *NUMBERS, *_OTHERS.split())
KEYS = (*_DECISIVE, *_STEERING.split(), *_CRACE.split())
# Each option of irace's command line, folded, and its setting.
OPTIONS = {folded(key): key for key in KEYS} | {
    "p": "parameterFile",
    "paramfile": "parameterFile",
    "l": "logFile",
    "e": "elitist",
    "q": "quiet",
    "testnumelites": "testNbElites",
    "iterations": "nbIterations",
    "experimentsperiteration": "nbExperimentsPerIteration",
    "minsurvival": "minNbSurvival",
    "numconfigurations": "nbConfigurations",
}
_TEXTS = ("parameters", "initConfigurations", "forbiddenExps")  # which R gives as lines
_CHANGES_THE_SPACE = re.compile(r"parameter|forbidden|digits|include\.scenario|local|assign|eval")


class IraceSettings(Settings):
    """A scenario is an R script. Plain assignments are read here, and R evaluates the rest."""

    def __init__(self, text: str, file: Path, folder: Path, options: Mapping[str, str]) -> None:
        super().__init__(file)
        self.folder, self._options = folder, options
        self.session: Session | None = None  # R, once it has evaluated the scenario
        self._statements = list(assignments(text, file))
        self._line_of = {name: line for line, name, _ in self._statements}
        self._take({name: value for _, name, value in self._statements if name})

    def _take(self, values: Mapping[str, object]) -> None:
        for name, value in values.items():
            if name.startswith("."):  # the script's own variable
                continue
            node = self.add(name, name, _typed(name, value), self._line_of.get(name))
            own = isinstance(value, Code) and value.text.startswith("function")
            if name not in KEYS and not own and (hint := suggestion(name, KEYS, cutoff=0.8)):
                raise node.error(f"unknown setting '{name}'{hint}")
        for option, typed in self._options.items():
            key = OPTIONS[folded(option)]
            self.add_option(key, option, _typed(key, self._from_here(key, typed)))

    def _from_here(self, key: str, typed: str) -> str:
        """An option's path starts from the current folder, and a setting's from the scenario's."""
        here = Path.cwd()
        if key not in PATHS or not typed or here == self.folder or typed.startswith(("/", "~")):
            return typed
        is_command = key.startswith("target") and "/" not in typed and not is_file(here / typed)
        return typed if is_command else f"./{os.path.relpath(resolve(here, typed), self.folder)}"

    def evaluate(self) -> None:
        """Have R evaluate the scenario, if a setting that matters is more than a literal."""
        functions = {name for _, name, value in self._statements if isinstance(value, Code)}
        for line, name, value in self._statements:
            names_function = name in _DECISIVE and isinstance(value, str) and value in functions
            if names_function or (isinstance(value, Code) and name in ("", *_DECISIVE)):
                if name and self.peek(name).document is None:
                    continue  # an option overrides it
                with located(self.file, line):
                    require_r(f"'{name}', {value!r}," if name else repr(value))
                break
        else:
            return
        self.session = Session(str(self.folder / self.file.name))
        with located(self.file):
            values = self.session.call("read_settings") or {}
        self._take({name: _from_r(name, value) for name, value in values.items()})
        self.mark_used(*set(values).difference(KEYS))  # the script's own helpers

    def require_plain_space(self) -> None:
        """For `space`, which never runs code: refuse what would make it show a wrong space."""
        keys = ("parameters", "parameterFile", "forbiddenFile", "forbiddenExps", "digits")
        for line, name, value in self._statements:
            if isinstance(value, Code) and (
                name in keys or (not name and _CHANGES_THE_SPACE.search(value.text))
            ):
                message = (
                    f"only R can tell the parameters from {shown(value.text)}, and this "
                    "command never runs code; name the parameter file, or use `check`"
                )
                raise InputError(message, self.file, line)

    @property
    def of_crace(self) -> bool:
        return any(key in self._line_of or self.peek(key) for key in _CRACE.split())

    def count(self, key: str) -> int | None:
        """irace writes 0 for a setting that is off."""
        return self[key].whole(0, default=0) or None

    def seconds(self, key: str) -> float | None:
        return None if self[key].value == 0 else self[key].positive()

    def code(self, key: str) -> str | None:
        """The source of a setting that is an R function."""
        value = self[key].value
        return value.text if isinstance(value, Code) else None

    def named_file(self, key: str, default: str | None = None) -> Path:
        """irace looks for a default file in the current folder, and we also beside the scenario."""
        node = self[key]
        path = resolve(self.folder, node.text() if node or not default else default)
        if not is_file(path) and not node and default and is_file(Path.cwd() / default):
            return Path.cwd() / default
        return node.file(path)


def _typed(key: str, value: object) -> object:
    """irace takes "" as not set, and a number in quotes as that number."""
    if isinstance(value, str) and key in NUMBERS:
        flag = {"TRUE": 1, "FALSE": 0, "NA": None, "": None}.get(value.upper(), value)
        return flag if (number := spelled_number(value)) is None else number
    return None if value == "" else value


def _from_r(key: str, value: object) -> object:
    if isinstance(value, dict):
        return Code(value["code"][0])
    if not isinstance(value, list) or key in ("instances", "testInstances"):
        return value
    return "\n".join(value) if key in _TEXTS else value[0] if len(value) == 1 else value

"""An irace 3 or 4 scenario, with the files that it names."""

import posixpath
import re
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

from cluster_tune.formats import instances
from cluster_tune.formats.irace.configurations import read_configurations
from cluster_tune.formats.irace.parameters import DEFAULT_DIGITS, parse_irace_parameters
from cluster_tune.formats.irace.r_script import assignments
from cluster_tune.formats.node import Node
from cluster_tune.formats.settings import Settings, scenario_budget
from cluster_tune.formats.source import (
    is_file,
    is_folder,
    read_text,
    resolve,
    shown,
    split_words,
    suggestion,
)
from cluster_tune.job import Command, Instance, Job, Target
from cluster_tune.space import Calibration, Space

REFUSED = {
    "targetEvaluator": "the target runner itself must print each run's cost",
    "repairConfiguration": "it is R code; forbid the combinations, or use dependent bounds",
    "batchmode": "the target runner must run the target itself, and cluster-tune submits the jobs",
    "parameters": "it is R code; put the parameters in a 'parameterFile'",
    "initConfigurations": "it is R code; put them in a 'configurationsFile'",
    "forbiddenExps": "it is R code; list them under [forbidden] in the parameter file",
    "hookRun": "it is irace 1's, whose arguments differ; write a 'targetRunner'",
}
KEYS = (
    *REFUSED,
    *re.findall(
        r"\w+",
        """parameterFile forbiddenFile configurationsFile digits execDir instances testInstances
        trainInstancesDir trainInstancesFile testInstancesDir testInstancesFile targetRunner
        targetRunnerLauncher targetRunnerLauncherArgs targetCmdline targetRunnerRetries
        targetRunnerTimeout aclib deterministic maxExperiments minExperiments maxTime seed boundMax
        boundDigits boundPar

        scenarioFile logFile recoveryFile sampleInstances testNbElites testIterationElites testType
        firstTest blockSize eachTest targetRunnerData targetRunnerParallel budgetEstimation
        minMeasurableTime parallel loadBalancing mpi quiet debugLevel softRestart
        softRestartThreshold elitist elitistNewInstances elitistLimit capping cappingAfterFirstTest
        cappingType boundType boundAsTimeout postselection nbIterations nbExperimentsPerIteration
        minNbSurvival nbConfigurations mu confidence""",
    ),
)
_ARGUMENTS = "{configurationID} {instanceID} {seed} {instance} {bound} {targetRunnerArgs}"
_PLACEHOLDERS = (*_ARGUMENTS.split(), "{targetRunner}")


class IraceScenario:
    """Paths are relative to the scenario's folder, as in irace."""

    def __init__(self, text: str, file: Path, folder: Path) -> None:
        self.folder, self.settings = folder, Settings(file)
        self.notices: list[str] = []
        for line, name, value in assignments(text, file):
            if name in KEYS:
                self.settings.add(name, name, None if value == "" else value, line)
            elif not name.startswith(".") and (hint := suggestion(name, KEYS, cutoff=0.8)):
                raise self.settings.add(name, name, value, line).error(
                    f"unknown setting '{name}'{hint}"
                )
            elif not name.startswith("."):  # the script's own variable, to be listed as unused
                self.settings.add(name, name, value, line)

    def _file(self, key: str, default: str | None = None) -> Path:
        node = self.settings[key]
        path = resolve(self.folder, node.text() if node or not default else default)
        if not is_file(path):
            raise node.error(f"'{key}': there is no file {path}")
        return path

    def _count(self, key: str) -> int | None:
        """irace writes 0 for a setting that is off."""
        return (self.settings[key].whole(0) or None) if self.settings[key] else None

    def _seconds(self, key: str) -> float | None:
        return None if self.settings[key].value == 0 else self.settings[key].positive()

    def space(self) -> Space:
        settings = self.settings
        settings.refuse({key: REFUSED[key] for key in ("parameters", "forbiddenExps")})
        file = self._file("parameterFile", "parameters.txt")
        digits = settings["digits"].whole(0, 15) if settings["digits"] else DEFAULT_DIGITS
        forbidden = self._file("forbiddenFile") if settings["forbiddenFile"] else None
        return parse_irace_parameters(read_text(file), file, digits, forbidden)

    def job(self, name: str) -> Job:
        settings, notices = self.settings, self.notices
        settings.refuse(REFUSED)
        space = self.space()
        workdir = resolve(self.folder, settings["execDir"].text() if settings["execDir"] else ".")
        if not is_folder(workdir):
            raise settings["execDir"].error(f"'execDir': there is no folder {workdir}")
        target = self._target(workdir, space)
        train = instances.distinct(self._instances("train", workdir), "training", notices)
        test = instances.distinct(self._instances("test", workdir), "test", notices)
        with settings.peek("testInstancesFile").blame():
            instances.check_sets(train, test, notices)
        starts: tuple[Calibration, ...] = ()
        if settings["configurationsFile"]:
            file = self._file("configurationsFile")
            if starts := read_configurations(file, space, notices):
                space = _with_default(space, starts[0])
                notices.append(f"The first configuration in {file.name} is taken as the default.")
        runs = self._count("maxExperiments") or self._count("minExperiments")
        budget = scenario_budget(runs, self._seconds("maxTime"), notices)
        seed = settings["seed"].whole(0) if settings["seed"] else 1
        told = (*notices, *settings.unused())
        return Job(
            name, target, space, train, budget, seed=seed, starts=starts, test=test, notices=told
        )

    def _target(self, workdir: Path, space: Space) -> Target:
        bound, aclib = self._seconds("boundMax"), self._count("aclib")
        if aclib and any((p.switch or "").split() != [f"-{p.name}"] for p in space.parameters):
            raise self.settings["aclib"].error("with 'aclib', each switch must be \"-name \"")
        par = (self._seconds("boundPar") or 1) if bound else 1
        capping = bound is not None and self._capping()
        # Otherwise `bound` may be a very good cost, which a failure must not get.
        timed = capping or par > 1
        command = Command(
            tuple(self._words(bounded=bound is not None, aclib=bool(aclib))),
            "aclib" if aclib else "irace",
            workdir=str(workdir),
            cost="runtime" if timed else "reported",
            bound_digits=min(self._count("boundDigits") or 0, 15),
            retries=self._count("targetRunnerRetries") or 0,
        )
        return Target(
            command,
            str(self.folder),
            deterministic=bool(self._count("deterministic")),
            cutoff=bound or self._seconds("targetRunnerTimeout"),
            failure_cost=par * bound if bound and timed else None,
            capping=capping,
        )

    def _capping(self) -> bool:
        if self.settings["capping"]:
            return bool(self._count("capping"))
        return self._seconds("maxTime") is not None and self.settings.peek("elitist").value != 0

    def _words(self, bounded: bool, aclib: bool) -> list[str]:
        settings = self.settings
        runner = str(self._file("targetRunner", "target-runner"))
        node = settings["targetCmdline"] or settings["targetRunnerLauncherArgs"]
        line = node.text() if node else _ARGUMENTS
        if not settings["targetCmdline"] and node:  # irace 3's stands for all the arguments
            line = line.replace("{targetRunnerArgs}", _ARGUMENTS)
        for placeholder in re.findall(r"\{\w+\}", line):
            if placeholder not in _PLACEHOLDERS:
                hint = suggestion(placeholder, _PLACEHOLDERS)
                raise node.error(f"unknown placeholder {shown(placeholder)}{hint}")
        if "{targetRunnerArgs}" not in line:
            raise node.error(f"'{node.name}' must hold {{targetRunnerArgs}}")
        with node.blame():
            words = [] if aclib else split_words(line if bounded else line.replace("{bound}", ""))
        if not settings["targetRunnerLauncher"]:
            return [runner, *(word for word in words if word != "{targetRunner}")]
        launcher = settings["targetRunnerLauncher"].text()
        if "/" in launcher or is_file(resolve(self.folder, launcher)):
            launcher = str(self._file("targetRunnerLauncher"))
        named = any("{targetRunner}" in word for word in words)
        words = words if named else ["{targetRunner}", *words]
        return [launcher, *(word.replace("{targetRunner}", runner) for word in words)]

    def _instances(self, which: str, workdir: Path) -> list[Instance]:
        inline = self.settings["instances" if which == "train" else "testInstances"]
        folder, listing = (self.settings[f"{which}Instances{end}"] for end in ("Dir", "File"))
        blamed = inline or listing or folder
        with blamed.blame():
            if inline:
                rows = (split_words(str(item.scalar())) for item in inline.items())
                found = instances.limited(instances.as_written(r, [workdir]) for r in rows if r)
            elif listing:
                found = self._listed(self._file(listing.name), folder, workdir)
            elif folder or which == "train":
                found = instances.in_folder(folder.text() if folder else "Instances", self.folder)
            else:
                return []
        if not found:
            place = resolve(self.folder, str(blamed.value or "Instances"))
            empty = f"'{inline.name}' is empty" if inline else f"{place} is missing or empty"
            raise blamed.error(f"no instances: {empty}")
        return found

    def _listed(self, file: Path, folder: Node, workdir: Path) -> list[Instance]:
        prefix = folder.text() if folder else "Instances"
        rows = list(instances.listed_words(file, [resolve(self.folder, prefix), workdir]))
        if folder or self._within(prefix, rows):
            paths = ((posixpath.join(prefix, row[0].lstrip("/")), row[1:]) for row in rows)
            return [instances.at_path(path, self.folder, extra) for path, extra in paths]
        return [instances.as_written(row, [workdir]) for row in rows]

    def _within(self, prefix: str, rows: Iterable[list[str]]) -> bool:
        """irace 3 looks in ./Instances unless told otherwise, and irace 4 does not."""
        return all(is_file(resolve(self.folder, f"{prefix}/{row[0]}")) for row in rows)


def _with_default(space: Space, calibration: Calibration) -> Space:
    """irace's parameters have no defaults: its users list theirs as the first configuration."""
    pairs = zip(space.parameters, calibration, strict=True)
    return Space((replace(p, default=value) for p, value in pairs), space.forbidden)

"""An irace 3 or 4 scenario, with the files that it names."""

import re
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Literal

from cluster_tune.errors import shown
from cluster_tune.execution.r.rules import with_r
from cluster_tune.formats.instances import distinct_sets
from cluster_tune.formats.instances.lists import find, listed_lines
from cluster_tune.formats.irace import parameters
from cluster_tune.formats.irace.instances import read_instances
from cluster_tune.formats.irace.settings import REFUSED, IraceSettings
from cluster_tune.formats.irace.target import read_target
from cluster_tune.formats.rules.expressions import Vocabulary
from cluster_tune.formats.settings import scenario_budget
from cluster_tune.formats.source import located, read_text, resolve
from cluster_tune.job import Cluster, Job
from cluster_tune.space import Calibration, Space
from cluster_tune.space.r_code import RCode

_ACLIB_DIGITS = 15


class IraceScenario:
    """Reads a scenario into a space or a job. Paths start from its folder, as in irace."""

    def __init__(self, text: str, file: Path, folder: Path, options: Mapping[str, str]) -> None:
        self.settings = IraceSettings(text, file, folder, options)
        self.notices: list[str] = []

    def space(self) -> Space:
        """The space alone, for which no code is run."""
        self.settings.require_plain_space()
        return self._space()

    def _space(self) -> Space:
        settings = self.settings
        if settings["parameters"]:
            text, file = settings["parameters"].text(), Path(f"{settings.file}, 'parameters'")
        else:
            file = settings.named_file("parameterFile", "parameters.txt")
            text = read_text(file)
        digits = _ACLIB_DIGITS if settings.count("aclib") else parameters.DEFAULT_DIGITS
        digits = settings["digits"].whole(0, 15, digits)
        listed = settings.named_file("forbiddenFile") if settings["forbiddenFile"] else None
        space = parameters.parse_irace_parameters(text, file, digits, listed)
        vocabulary, more = Vocabulary(space.parameters, "irace"), settings["forbiddenExps"]
        with more.blame():
            lines = (line for item in more.items() for line in item.text().split("\n"))
            forbidden = (
                *space.forbidden,
                *(parameters.parse_rule(line, vocabulary) for line in lines),
            )
        repair = settings["repairConfiguration"]
        source = settings.code("repairConfiguration") or repair.value
        if repair and settings.session and not settings.code("repairConfiguration"):
            raise repair.error("'repairConfiguration' must be a function")
        script = settings.session.script if settings.session else None
        return Space(space.parameters, forbidden, RCode(script, source))

    def job(self, name: str) -> Job:
        settings, notices = self.settings, self.notices
        settings.evaluate()
        settings.refuse(REFUSED)
        space = self._space()
        with located(settings.file):
            space = with_r(space, settings.session)
        workdir = self._workdir()
        target = read_target(settings, workdir, space)
        listed = [read_instances(settings, which, workdir, notices) for which in ("train", "test")]
        with settings.peek("testInstancesFile").blame():
            train, test = distinct_sets(listed[0], listed[1], notices)
        if settings.of_crace:
            notices.append(
                "The scenario has crace's settings, so the runner is called as by crace."
            )
        if starts := self._starts(space):
            space = _with_default(space, starts[0])
        runs = max(settings.count(key) or 0 for key in ("maxExperiments", "minExperiments"))
        # In a file, `parallel` was chosen for another machine.
        typed = settings.peek("parallel").document is None
        return Job(
            name,
            target,
            space,
            train,
            scenario_budget(runs or None, settings.seconds("maxTime"), notices),
            seed=settings["seed"].whole(0, default=1),
            starts=starts,
            test=test,
            aggregate=self._aggregate(target.capping),
            cluster=Cluster((settings.count("parallel") or 1) if typed else None),
            notices=(*notices, *settings.notices()),
        )

    def _aggregate(self, capping: bool) -> Literal["mean", "relative"]:
        """irace's F-test compares by ranks, so no instance counts for more than another."""
        node = self.settings["testType"]
        test = node.text().lower() if node else ""
        if test not in ("", "none") and not re.match(r"[ft][-.]?test|friedman|t\.", test):
            raise node.error(f"'{node.name}' must be F-test or t-test, not {shown(node.value)}")
        return "mean" if test.startswith("t") or (capping and test[:1] != "f") else "relative"

    def _workdir(self) -> Path:
        """Without `execDir`, irace runs in the folder that it was started in. That is taken to be
        the scenario's, unless the listed instances open only from the current one."""
        settings, folder = self.settings, self.settings.folder
        if node := settings["execDir"]:
            return node.folder(resolve(folder, node.text()))
        if settings["trainInstancesFile"] and not settings["trainInstancesDir"]:
            for _, line in listed_lines(settings.named_file("trainInstancesFile"))[:1]:
                if find(first := line.split()[0], [Path.cwd()]) and not find(first, [folder]):
                    return Path.cwd()
        return folder

    def _starts(self, space: Space) -> tuple[Calibration, ...]:
        settings, tables = self.settings, []
        if node := settings["initConfigurations"]:
            tables.append((node.text(), Path(f"{settings.file}, 'initConfigurations'")))
        if settings["configurationsFile"]:
            file = settings.named_file("configurationsFile")
            tables.append((read_text(file), file))
        starts: list[Calibration] = []
        for text, file in tables:
            found = parameters.parse_configurations(text, file, space, self.notices)
            if found and not starts:
                said = f"The first configuration in {file.name} is taken as the default."
                self.notices.append(said)
            starts += found
        return tuple(dict.fromkeys(starts))


def _with_default(space: Space, calibration: Calibration) -> Space:
    """irace's parameters have no defaults: its users list theirs as the first configuration."""
    pairs = zip(space.parameters, calibration, strict=True)
    return space.with_parameters(replace(p, default=value) for p, value in pairs)

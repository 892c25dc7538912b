"""A ParamILS, SMAC or AClib scenario, with the files that it names."""

import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from cluster_tune.errors import shown
from cluster_tune.execution.conventions.shell import needs_shell
from cluster_tune.execution.r.rules import with_r
from cluster_tune.formats.instances import distinct_sets
from cluster_tune.formats.instances.lists import find
from cluster_tune.formats.node import Node
from cluster_tune.formats.parameter_files import parse_parameter_file
from cluster_tune.formats.paramils.instances import InstanceReader
from cluster_tune.formats.paramils.settings import PATHS, REFUSED, ParamIlsSettings
from cluster_tune.formats.settings import scenario_budget
from cluster_tune.formats.source import read_text, resolve, split_words
from cluster_tune.job import Budget, Command, Instance, Job, Target
from cluster_tune.space import Calibration, Space

_FOLDERS_ABOVE = 5
_PARAMILS_CUTOFF = 10.0
_OBJECTIVES = {"runtime": "runtime", "runlength": "runlength"}
_OBJECTIVES |= {"quality": "reported", "qual": "reported"}
_DRAWN = ("default", "random", "lhd", "sobol", "factorial")  # other ways for SMAC to start


class ParamIlsScenario:
    """Reads a scenario into a space or a job, with the defaults of the tool that it is for."""

    def __init__(self, text: str, file: Path, folder: Path, options: Mapping[str, str]) -> None:
        self.settings = ParamIlsSettings(text, file, options)
        self.notices: list[str] = []
        self.root = self._root(folder)
        if self.root != folder:
            self.notices.append(f"The scenario's paths are read from {self.root}.")

    def _root(self, folder: Path) -> Path:
        """These tools read paths from the folder that they were started in, which is not stated.

        It is taken to be the one from which most of the scenario's paths lead somewhere.
        """
        settings, here = self.settings, Path.cwd()
        node = settings["paramfile"]
        if not node:
            raise node.error("the scenario needs a 'paramfile'")
        roots = [folder, *folder.parents[:_FOLDERS_ABOVE], here]
        if find(node.text(), [here]) not in (None, find(node.text(), [folder])):
            roots.insert(0, here)
        if stated := settings["experiment_dir"]:
            roots = [resolve(root, stated.text()) for root in roots]
        paths = [str(settings.peek(key).value) for key in PATHS if settings.peek(key)]
        if roots := [root for root in roots if self._parameter_file(root)]:
            return max(roots, key=lambda r: sum(os.access(resolve(r, p), os.F_OK) for p in paths))
        raise node.error(
            f"'{node.name}': there is no file {node.text()} in {folder}, in the folders above it "
            "or in the current folder"
        )

    def _workdir(self, root: Path) -> Path:
        return resolve(root, self.settings["execdir"].value or ".")

    def _parameter_file(self, root: Path) -> str | None:
        return find(self.settings["paramfile"].text(), [root, self._workdir(root)])

    def space(self) -> Space:
        file = Path(self._parameter_file(self.root) or "")
        return parse_parameter_file(
            read_text(file), file, self.notices, paramils=self.settings.only_paramils
        )

    def job(self, name: str) -> Job:
        settings, notices, space = self.settings, self.notices, with_r(self.space())
        self._refuse_what_would_differ()
        workdir = settings["execdir"].folder(self._workdir(self.root))
        paramils = settings.only_paramils and not any(p.numeric for p in space.parameters)
        reader = InstanceReader(settings, self.root, workdir, notices)
        listed = reader.listed("", paramils) or reader.of_features()
        tested = reader.listed("test_", paramils)
        with settings["test_instance_file"].blame():
            train, test = distinct_sets(listed, tested, notices)
        deterministic = self._deterministic(not paramils and not reader.lists_seeds)
        return Job(
            name,
            self._target(workdir, paramils, deterministic),
            space,
            train or self._stand_in(needed=paramils or bool(test)),
            self._budget(),
            seed=settings["seed"].whole(0, default=1),
            starts=self._starts(space),
            test=test,
            notices=(*notices, *settings.notices()),
        )

    def _refuse_what_would_differ(self) -> None:
        settings = self.settings
        settings.refuse(REFUSED)
        for key, allowed, reason in [
            ("tae", ("cli",), "the wrapper is always run as a command"),
            ("multi_objectives", ("cost",), "write a TOML job with 'objectives'"),
            ("init", ("0", "1"), "state the start as the parameters' defaults"),
            ("transform_crashed", ("true", "1"), "the quality of a crashed run never counts"),
            ("inter_obj", ("mean",), "calibrations are compared by their mean cost"),
        ]:
            if (node := settings[key]) and str(node.value).lower() not in allowed:
                raise node.error(f"'{node.name} = {node.value}' is not supported: {reason}")

    def _stand_in(self, needed: bool) -> tuple[Instance]:
        """SMAC calls a wrapper that takes no instances with a made-up one."""
        for node in self.settings.unused():
            if re.search("train|inst.*(file|dir|list)", node.name, re.IGNORECASE):
                raise node.error(f"unknown setting '{node.name}'; the list is 'instance_file'")
        if self.settings.flag("use_instances", default=needed):
            raise self.settings["instance_file"].error("no instances: set 'instance_file'")
        self.notices.append("The scenario names no instances, so the wrapper gets 'no_instance'.")
        return (Instance("no_instance", "no_instance"),)

    def _deterministic(self, default: bool) -> bool:
        if default and not self.settings["deterministic"]:
            self.notices.append(
                "As in SMAC, the target is taken to be deterministic, so it runs once on each "
                "instance. If its seed matters, add 'deterministic = 0'."
            )
        return self.settings.flag("deterministic", default)

    def _budget(self) -> Budget:
        """The budget. These tools make one run at a time, so their wall limit is target time."""
        settings = self.settings
        runs = settings.limit("runcount_limit") and settings["runcount_limit"].whole()
        cpu, wall = settings.limit("tunerTimeout"), settings.limit("wallclock_limit")
        if wall and (not cpu or wall < cpu):
            key = settings["wallclock_limit"].name
            self.notices.append(f"'{key}' is taken as {wall:g} seconds of target time in all.")
        seconds = min(filter(None, (cpu, wall)), default=None)
        return scenario_budget(int(runs) if runs else None, seconds, self.notices)

    def _starts(self, space: Space) -> tuple[Calibration, ...]:
        """SMAC 2 writes a calibration as `-name 'value' …`, and several with commas between."""
        starts = []
        for node in (self.settings["initial_incumbent"], self.settings["initial_challengers"]):
            for written in re.split(r",\s*(?=-)", node.text()) if node else ():
                if written.lower() not in _DRAWN:
                    with node.blame():
                        starts.append(space.calibration(_values(node, written)))
        return tuple(dict.fromkeys(starts))

    def _target(self, workdir: Path, paramils: bool, deterministic: bool) -> Target:
        settings = self.settings
        cost: Any = _OBJECTIVES[settings["run_obj"].choice(*_OBJECTIVES, default="runtime")]
        cutoff, length = settings.limit("cutoff_time"), settings.limit("cutoff_length")
        if paramils and not settings["cutoff_time"]:
            cutoff = _PARAMILS_CUTOFF
            self.notices.append(f"As in ParamILS, the cutoff is {cutoff:g} seconds.")
        words, shell = _command(settings["algo"])
        command = Command(
            words,
            "paramils" if paramils else "smac",
            workdir=str(workdir),
            cost=cost,
            cutoff_length=int(length) if length else None,
            retries=settings["retries"].whole(0, default=0),
            shell=shell,
        )
        penalty = self._penalty(cost, paramils)
        limit = {"runtime": cutoff, "runlength": length}.get(cost)
        failure_cost = penalty * limit if limit else None
        return Target(
            command,
            str(self.root),
            deterministic=deterministic,
            cutoff=cutoff,
            memory_mb=settings.limit("memory_limit"),
            failure_cost=settings.number("cost_for_crash") if cost == "reported" else failure_cost,
            agree={} if settings.flag("agree", default=True) else None,
            capping=settings.flag("capping", default=True) and cost != "reported",
        )

    def _penalty(self, cost: str, paramils: bool) -> float:
        """The k of PAR-k."""
        node = self.settings["overall_obj"]
        match = re.fullmatch(r"(?:mean|avg|par)([1-9]\d{0,8})?", str(node.value).lower())
        if node and not match:
            raise node.error(
                f"'{node.name} = {node.value}' is not supported: calibrations are compared by "
                "their mean cost, so use mean, mean10 or mean1000"
            )
        if self.settings["par_factor"]:
            return self.settings["par_factor"].positive() or 1
        penalty = int(match[1] or 1) if match else 10 if cost == "runtime" else 1
        if paramils and not node:
            instead = "mean10" if penalty > 1 else "mean"
            self.notices.append(f"'overall_obj' is {instead} here, and not ParamILS's adj_mean.")
        return penalty


def _command(algo: Node) -> tuple[tuple[str, ...], bool]:
    """The wrapper's words, and whether they are one line for a shell."""
    if not algo:
        raise algo.error("the scenario needs 'algo', the wrapper's command")
    if needs_shell(algo.text()):
        return (algo.text(),), True
    with algo.blame():
        words = split_words(algo.text())
    if re.match(r"\w+=", words[0]):  # a shell would set these variables
        words.insert(0, "env")
    return tuple(os.path.expanduser(os.path.expandvars(w)) for w in words), False  # noqa: PTH111


def _values(node: Node, written: str) -> dict[str, str]:
    words = split_words(written)
    if len(words) % 2 or not all(word.startswith("-") for word in words[::2]):
        raise node.error(f"'{node.name}' must be DEFAULT or -name value …, not {shown(written)}")
    return {name[1:]: value for name, value in zip(words[::2], words[1::2], strict=True)}

"""A ParamILS, SMAC or AClib scenario, with the files that it names."""

import os
import re
from pathlib import Path
from typing import Any

from cluster_tune.errors import InputError
from cluster_tune.formats import instances
from cluster_tune.formats.instances.features import read_features, with_features
from cluster_tune.formats.node import Node
from cluster_tune.formats.parameter_files import parse_parameter_file
from cluster_tune.formats.settings import Settings, scenario_budget
from cluster_tune.formats.source import (
    command_words,
    is_file,
    is_folder,
    lines,
    read_text,
    resolve,
    shown,
    spelled_number,
    suggestion,
)
from cluster_tune.job import Budget, Command, Instance, Job, Target
from cluster_tune.space import Space

# Each setting's spellings, without case, dashes or underscores.
_SPELLINGS = {
    "algo": "algo algoexec ta",
    "execdir": "execdir algoexecdir",
    "deterministic": "deterministic algodeterministic",
    "run_obj": "runobj runobjective",
    "overall_obj": "overallobj overallobjective intraobj intrainstanceobj",
    "par_factor": "parfactor",
    "cutoff_time": "cutofftime cutoff algocutofftime targetruncputimelimit",
    "cutoff_length": "cutofflength algocutofflength",
    "tunerTimeout": "tunertimeout cputimelimit algorunstimelimit",
    "wallclock_limit": "wallclocklimit runtimelimit maxwalltime",
    "runcount_limit": "runcountlimit totalnumrunslimit numrunslimit numberofrunslimit maxevals "
    "tarunlimit",
    "paramfile": "paramfile pcsfile pcsfn pcs",
    "instance_file": "instancefile instances instancedir traininstfn",
    "instance_seed_file": "instanceseedfile",
    "test_instance_file": "testinstancefile testinstances testinstancedir testinstfn",
    "test_instance_seed_file": "testinstanceseedfile",
    "instance_suffix": "instancesuffix",
    "test_instance_suffix": "testinstancesuffix",
    "use_instances": "useinstances",
    "cost_for_crash": "costforcrash",
    "memory_limit": "memorylimit",
    "feature_file": "featurefile instancefeaturefile featurefn",
    "capping": "adaptivecapping ac pruning",
    "seed": "seed numrun",
    "inter_obj": "interobj interinstanceobj",
}
KEYS = {spelling: key for key, spellings in _SPELLINGS.items() for spelling in spellings.split()}
# The only lines that ParamILS reads. A file with any other was written for SMAC.
_PARAMILS_LINE = re.compile(
    r"(algo|execdir|deterministic|run_obj|overall_obj|cutoff_time|cutoff_length|tunerTimeout"
    r"|paramfile|outdir|(test_)?instance(_seed)?_file|wallclock-limit|feature_file)"
)
_UNLIMITED = 2**31 - 1  # how SMAC writes a limit that is off
_FOLDERS_ABOVE = 5


def folded(key: str) -> str:
    return re.sub("[-_]", "", key.lower())


class ParamIlsScenario:
    def __init__(self, text: str, file: Path, folder: Path) -> None:
        self.settings, self.only_paramils = Settings(file), True
        self.notices: list[str] = []
        for line, content in lines(text):
            match = re.fullmatch(r"([\w-]++)(?:\s*+[=:]|\s)(.*)", content)
            if match is None:
                raise InputError(f"expected 'name = value', not {shown(content)}", file, line)
            key, value = match[1], re.split(r"\s#", match[2])[0].strip()
            self.settings.add(KEYS.get(folded(key), key), key, _typed(value), line)
            self.only_paramils &= bool(_PARAMILS_LINE.fullmatch(key))
            if folded(key) not in KEYS and (hint := suggestion(folded(key), KEYS, cutoff=0.9)):
                raise InputError(f"unknown setting '{key}'{hint}", file, line)
        self.root = self._root(folder)

    def _root(self, folder: Path) -> Path:
        """These tools read paths from the folder that they were started in, which is not stated."""
        node = self.settings["paramfile"]
        if not node:
            raise node.error("the scenario needs a 'paramfile'")
        for root in (folder, *folder.parents[:_FOLDERS_ABOVE], Path.cwd()):
            if is_file(resolve(root, node.text())):
                if root != folder:
                    self.notices.append(f"The scenario's paths are read from {root}.")
                return root
        raise node.error(
            f"'{node.name}': there is no file {node.text()} in {folder}, in the folders above it "
            "or in the current folder"
        )

    def space(self) -> Space:
        file = resolve(self.root, self.settings["paramfile"].text())
        return parse_parameter_file(read_text(file), file, self.notices)

    def job(self, name: str) -> Job:
        settings, notices, space = self.settings, self.notices, self.space()
        workdir = resolve(self.root, str(settings["execdir"].value or "."))
        if not is_folder(workdir):
            raise settings["execdir"].error(f"'execdir': there is no folder {workdir}")
        paramils = self.only_paramils and not any(p.numeric for p in space.parameters)
        target = self._target(workdir, paramils)
        train = instances.distinct(self._instances("", workdir, paramils), "training", notices)
        test = instances.distinct(self._instances("test_", workdir, paramils), "test", notices)
        with settings["test_instance_file"].blame():
            instances.check_sets(train, test, notices)
        if not train:  # SMAC then calls the wrapper with a stand-in
            if self._flag("use_instances", default=paramils):
                raise settings["instance_file"].error("no instances: set 'instance_file'")
            train = (Instance("no_instance", "no_instance"),)
            notices.append("The scenario names no instances, so the wrapper gets 'no_instance'.")
        train = self._with_features(train)
        budget, seed = self._budget(), settings["seed"].whole(0) if settings["seed"] else 1
        told = (*notices, *settings.unused())
        return Job(name, target, space, train, budget, seed=seed, test=test, notices=told)

    def _with_features(self, train: tuple[Instance, ...]) -> tuple[Instance, ...]:
        """Features only guide the search, so a tuning goes ahead without them."""
        if not (node := self.settings["feature_file"]):
            return train
        if not is_file(path := resolve(self.root, node.text())):
            self.notices.append(f"No features are used, as there is no file {path}.")
            return train
        with node.blame():
            found = with_features(train, read_features(path))
        if missing := [instance.name for instance in found if not instance.features]:
            names = instances.some(missing)
            self.notices.append(f"No features are used, as {path.name} has no row for {names}.")
            return train
        return tuple(found)

    def _flag(self, key: str, default: bool = False) -> bool:
        node = self.settings[key]
        if node.value in (0, 1):
            return bool(node.value)
        return node.choice("true", "false", "yes", "no") in ("true", "yes") if node else default

    def _limit(self, key: str) -> float | None:
        node = self.settings[key]
        if not node or str(node.value).lower() in ("max", "inf", "infinity", "-1"):
            return None
        return None if node.number() >= _UNLIMITED else node.positive()

    def _budget(self) -> Budget:
        """These tools make one run at a time, so their wall-clock limit bounds target time."""
        runs = self._limit("runcount_limit") and self.settings["runcount_limit"].whole()
        cpu, wall = self._limit("tunerTimeout"), self._limit("wallclock_limit")
        if wall and (not cpu or wall < cpu):
            key = self.settings["wallclock_limit"].name
            self.notices.append(f"'{key}' is taken as {wall:g} seconds of target time in all.")
        seconds = min(filter(None, (cpu, wall)), default=None)
        return scenario_budget(int(runs) if runs else None, seconds, self.notices)

    def _target(self, workdir: Path, paramils: bool) -> Target:
        algo, objective = self.settings["algo"], self.settings["run_obj"]
        if not algo:
            raise algo.error("the scenario needs 'algo', the wrapper's command")
        with algo.blame():
            words = command_words(algo.text())
        if re.match(r"\w+=", words[0]):  # a shell would set these variables
            words.insert(0, "env")
        chosen = objective.choice("runtime", "quality", "qual", "runlength") if objective else None
        cost: Any = "reported" if chosen in ("quality", "qual") else chosen or "runtime"
        cutoff, length = self._limit("cutoff_time"), self._limit("cutoff_length")
        command = Command(
            tuple(os.path.expanduser(os.path.expandvars(word)) for word in words),  # noqa: PTH111
            "paramils" if paramils else "smac",
            workdir=str(workdir),
            cost=cost,
            cutoff_length=int(length) if length else None,
        )
        penalty, limit = self._penalty(cost), {"runtime": cutoff, "runlength": length}.get(cost)
        failure_cost = penalty * limit if limit else None
        if cost == "reported" and (crash := self.settings["cost_for_crash"]):
            failure_cost = None if crash.number() >= _UNLIMITED else float(crash.number())
        return Target(
            command,
            str(self.root),
            deterministic=self._flag("deterministic"),
            cutoff=cutoff,
            memory_mb=self._limit("memory_limit"),
            failure_cost=failure_cost,
            capping=self._flag("capping", default=True) and cost != "reported",
        )

    def _penalty(self, cost: str) -> float:
        """The k of PAR-k."""
        if (between := self.settings["inter_obj"]) and str(between.value).lower() != "mean":
            raise _not_a_mean(between)
        node = self.settings["overall_obj"]
        match = re.fullmatch(r"(?:mean|avg|par)([1-9]\d{0,8})?", str(node.value).lower())
        if node and not match:
            raise _not_a_mean(node)
        if self.settings["par_factor"]:
            return self.settings["par_factor"].positive() or 1
        return int(match[1] or 1) if match else 10 if cost == "runtime" else 1

    def _instances(self, prefix: str, workdir: Path, paramils: bool) -> list[Instance]:
        seeded = self.settings[f"{prefix}instance_seed_file"]
        node = self.settings[f"{prefix}instance_file"] or seeded
        if not node:
            return []
        path = resolve(self.root, node.text())
        if is_folder(path):
            suffix = str(self.settings[f"{prefix}instance_suffix"].value or "")
            with node.blame():
                found = instances.in_folder(node.text(), self.root)
            found = [instance for instance in found if instance.name.endswith(suffix)]
        elif is_file(path):
            folders = [workdir, self.root]
            rows = [_csv_cells(row) for row in instances.listed_words(path, folders)]
            has_seeds = all(len(row) > 1 and re.fullmatch(r"-?\d+", row[0]) for row in rows)
            if rows and has_seeds and (node is seeded or not paramils):
                self.notices.append(f"The seeds in {path.name} are not used.")
                rows = [list(row) for row in dict.fromkeys(tuple(row[1:]) for row in rows)]
            # The rest of a line is one argument: the instance's information.
            rows = [[name, " ".join(rest)] if rest else [name] for name, *rest in rows]
            found = [instances.as_written(row, folders) for row in rows]
        else:
            raise node.error(f"'{node.name}': there is no file {path}")
        if not found:
            raise node.error(f"no instances: '{node.name}' gives none")
        return found


def _typed(value: str) -> object:
    number = spelled_number(value)
    return number if number is not None else None if value in ("", "None") else value


def _csv_cells(row: list[str]) -> list[str]:
    """SMAC also reads `seed,name` lines."""
    match = re.fullmatch(r"(-?\d+),(\D.*)", row[0]) if len(row) == 1 else None
    return [match[1], *match[2].split(",", 1)] if match else row


def _not_a_mean(node: Node) -> InputError:
    return node.error(
        f"'{node.name} = {node.value}' is not supported: calibrations are compared by their mean "
        "cost, so use mean, mean10 or mean1000"
    )

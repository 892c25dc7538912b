"""Small jobs, and real slots to run them in."""

import contextlib
import shlex
import time
from dataclasses import replace

import psutil

from cluster_tune.execution.target import Slot, Workload
from cluster_tune.formats import job_from_dict
from cluster_tune.job import Budget, Command, Function, Instance, Job, Target
from cluster_tune.runs import Run
from cluster_tune.space import Parameter, Space

SPACE = Space([Parameter("x", "integer", low=0, high=100)])
INSTANCES = (Instance("a", "a"), Instance("b", "b"))


def job_of(program, folder, space=SPACE, instances=INSTANCES, **target):
    return Job("job", Target(program, str(folder), **target), space, tuple(instances), Budget(10))


def job_with(folder, parameters=None, instances=None, reference=None, **target):
    """A job read from these keys of `[target]`, by default with the parameter x and instance a."""
    keys = {
        "budget": 10,
        "target": target,
        "parameters": parameters or {"x": {"range": [0, 100]}},
        "instances": instances or {"train": {"names": ["a"]}},
    }
    job = job_from_dict(keys, folder, "job")
    return replace(job, train=tuple(replace(each, reference=reference) for each in job.train))


def program(folder, body, name="solver"):
    (folder / name).write_text(f"#!/bin/bash\n{body}\n")
    (folder / name).chmod(0o755)


def command(line, **fields):
    return Command(tuple(shlex.split(line)), **fields)


def script(folder, body, **fields):
    """A shell script whose first argument is x."""
    (folder / "target.sh").write_text(body)
    return command("sh target.sh {x}", **fields)


def module(folder, source, **fields):
    (folder / "solver.py").write_text(source)
    return Function("solver:solve", **fields)


def runs_of(*values, instance="a"):
    return [Run((x,), instance, 7) for x in values]


def slot_of(program, folder, **target):
    return contextlib.closing(Slot(Workload.of(job_of(program, folder, **target)), "node/0"))


def finish(slot, runs):
    """Hand back what did not finish, as the engine does."""
    results = []
    while len(results) < len(runs):
        results += slot.perform(runs[len(results) :])
    return results


def results_of(program, folder, *values, **target):
    with slot_of(program, folder, **target) as slot:
        return finish(slot, runs_of(*values))


def wait_for(condition):
    deadline = time.monotonic() + 60
    while not (value := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.01)
    return value


def pids_in(path, count):
    """The process ids that a target writes to a file, once they are all there."""
    wait_for(lambda: path.exists() and path.read_text().count("\n") >= count)
    return [int(word) for word in path.read_text().split()]


def alive(pid):
    try:
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False

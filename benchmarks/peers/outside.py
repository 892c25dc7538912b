"""Runs a peer in its own interpreter, and serves its runs over a pipe.

The peer is given the budget and a seed, and finds the problem in its working folder. It writes
`run JSON` for each cost that it wants to read, and `answer JSON` for each answer at the end.
Parameters and listed values go by their positions, so that no name needs quoting.
"""

import json
import os
import subprocess
import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from benchmarks.peers.scenario import Scenario, Values
from cluster_tune.space import Calibration, Parameter, Space
from cluster_tune.space.expression import compile_expression, truth

SCRIPTS = {"irace": "with_irace.R", "smac": "with_smac.py", "optuna": "with_optuna.py"}
ONE_CORE = {"OMP_NUM_THREADS": "1", "LOKY_MAX_CPU_COUNT": "1", "PYTHONHASHSEED": "0"}


def _described(space: Space, parameter: Parameter) -> dict[str, Any]:
    """Conditions must test one listed parameter that comes earlier."""
    default = parameter.usual()
    described = {
        "name": f"p{space.index[parameter.name]}",
        "kind": "categorical" if parameter.kind == "boolean" else parameter.kind,
        "values": [str(k) for k in range(len(parameter.values))],
        "low": parameter.low,
        "high": parameter.high,
        "log": parameter.log,
        "default": default if parameter.numeric else str(parameter.values.index(default)),
        "active": space.default[space.index[parameter.name]] is not None,
        "parent": None,
    }
    if parameter.condition:
        (parent,) = parameter.condition.names()
        holds = compile_expression(parameter.condition, {parent: 0})
        values = space.parameters[space.index[parent]].values
        described["parent"] = f"p{space.index[parent]}"
        described["when"] = [str(k) for k, value in enumerate(values) if truth(holds, [value])]
    return described


def _irace_line(p: dict[str, Any]) -> str:
    kind = p["kind"][0] + (",log" if p["log"] else "")
    domain = ",".join(p["values"]) or f"{p['low']},{p['high']}"
    condition = f" | {p['parent']} %in% c({','.join(p['when'])})" if p["parent"] else ""
    return f'{p["name"]} "" {kind} ({domain}){condition}\n'


def _write_problem(space: Space, instances: int, folder: Path) -> None:
    parameters = [_described(space, p) for p in space.parameters]
    (folder / "parameters.json").write_text(json.dumps(parameters))
    (folder / "parameters.txt").write_text("".join(map(_irace_line, parameters)))
    (folder / "instances.txt").write_text("".join(f"i{k}\n" for k in range(instances)))
    if space.states_default:
        names = " ".join(p["name"] for p in parameters)
        values = " ".join(str(p["default"]) if p["active"] else "NA" for p in parameters)
        (folder / "default.txt").write_text(f"{names}\n{values}\n")


def _calibration(space: Space, given: Values) -> Calibration | None:
    values = [given.get(f"p{k}") for k in range(len(space))]
    return space.complete(
        [
            None if value is None else p.snap(value) if p.numeric else p.values[int(value)]
            for p, value in zip(space.parameters, values, strict=True)
        ]
    )


def ask(
    space: Space,
    train: Sequence[str],
    cost: Callable[[Calibration | None, str, int], Any],
    command: Sequence[Any],
    budget: int,
) -> tuple[list[Calibration], int]:
    """The answers of a peer's script, and the runs it spent. `cost` gets None if forbidden."""
    answers, spent = [], 0
    with tempfile.TemporaryDirectory() as folder:
        _write_problem(space, len(train), Path(folder))
        with subprocess.Popen(
            list(map(str, command)),
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            cwd=folder,
            env=os.environ | ONE_CORE,
            text=True,
            bufsize=1,
        ) as peer:
            for line in peer.stdout or ():
                word, _, rest = line.partition(" ")
                if word == "run":
                    given, number, seed = json.loads(rest)
                    instance = train[int(number[1:])]
                    print(cost(_calibration(space, given), instance, seed), file=peer.stdin)
                    spent += 1
                elif word == "answer" and (answer := _calibration(space, json.loads(rest))):
                    answers.append(answer)
    if not answers or spent > budget:
        raise RuntimeError(f"{command[1]} gave no answer within {budget} runs; it made {spent}")
    return answers, spent


def tune(
    scenario: Scenario, peer: str, interpreter: str, budget: int, seed: int
) -> tuple[Calibration, int]:
    """The peer's answer, and the runs that it spent."""

    def cost(calibration: Calibration | None, instance: str, seed: int) -> Any:
        found = calibration and scenario.run(scenario.space.named(calibration), instance, seed)
        return scenario.penalty if found is None else found

    command = [interpreter, Path(__file__).with_name(SCRIPTS[peer]), budget, seed]
    (answer,), spent = ask(scenario.space, scenario.train, cost, command, budget)
    return answer, spent

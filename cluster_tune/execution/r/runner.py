"""The Python target that stands for an irace `targetRunner` which is an R function."""

import math
import secrets
import zlib
from collections.abc import Mapping
from functools import cache
from typing import Any

from cluster_tune.execution.conventions.convention import rounded_up
from cluster_tune.execution.r.session import RError, Session


def run(
    calibration: Mapping[str, Any],
    instance: str,
    seed: int,
    *,
    code: str,
    setup: Mapping[str, Any],
    cap: float | None = None,
) -> dict[str, Any]:
    """Call the scenario's function, in an R process that serves all of this slot's runs.

    `code` is a digest of the R source, by which a changed runner is noticed. `setup` has the
    scenario's `script`, its `parameters`, and the `settings` that R did not get from the script.
    """
    settings, parameters = setup["settings"], setup["parameters"]
    session = _session(setup["script"])
    session.describe(parameters)
    bound = most = settings.get("boundMax")
    if most and cap is not None:
        bound = min(most, rounded_up(cap, settings["boundDigits"]))
    experiment = {
        "id_configuration": secrets.randbelow(2**31 - 1) + 1,  # runners name their files by it
        "id_instance": _number(instance),
        "seed": seed,
        "instance": instance,
        "configuration": {name: calibration.get(name) for name in parameters},
    } | ({"bound": bound} if bound else {})
    answer = _answer(session, experiment, settings, settings["targetRunnerRetries"])
    if len(answer["cost"]) != 1 or answer["cost"][0] is None:
        raise RError("the function's list must hold one number as its 'cost'")
    cost, time = answer["cost"][0], next(iter(answer["time"]), None)
    if settings["capping"] and settings["boundPar"] != 1 and most <= cost < math.inf:
        cost = most * settings["boundPar"]
    outcome: dict[str, Any] = {"cost": cost} if math.isfinite(cost) else {"status": "rejected"}
    return outcome | ({"time": time} if time else {})


run.keeps_processes = True  # type: ignore[attr-defined]


def _answer(session: Session, experiment: object, settings: object, retries: int) -> Any:
    for _ in range(retries):
        try:
            return session.call("run", experiment, settings)
        except RError:
            continue
    return session.call("run", experiment, settings)


@cache
def _session(script: str) -> Session:
    return Session(script, own_group=False)


def _number(thing: object) -> int:
    """An ID that every worker gives to the same instance."""
    return zlib.crc32(repr(thing).encode()) % (2**31 - 1) + 1

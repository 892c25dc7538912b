"""The tables, and their columns besides the parameters'."""

FORMAT = 3  # of a results folder
METRIC = "metrics_"  # before the name of a measurement that the target gives

_REPETITION = {"tuner": str, "repetition": int}
_CHANGED = {"outdated": bool, "former_params": str}  # see `translating.py`
# A new column goes last. It reads as null in whatever was stored without it.
_RUN = {
    "instance": str,
    "seed": int,
    "cost": float,
    "status": str,
    "wall_seconds": float,
    "cpu_seconds": float,
    "worker": str,
    "started": float,
    "target_seconds": float,
    "raw_cost": float,
    "stderr": str,
    "instance_name": str,
    "calibration_id": str,
    "run_id": int,
    "cap": float,
    "memory_mb": float,
    "repeat": int,
    **_CHANGED,
    "fidelity": float,
    "stop": str,
    "verdict": str,
}

# Each table's columns before the parameters', and after them unless it holds no calibrations.
LAYOUTS: dict[str, tuple[dict[str, type], dict[str, type] | None]] = {
    "evaluations": (_REPETITION | {"order": int, "phase": str}, _RUN),
    "tests": ({"candidate": str, "repetition": int}, _RUN),
    "ablation": ({"order": int}, _RUN),
    "controls": ({"purpose": str}, _RUN),
    "withdrawn": ({"why": str}, _RUN),
    "inherited": ({"origin": int, "comparable": bool}, _RUN),
    "events": (
        _REPETITION | {"order": int, "kind": str, "runs": int, "detail": str},
        {"calibration_id": str} | _CHANGED,
    ),
    "proposals": (_REPETITION | {"order": int, "value": str, "runs": int}, None),
    "progress": ({"run_id": int, "effort": float, "cost": float}, None),
    "unused": ({}, _RUN),
    "held": ({}, _RUN),
}
TABLES = tuple(LAYOUTS)
ASKED = ("evaluations", "tests", "ablation")  # the tables of runs that something has asked for
RUN_TABLES = (*ASKED, "unused")  # the folder's own results
# A run leaves each of these tables once one of those listed for it holds the run. So they are
# compacted last.
LEFT_FOR = {"unused": ASKED, "held": (*RUN_TABLES, "withdrawn")}
# These have no folder until they have rows.
OPTIONAL = ("ablation", "controls", "withdrawn", "inherited", "progress", "held")

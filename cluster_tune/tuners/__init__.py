"""The tuners, by name. Pure: no I/O, clock, Dask or Arrow."""

from collections.abc import Mapping
from dataclasses import fields
from pkgutil import resolve_name
from typing import Any, get_type_hints

from cluster_tune.errors import InputError
from cluster_tune.tuners.protocol import Tuner
from cluster_tune.validation import table, validated

TUNERS = {
    "clois": "cluster_tune.tuners.clois:Clois",
    "evoca": "cluster_tune.tuners.evoca:Evoca",
    "basic-ils": "cluster_tune.tuners.paramils.basic:BasicIls",
    "focused-ils": "cluster_tune.tuners.paramils.focused:FocusedIls",
    "evoca-paramils": "cluster_tune.tuners.evoca_paramils:EvocaParamIls",
    "random": "cluster_tune.tuners.random_search:RandomSearch",
    "model": "cluster_tune.tuners.model:Model",
}


def make_tuner(name: str, settings: Mapping[str, Any] | None = None) -> Tuner[Any]:
    """Raises InputError for an unknown name, or a setting that is unknown or out of range."""
    if name not in TUNERS:
        raise InputError(f"unknown tuner '{name}'; the tuners are {', '.join(TUNERS)}")
    kind = resolve_name(TUNERS[name])
    hints = get_type_hints(kind, include_extras=True)
    types = {field.name: hints[field.name] for field in fields(kind)}
    tuner: Tuner[Any] = kind(**validated(table(**types), settings, (name,)) if settings else {})
    return tuner

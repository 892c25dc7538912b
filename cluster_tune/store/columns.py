"""How calibrations map to typed columns."""

import hashlib
import json
from collections.abc import Callable, Iterable
from typing import Any

from cluster_tune.space import Calibration, Parameter, Space, Value, text

PREFIX = "params_"


def column_type(parameter: Parameter) -> type:
    """Listed values keep their type if they share one, and become text otherwise."""
    if parameter.numeric:
        return float if parameter.kind == "real" else int
    types = {type(value) for value in parameter.values}
    if int in types and any(isinstance(v, int) and abs(v) > 2**53 for v in parameter.values):
        return str
    return float if types == {int, float} else types.pop() if len(types) == 1 else str


class Columns:
    """The `params_<name>` columns of a space."""

    def __init__(self, space: Space) -> None:
        self.types = {PREFIX + p.name: column_type(p) for p in space.parameters}
        self._encoders: list[Callable[[Any], Any]] = [
            text if kind is str else kind for kind in self.types.values()
        ]
        self._decoders = [
            {encode(value): value for value in parameter.values}
            for parameter, encode in zip(space.parameters, self._encoders, strict=True)
        ]

    def encode(self, calibration: Calibration) -> list[Any]:
        pairs = zip(self._encoders, calibration, strict=True)
        return [None if value is None else encode(value) for encode, value in pairs]

    def decode(self, cells: Iterable[Any]) -> Calibration:
        return tuple(d.get(cell, cell) for d, cell in zip(self._decoders, cells, strict=True))

    def values(self, cells: Iterable[Any], former: str | None) -> dict[str, Value]:
        """What a row was run with, by name. `former` is its `former_params`."""
        pairs = zip(self.types, self.decode(cells), strict=True)
        held = {name.removeprefix(PREFIX): value for name, value in pairs if value is not None}
        return (json.loads(former) if former else {}) | held

    def identify(self, calibration: Calibration) -> str:
        """The `calibration_id`: a digest of the values, so it is the same in every folder."""
        cells = json.dumps(self.encode(calibration)).encode()
        return hashlib.blake2b(cells, digest_size=8).hexdigest()

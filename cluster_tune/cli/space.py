"""`cluster-tune space`: what a parameter file or job holds."""

import json
from pathlib import Path

from cluster_tune.errors import InputError
from cluster_tune.formats import read_space
from cluster_tune.space import Random
from cluster_tune.space.spelling import spell_space, spell_value


def space(file: Path, as_json: bool = False, sample: int = 0, seed: int = 1) -> None:
    if not 0 <= sample <= 1_000_000:
        raise InputError(f"--sample must lie between 0 and 1,000,000, not {sample}")
    found, rng = read_space(file), Random("space", seed)
    if sample and found.needs_r:
        raise InputError(
            "it has R code, which this command never runs, so it cannot draw calibrations", file
        )
    samples = (found.named(found.sample(rng)) for _ in range(sample))
    counts = {
        "parameters": len(found),
        "conditional": sum(p.condition is not None for p in found.parameters),
        "forbidden": len(found.forbidden),
    }
    if as_json:
        print(json.dumps(counts | {"samples": [found.native(drawn) for drawn in samples]}))
        return
    print(", ".join(f"{name}: {count}" for name, count in counts.items()).capitalize())
    print("", *spell_space(found), sep="\n")
    if sample:
        print("\nSamples:")
    for drawn in samples:
        print(" ", *(f"{name}={spell_value(v)}" for name, v in drawn.items()))

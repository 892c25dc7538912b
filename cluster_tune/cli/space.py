"""`cluster-tune space`: what a parameter file or job holds."""

import json
from pathlib import Path
from typing import Annotated

import typer

from cluster_tune.errors import InputError
from cluster_tune.space import Random
from cluster_tune.space.spelling import spell_space, spell_value


def space(
    file: Annotated[
        Path,
        typer.Argument(
            metavar="FILE",
            help="A job, a scenario, or an irace, PCS, EvoCa or ConfigSpace parameter file.",
        ),
    ],
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON.")] = False,
    sample: Annotated[
        int, typer.Option(min=0, max=1_000_000, metavar="N", help="Draw N random calibrations.")
    ] = 0,
    seed: Annotated[int, typer.Option(metavar="S", help="The seed of the draws.")] = 1,
) -> None:
    """Describe the parameters of a job or a parameter file."""
    from cluster_tune.formats import read_space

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

"""`cluster-tune space`: what a parameter file or job holds."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

if TYPE_CHECKING:
    from cluster_tune.space import Calibration, Parameter, Space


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
    import json

    from cluster_tune.errors import InputError
    from cluster_tune.formats import read_space
    from cluster_tune.space import Random

    found, rng = read_space(file), Random("space", seed)
    if sample and found.needs_r:
        raise InputError(
            "it has R code, which this command never runs, so it cannot draw calibrations", file
        )
    samples = (found.sample(rng) for _ in range(sample))
    counts = {
        "parameters": len(found),
        "conditional": sum(p.condition is not None for p in found.parameters),
        "forbidden": len(found.forbidden),
    }
    if as_json:
        print(
            json.dumps(
                counts | {"samples": [found.native(found.named(drawn)) for drawn in samples]}
            )
        )
        return
    print(", ".join(f"{name}: {count}" for name, count in counts.items()).capitalize())
    _print_description(found)
    if sample:
        print("\nSamples:")
    for drawn in samples:
        print(f"  {_assignments(found, drawn)}")


def _print_description(found: "Space") -> None:
    """Plain columns, so that the output can be searched and no value is taken for markup."""
    from cluster_tune.space.spelling import spell

    rows = [("name", "type", "domain", "default", "active when"), *map(_row, found.parameters)]
    columns = [column for column in zip(*rows, strict=True) if any(column[1:])]
    widths = [min(max(map(len, column)), 44) for column in columns]
    print()
    for cells in zip(*columns, strict=True):
        print("  ".join(map(str.ljust, cells, widths)).rstrip())
    if found.forbidden:
        print("\nForbidden:")
    for clause in found.forbidden:
        print(f"  {spell(clause)}")
    if found.r_code.repair:
        print("\nThe scenario's repairConfiguration is applied to each calibration.")


def _row(parameter: "Parameter") -> tuple[str, ...]:
    from cluster_tune.space.spelling import spell, spell_domain, spell_value

    return (
        parameter.name,
        "fixed" if parameter.fixed else parameter.kind,
        spell_domain(parameter),
        "" if parameter.default is None else spell_value(parameter.default),
        spell(parameter.condition) if parameter.condition else "",
    )


def _assignments(found: "Space", calibration: "Calibration") -> str:
    from cluster_tune.space.spelling import spell_value

    return " ".join(f"{name}={spell_value(v)}" for name, v in found.named(calibration).items())

"""ACOTSP's eleven parameters, under the names that irace's example gives them."""

from collections.abc import Mapping
from typing import NamedTuple

from cluster_tune.errors import InputError

from ..settings import Setting, read_settings
from .distances import MOST_CITIES, MOST_NEIGHBOURS

ALGORITHMS = "as", "eas", "ras", "mmas", "acs"
AS, EAS, RAS, MMAS, ACS = range(5)
NO_SEARCH, TWO_OPT, TWO_AND_A_HALF_OPT, THREE_OPT = range(4)


class Parameters(NamedTuple):
    """A whole calibration. Kernels read a conditional parameter only where it is active."""

    algorithm: int
    localsearch: int
    alpha: float
    beta: float
    rho: float
    ants: int
    q0: float
    rasranks: int
    elitistants: int
    nnls: int
    dlb: int


def read_parameters(calibration: Mapping[str, object], cities: int) -> Parameters:
    """Check `calibration`, and fill it up with the original program's defaults."""
    given = dict(calibration)
    name = given.get("algorithm", "mmas")
    if str(name).lower() not in ALGORITHMS:
        known = ", ".join(ALGORITHMS)
        raise InputError(f"ACOTSP parameter 'algorithm' must be one of {known}, not {name!r}")
    given["algorithm"] = algorithm = ALGORITHMS.index(str(name).lower())
    for choice in "localsearch", "dlb":  # other tools' files give categories as text
        value = given.get(choice)
        if isinstance(value, bool) or value in ("0", "1", "2", "3"):
            given[choice] = int(value)
    searches = given.get("localsearch") != NO_SEARCH
    rho = {MMAS: 0.2, ACS: 0.1} if searches else {MMAS: 0.02, ACS: 0.1, RAS: 0.1}
    ants = 10 if algorithm == ACS else 25 if searches else cities
    given.setdefault("elitistants", given.get("ants", ants))
    settings = {
        "algorithm": Setting(AS, ACS, whole=True),
        "localsearch": Setting(NO_SEARCH, THREE_OPT, whole=True, default=THREE_OPT),
        # Up to these exponents, no weight leaves the range of a double.
        "alpha": Setting(0, 10, default=1),
        "beta": Setting(0, 15, default=2),
        "rho": Setting(0.0001, 1, default=rho.get(algorithm, 0.5)),
        "ants": Setting(1, MOST_CITIES, whole=True, default=ants),
        "q0": Setting(0, 1, default=0.98 if searches else 0.9),
        "rasranks": Setting(1, MOST_CITIES, whole=True, default=6),
        "elitistants": Setting(0, MOST_CITIES, whole=True),
        "nnls": Setting(1, MOST_NEIGHBOURS, whole=True, default=20),
        "dlb": Setting(0, 1, whole=True, default=1),
    }
    return Parameters(*read_settings(given, settings, "ACOTSP parameter"))

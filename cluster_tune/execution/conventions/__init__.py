"""How each kind of command is called, and how its answer is read.

Supervisors import the conventions, so these import neither `job` nor `space`. Only a worker
imports `caller`, `files` and `template`.
"""

from cluster_tune.execution.conventions.convention import Convention, EvoCa, Templated
from cluster_tune.execution.conventions.irace import Irace, IraceAClib
from cluster_tune.execution.conventions.paramils import AClib, ParamIlsWrapper, Smac, Smac3

WRAPPERS: dict[str, Convention] = {
    "irace": Irace(),
    "irace-aclib": IraceAClib(),
    "paramils": ParamIlsWrapper(),
    "smac": Smac(),
    "aclib": AClib(),
    "smac3": Smac3(),
    "evoca": EvoCa(),
}
CONVENTIONS = {"template": Templated()} | WRAPPERS

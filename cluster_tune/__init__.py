"""Algorithm configuration on a many-core node or a SLURM cluster.

The names below load on first use: every slot's supervisor imports this package.
"""

TYPE_CHECKING = False
if TYPE_CHECKING:
    from cluster_tune.analysis import Results, load
    from cluster_tune.errors import ClusterTuneError
    from cluster_tune.formats import read_job, read_space
    from cluster_tune.tuning.ablation import ablate
    from cluster_tune.tuning.api import run, test, tune
    from cluster_tune.tuning.asking import start
    from cluster_tune.tuning.display import Observer

__all__ = [
    "ClusterTuneError",
    "Observer",
    "Results",
    "ablate",
    "load",
    "read_job",
    "read_space",
    "run",
    "start",
    "test",
    "tune",
]

# Where the names come from, the quickest to import first.
_MODULES = ("errors", "analysis", "formats", "tuning.api", "tuning.asking", "tuning.ablation")


def __getattr__(name: str) -> object:
    from importlib import import_module

    for module in _MODULES if name in __all__ else ():
        if found := getattr(import_module(f"cluster_tune.{module}"), name, None):
            return found
    raise AttributeError(f"module 'cluster_tune' has no attribute '{name}'")


def __dir__() -> list[str]:
    return __all__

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

_MODULES = {
    "ClusterTuneError": "errors",
    "Observer": "tuning.display",
    "Results": "analysis",
    "ablate": "tuning.ablation",
    "load": "analysis",
    "read_job": "formats",
    "read_space": "formats",
    "run": "tuning.api",
    "start": "tuning.asking",
    "test": "tuning.api",
    "tune": "tuning.api",
}


def __getattr__(name: str) -> object:
    from importlib import import_module

    if name not in _MODULES:
        raise AttributeError(f"module 'cluster_tune' has no attribute '{name}'")
    return getattr(import_module(f"cluster_tune.{_MODULES[name]}"), name)


def __dir__() -> list[str]:
    return __all__

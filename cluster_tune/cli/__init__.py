"""The `cluster-tune` command. `options` has its syntax, and the other modules its work."""

import atexit
import gc
import io
import os
import signal
import sys
from collections.abc import Sequence
from importlib import import_module

from cluster_tune.cli.options import parse
from cluster_tune.errors import ClusterTuneError, CutOff
from cluster_tune.execution import ulimits

PAUSED = 75  # sysexits.h: try again
_OBJECTS_AT_START, _OBJECTS_LATER = 1_000_000, 50_000  # new ones, before garbage is collected
# The module that has each command's function.
_MODULES = {"init": "init", "space": "space", "check": "try_run", "try": "try_run"}
_MODULES |= dict.fromkeys(("run", "test", "ablate"), "run")
_MODULES |= dict.fromkeys(("status", "best", "report"), "reading")


class _WithoutPandas:
    def find_spec(self, name: str, *_: object) -> None:
        if name == "pandas":
            raise ModuleNotFoundError(name)


def _load_arrow() -> None:
    """With its first array, pyarrow spends 0.3 s on loading pandas, which no command uses."""
    sys.meta_path.insert(0, hiding := _WithoutPandas())
    import_module("pyarrow").array([0])
    sys.meta_path.remove(hiding)


def execute(words: Sequence[str]) -> None:
    """Carry out a command line. Only the module of its command is loaded."""
    name, options = parse(words)
    if name == "version":
        print(import_module("importlib.metadata").version("cluster-tune"))
        return
    if options.pop("debug", False):
        os.environ["CLUSTER_TUNE_DEBUG"] = "1"  # the workers inherit it
    if _MODULES[name] == "run":
        ulimits.require_address_space()
    if _MODULES[name] == "run" or name == "report":
        _load_arrow()
    module = import_module(f"cluster_tune.cli.{_MODULES[name]}")
    getattr(module, name.replace("try", "try_run"))(**options)


def main() -> None:
    ulimits.economise()
    # Imports make many objects that last, and collecting among them slows the start and the exit.
    gc.set_threshold(_OBJECTS_AT_START)
    gc.callbacks.append(lambda *_: gc.set_threshold(_OBJECTS_LATER))
    atexit.register(gc.freeze)
    os.environ["PYDANTIC_DISABLE_PLUGINS"] = "1"  # or it opens every installed package's metadata
    if isinstance(sys.stdout, io.TextIOWrapper):  # a batch job's locale may lack "−" or "×"
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        execute(sys.argv[1:])
        sys.stdout.flush()
    except CutOff as error:
        print(f"Paused: {error} The same command carries on.", file=sys.stderr)
        sys.exit(PAUSED)
    except ClusterTuneError as error:
        sys.exit(f"Error: {error}")
    except KeyboardInterrupt:  # in a command that has nothing to carry on
        sys.exit(128 + signal.SIGINT)
    except BrokenPipeError:  # such as `| head`; Python would complain again as it flushes
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        sys.exit(128 + signal.SIGPIPE)
    except Exception as error:
        advice = ulimits.ulimit_advice(f"{type(error).__name__}: {error}")
        if not advice and not isinstance(error, OSError):
            raise
        sys.exit(f"Error: {str(error) or type(error).__name__}. {advice}".strip())

"""Finds and imports a Python target."""

import importlib
import math
import os
import pickle
import sys
import traceback
from collections.abc import Callable
from typing import Any, NamedTuple

from cluster_tune.errors import ClusterTuneError, SetupError
from cluster_tune.execution.supervisor.messages import NOT_STARTED, FunctionPlan
from cluster_tune.execution.supervisor.output import TAIL_BYTES

ENTRY_POINTS = "cluster_tune.targets"


class CapParameter(NamedTuple):
    """A function's parameter `cap`."""

    uncapped: float | None  # its value in a run that has no limit
    exact: bool  # it is annotated as a float, so a count need not be rounded up


class Loaded(NamedTuple):
    run: Callable[..., Any]
    prepare: Callable[..., object] | None
    options: dict[str, Any]
    cap: CapParameter | None


def cap_parameter(function: Callable[..., Any]) -> CapParameter | None:
    """A `cap` whose default is a finite number means something else, such as a capacity."""
    import inspect

    try:
        found = inspect.signature(function).parameters["cap"]
    except (KeyError, TypeError, ValueError):  # a compiled function may have no signature
        return None
    default = math.inf if found.default is found.empty else found.default
    if default is not None and not (isinstance(default, float) and default == math.inf):
        return None
    return CapParameter(default, "float" in str(found.annotation))


def builtin_module(name: str) -> str:
    from importlib.metadata import entry_points

    known = {point.name: point.module for point in entry_points(group=ENTRY_POINTS)}
    if name not in known:
        raise SetupError(f"there is no built-in target '{name}'; there are: {', '.join(known)}")
    return known[name]


def split_reference(reference: str, folder: str) -> tuple[str, str, str]:
    """The first folder to search, the module and the function. A module may be given as a file."""
    module, _, name = reference.rpartition(":")
    if not module.endswith(".py"):
        return folder, module, name
    place, file = os.path.split(os.path.join(folder, module))  # noqa: PTH118
    return place, file.removesuffix(".py"), name


def load(plan: FunctionPlan) -> Loaded:
    """Import the target into this process, from the job's folder. Raises SetupError."""
    sys.path[:0] = [entry for entry in plan.search_path if entry not in sys.path]
    try:
        if os.access(plan.folder, os.X_OK):
            os.chdir(plan.folder)
        if plan.pickled is None and ":" not in plan.reference:
            module = importlib.import_module(builtin_module(plan.reference))
            run, prepare = module.run, module.prepare
        else:
            run = _unpickle(plan.pickled) if plan.pickled else _import(plan.reference, plan.folder)
            prepare = getattr(run, "prepare", None)
        _let_pools_fork()
        options = pickle.loads(plan.options)
        cap = None if "cap" in options else cap_parameter(run)
        if plan.counts and cap is None:
            raise SetupError("to be stopped at a count, it needs a parameter `cap`")
        return Loaded(run, prepare, options, cap)
    except (Exception, SystemExit) as error:
        # Ours are mistakes in the job. Any other may be this node's, such as a missing library.
        start = "" if isinstance(error, SetupError) else NOT_STARTED
        cause = f"the target {plan.reference} cannot be loaded: {explain(error)}"
        raise SetupError(start + cause) from None


def _let_pools_fork() -> None:
    """From Python 3.14, a pool's processes would each run the user's whole script again."""
    if sys.version_info >= (3, 14):
        import multiprocessing

        if multiprocessing.get_start_method(allow_none=True) is None:
            multiprocessing.set_start_method("fork")


def _import(reference: str, folder: str) -> Any:
    place, module, name = split_reference(reference, folder)
    sys.path.insert(0, place)
    if os.access(f"{place}/{module}.py", os.F_OK):
        sys.modules.pop(module, None)  # the job's folder comes first, even for a name in use
    found: Any = importlib.import_module(module)
    for attribute in name.split("."):
        if not hasattr(found, attribute):
            raise SetupError(f"'{module}' has no attribute '{name}'")
        found = getattr(found, attribute)
    if not callable(found):
        raise SetupError(f"'{name}' is not a function")
    return found


def _unpickle(pickled: bytes) -> Any:
    function = pickle.loads(pickled)
    if getattr(function, "__module__", None) == "__main__":
        # `multiprocessing` looks a script's helpers up by name.
        vars(sys.modules["__main__"]).update(getattr(function, "__globals__", {}))
    return function


def prepare(target: Loaded, instance: str) -> None:
    try:
        if target.prepare:
            target.prepare(instance, **target.options)
    except (Exception, SystemExit) as error:
        # A missing library may be this node's fault. `ctypes` reports one with no error number.
        library = isinstance(error, ImportError) or (type(error) is OSError and not error.errno)
        cause = f"the target cannot prepare {instance}: {explain(error)}"
        raise SetupError(NOT_STARTED * library + cause) from None


def explain(error: BaseException) -> str:
    """The error, then the user's part of its traceback."""
    if isinstance(error, ClusterTuneError):
        return str(error)
    ours = (__file__.rpartition("/")[0], "<frozen", importlib.__path__[0])
    frames = traceback.extract_tb(error.__traceback__, limit=-20)
    trace = "".join(traceback.format_list([f for f in frames if not f.filename.startswith(ours)]))
    return f"{type(error).__name__}: {error!s:.{TAIL_BYTES}}\n{trace[-TAIL_BYTES:]}".rstrip()

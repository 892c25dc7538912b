"""The `cluster-tune` command. Each command imports what it needs, so that `best` is quick."""

import atexit
import gc
import io
import os
import sys
from collections.abc import Iterable
from importlib import import_module
from typing import Annotated

import typer

from cluster_tune.errors import ClusterTuneError, CutOff
from cluster_tune.execution import ulimits

PAUSED = 75  # sysexits.h: try again
# Each command, and the module that has it.
_COMMANDS = {"init": "init", "space": "space", "check": "try_run", "try": "try_run", "run": "run"}
_COMMANDS |= {"status": "reading", "best": "reading", "test": "run", "ablate": "run"}
_COMMANDS |= {"report": "reading"}


def application(commands: Iterable[str] = _COMMANDS) -> typer.Typer:
    app = typer.Typer(add_completion=False, pretty_exceptions_enable=False, rich_markup_mode=None)
    app.callback(no_args_is_help=True)(_options)
    for name in commands:
        module = import_module(f"cluster_tune.cli.{_COMMANDS[name]}")
        # Those that take a job also take the options of its scenario's own tool.
        settings = {"ignore_unknown_options": name in ("check", "try", "run", "test")}
        function = getattr(module, name.replace("try", "try_run"))
        app.command(name, context_settings=settings)(function)
    return app


def _show_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        print(version("cluster-tune"))
        raise typer.Exit


def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, help="Show the version and exit.")
    ] = False,
) -> None:
    """Find good parameter values for a solver, on one node or a SLURM cluster."""


class _WithoutPandas:
    def find_spec(self, name: str, *_: object) -> None:
        if name == "pandas":
            raise ModuleNotFoundError(name)


def _load_arrow() -> None:
    """With its first array, pyarrow spends 0.3 s on loading pandas, which no command uses."""
    sys.meta_path.insert(0, hiding := _WithoutPandas())
    import_module("pyarrow").array([0])
    sys.meta_path.remove(hiding)


def main() -> None:
    ulimits.economise()
    # Imports make many objects that last, and collecting among them slows the start and the exit.
    gc.set_threshold(50_000)
    atexit.register(gc.freeze)
    os.environ["PYDANTIC_DISABLE_PLUGINS"] = "1"  # or it opens every installed package's metadata
    if isinstance(sys.stdout, io.TextIOWrapper):  # a batch job's locale may lack "−" or "×"
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        if sys.argv[1:2] in (["run"], ["test"], ["ablate"]):
            ulimits.require_address_space()
        if sys.argv[1:2] in (["run"], ["test"], ["ablate"], ["report"]):
            _load_arrow()
        app = application(_COMMANDS.keys() & sys.argv[1:2] or _COMMANDS)  # load only the one named
        # As an option, -h would also be found inside ParamILS's `-approach`.
        app(["--help" if w == "-h" else w for w in sys.argv[1:]], prog_name="cluster-tune")
    except CutOff as error:
        print(f"Paused: {error} The same command carries on.", file=sys.stderr)
        sys.exit(PAUSED)
    except ClusterTuneError as error:
        sys.exit(f"Error: {error}")
    except Exception as error:
        advice = ulimits.ulimit_advice(f"{type(error).__name__}: {error}")
        if not advice and not isinstance(error, OSError):
            raise
        sys.exit(f"Error: {str(error) or type(error).__name__}. {advice}".strip())

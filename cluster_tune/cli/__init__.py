"""The `cluster-tune` command. Each command imports what it needs, so that `best` is quick."""

import atexit
import gc
import io
import os
import sys
from typing import Annotated

import typer

from cluster_tune.cli.follow import PAUSED
from cluster_tune.cli.init import init
from cluster_tune.cli.reading import best, report, status
from cluster_tune.cli.run import ablate, run, test
from cluster_tune.cli.space import space
from cluster_tune.cli.try_run import check, try_run
from cluster_tune.errors import ClusterTuneError, CutOff
from cluster_tune.execution import ulimits

app = typer.Typer(
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
for _command in (init, space, check, try_run, run, status, best, test, ablate, report):
    # Those that take a job also take the options of its scenario's own tool.
    _settings = {"ignore_unknown_options": _command in (check, try_run, run, test)}
    _name = "try" if _command is try_run else _command.__name__
    app.command(_name, context_settings=_settings)(_command)


def _show_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        print(version("cluster-tune"))
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, help="Show the version and exit.")
    ] = False,
) -> None:
    """Find good parameter values for a solver, on one node or a SLURM cluster."""


class _WithoutPandas:
    """Hides pandas. No command uses it, but pyarrow would take 0.3 s to load it if it could."""

    def find_spec(self, name: str, *_: object) -> None:
        if name == "pandas":
            raise ModuleNotFoundError(name)


def main() -> None:
    ulimits.economise()
    # Imports make many objects that last, and collecting among them slows the start and the exit.
    gc.set_threshold(50_000)
    atexit.register(gc.freeze)
    os.environ["PYDANTIC_DISABLE_PLUGINS"] = "1"  # or it opens every installed package's metadata
    sys.meta_path.insert(0, _WithoutPandas())
    if isinstance(sys.stdout, io.TextIOWrapper):  # a batch job's locale may lack "−" or "×"
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        if sys.argv[1:2] in (["run"], ["test"], ["ablate"]):
            ulimits.require_address_space()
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

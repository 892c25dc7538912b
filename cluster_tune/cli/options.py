"""The commands and their options. An option's name is that of the Python function's keyword."""

import re
from argparse import SUPPRESS, ArgumentParser, BooleanOptionalAction
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

# Given a command's name and what it does, it adds the command, and gives its `add_argument`.
NewCommand = Callable[..., Callable[..., object]]

_JOB = "JOB is a TOML job, or an irace, ParamILS or SMAC scenario with any of that tool's options."
_TAKE_A_JOB = {"check": "JOB", "try": "JOB", "run": "JOB", "test": "(DIR | JOB)"}
_SWITCH: dict[str, Any] = {"action": "store_true"}
_COUNT: dict[str, Any] = {"type": int, "metavar": "N"}
_SEED: dict[str, Any] = {"type": int, "metavar": "S"}
_SECONDS: dict[str, Any] = {"type": float, "metavar": "S"}
_FILE: dict[str, Any] = {"type": Path, "metavar": "FILE"}
_FOLDER: dict[str, Any] = {"type": Path, "metavar": "DIR"}
_FOLDERS: dict[str, Any] = _FOLDER | {"action": "append"}


def _preparing(command: NewCommand) -> None:
    add = command("init", "Write a starter job, or draft one for your solver.")
    add("folder", **_FOLDER, help="Where to write the files.")
    add("--solver", metavar="COMMAND", help="Draft a job from its --help. It may hold {instance}.")
    add("--instances", metavar="PATH", help="The solver's: a folder, or a pattern in quotes.")
    add("--help-text", **_FILE, help="The solver's help text, in place of its --help.")

    add = command("space", "Describe the parameters of a job or a parameter file.")
    add("file", **_FILE, help="A job, a scenario, or an irace, PCS, EvoCa or ConfigSpace file.")
    add("--json", **_SWITCH, dest="as_json", help="Print JSON.")
    add("--sample", **_COUNT, help="Draw N random calibrations.")
    add("--seed", **_SEED, help="The seed of the draws. Default: 1.")

    command("check", "Validate a job, try its target once, and estimate the CPU time.")

    add = command("try", "Run the target once, with defaults for the values not given.")
    add("--instance", metavar="FILE", help="A file or name. Default: the first for training.")
    add("--seed", **_SEED, help="The target's seed. Default: 1.")
    add("--set", dest="settings", action="append", metavar="NAME=VALUE", help="Repeat for more.")
    add("--cap", type=float, metavar="COST", help="Stop the run when its cost reaches this.")
    add("--fidelity", type=float, metavar="F", help="How much to do. Default: a full run.")
    add("--json", **_SWITCH, dest="as_json", help="Print one JSON object.")


def _working(command: NewCommand) -> None:
    add = run = command("run", "Tune a job, or carry on in its results folder.")
    add("--out", **_FOLDER, help="The results folder. Default: results/NAME.")
    tuners = "model, clois, evoca, basic-ils, focused-ils, evoca-paramils, random"
    add("--tuner", metavar="NAME", help=f"{tuners}, or a label of the job.")
    add("--budget", **_COUNT, help="Runs for each tuner.")
    add("--budget-seconds", **_SECONDS, help="Seconds of target time for each tuner.")
    add("--from", **_FOLDERS, dest="start_from", help="Start from what DIR knows. Repeatable.")
    add("--finish", **_SWITCH, help="Stop searching: race the finalists, and test.")
    add("--retry-failures", **_SWITCH, help="First make the stored failures again.")
    add("--test", action=BooleanOptionalAction, help="End with the test. Default: on.")
    add("--seed", **_SEED, help="The tuners' seed.")
    add("--look-ahead", action=BooleanOptionalAction, help="Make probable runs. Default: on.")

    add = test = command("test", "Test answers or named calibrations against the default.")
    add("--from", **_FOLDERS, dest="answers_from", help="With JOB: test its answers. Repeatable.")
    add("--out", **_FOLDER, help="With JOB: the results folder. Default: results/NAME-test.")
    add("--compare", action="append", metavar="'LABEL: NAME=VALUE …'", help="Test this too.")
    add("--seeds", **_COUNT, help="Seeds per instance.")
    add("--earlier", **_COUNT, help="Also test N earlier answers, for the convergence figure.")

    add = ablate = command("ablate", "Find which of the answer's changes give its gain.")
    add("folder", **_FOLDER, help="A results folder.")
    add("--budget", **_COUNT, help="Most runs for the search. Default: 1500 + 30 a change.")
    add("--budget-seconds", **_SECONDS, help="Most seconds of target time for the search.")
    add("--json", **_SWITCH, dest="as_json", help="Print JSON, and the progress on stderr.")

    for add in (run, test, ablate):
        add("--workers", **_COUNT, help="Runs at once. Default: the CPUs available.")
        add("--scheduler", metavar="ADDRESS", help="Use a Dask cluster that already exists.")
        add("--debug", **_SWITCH, help="Show Dask's own log.")


def _reading(command: NewCommand) -> None:
    add = command("status", "Show the progress of a running or stopped tuning.")
    add("folder", **_FOLDER, help="A results folder.")

    add = command("best", "Show the best calibration, and a command line to paste.")
    add("folder", **_FOLDER, help="A results folder.")
    add("--json", **_SWITCH, dest="as_json", help="Print JSON.")
    add("--changed", **_SWITCH, help="Print only the flags that differ from the default.")
    add("--point", **_COUNT, help="Take this point of the front as the answer.")

    add = command("report", "Write one HTML report, of finished or unfinished tunings.")
    add("folders", **_FOLDER, nargs="+", help="Results folders.")
    add("--out", **_FILE, help="Where to write. Default: report.html in the first DIR.")
    add("--export", **_FOLDER, help="Also write tables (CSV, LaTeX) and figures (PDF, SVG) here.")


def parse(words: Sequence[str]) -> tuple[str, dict[str, Any]]:
    """The command, and those of its options that are given. A mistake exits with status 2.

    A command that takes a job gets the `words` that are not its own options, for the job's reader.
    """
    about = "Find good parameter values for a solver, on one node or a SLURM cluster."
    top = ArgumentParser("cluster-tune", description=about)
    top.add_argument("--version", action="store_true", help="show the version and exit")
    commands = top.add_subparsers(title="commands", metavar="COMMAND")

    def command(name: str, does: str) -> Callable[..., object]:
        parser = commands.add_parser(name, help=does, description=does, add_help=False)
        parser.allow_abbrev, parser.argument_default = False, SUPPRESS
        parser.add_argument("--help", action="help", help="Show this message and exit.")
        if name in _TAKE_A_JOB:
            parser.usage, parser.epilog = f"%(prog)s {_TAKE_A_JOB[name]} [options]", _JOB
        return parser.add_argument

    for group in (_preparing, _working, _reading):
        group(command)
    # As an option, -h would also be found at the start of irace's `-hookRun`.
    name, *rest = ["--help" if word == "-h" else word for word in words or ["-h"]]
    if name not in commands.choices:
        top.parse_args([name])
        return "version", {}
    parser = commands.choices[name]
    if name not in _TAKE_A_JOB:
        return name, vars(parser.parse_intermixed_args(rest))
    options, rest = parser.parse_known_args([word for word in rest if word != "--"])
    if not rest:
        parser.error(f"{_TAKE_A_JOB[name]} is missing")
    return name, vars(options) | {
        "words": rest,
        "own": re.findall(r"--[\w-]+", parser.format_help()),
    }

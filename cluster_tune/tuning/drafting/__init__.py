"""A job for a solver. Its help text suggests options, and the solver itself confirms them."""

import os
import re
import shlex
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import chain, product, takewhile
from pathlib import Path

from cluster_tune.errors import InputError, shown
from cluster_tune.formats.help_text.job import GUESS, job_text, toml
from cluster_tune.formats.help_text.options import Option, parse_options
from cluster_tune.formats.help_text.purposes import gives_more_help, reason_to_leave, sets_seed
from cluster_tune.formats.source import read_text
from cluster_tune.space import MAX_SEED
from cluster_tune.tuning.drafting.call import (
    OPTIMUM,
    SAT_CODES,
    VERDICT,
    Call,
    difference,
    find_call,
)
from cluster_tune.tuning.drafting.domains import checked, combined
from cluster_tune.tuning.drafting.sandbox import run

_OWN_PART = re.compile(r"\{(params|instance|scratch|seed|cutoff)")
_HELP_SECONDS = 60
_MORE_HELP = 6  # options that are tried for a longer help text
_FEW = 8  # options that show where in the command the options go
_MOST_AT_ONCE = 8  # drafting often happens on a login node


def draft_job(
    solver: list[str], help_file: Path | None, instances: Sequence[str], sample: Path | None
) -> tuple[str, list[Option]]:
    """A job's text, and the options that it tunes or leaves out. `instances` are the lines of its
    [instances]. Without a `sample` of them, the options cannot be tried."""
    text = read_text(help_file) if help_file else _help_text(solver)
    options = parse_options(text)
    if not options:
        ending = "".join(text.strip().splitlines()[-1:])  # it may be the solver's own error
        raise InputError(
            f"the help text, which ends in {shown(ending)}, lists no option. If the solver has "
            "a longer one, save it and pass it as --help-text",
            help_file,
        )
    call = find_call(solver, options, sample)
    if "{params}" not in solver:
        call = _with_options_placed(call, options)
    seeds = [o for o in options if sets_seed(o) and not call.objection(o, MAX_SEED)]
    with ThreadPoolExecutor(min(os.cpu_count() or 1, _MOST_AT_ONCE)) as pool:
        options = list(pool.map(lambda option: checked(option, call), options))
    options = list(combined(options, call))
    for_sat = re.search(r"\b(DIMACS|CNF)\b", sample.name if sample else text, re.I)
    return job_text(_target(call, seeds, bool(for_sat)), instances, options), options


def _help_text(solver: list[str]) -> str:
    """Solvers print it on either stream, and some keep most of it for a further option."""
    commands = [list(takewhile(lambda word: not _OWN_PART.search(word), solver))]
    if commands != [solver]:  # the last words before a placeholder may need it
        commands += [commands[0][:-n] for n in (1, 2) if len(commands[0]) > n]
    for words, flag in product(commands, ("--help", "-h", "-?")):
        if options := parse_options(text := run([*words, flag], None, _HELP_SECONDS).output):
            break
    flags = [option.switch.partition("|")[0] for option in options if gives_more_help(option)]
    flags = [*dict.fromkeys([*flags, *re.findall(r"--help=\w+", text)])]
    more = [run([*words, flag], None, _HELP_SECONDS).output for flag in flags[:_MORE_HELP]]
    return "\n.\n".join(sorted({text, *more}, key=lambda each: (-len(each), each)))


def _with_options_placed(call: Call, options: Sequence[Option]) -> Call:
    """Some solvers take options only after the instance, and must then be told to solve it."""
    tunable = [option for option in options if not reason_to_leave(option)]
    few = tunable[:: len(tunable) // _FEW + 1]
    after = [*(word for word in call.words if word != "{params}"), "{params}"]
    others = (Call(words, call.sample) for words in (after, [*after, "-solve"]))
    for each in chain([call], others):
        same = each.bare and call.bare and not difference(each.bare, call.bare)
        if same and any(not checked(option, each).refusal for option in few):
            return each
    return call


def _target(call: Call, seeds: Sequence[Option], for_sat: bool) -> list[str]:
    """The lines of [target] that say how to call the solver, and how to tell that it worked."""
    words, bare = list(call.words), call.bare
    if not any("{seed}" in word for word in words):
        at = words.index("{params}") + 1
        words[at:at] = (word for seed in seeds for word in f"{seed.switch}{{seed}}".split())
    command = " ".join(shlex.quote(w) if re.search(r"""[\s'"\\#]""", w) else w for w in words)
    note = ""
    if not (bare and bare.harmless and call.quick):
        command = command.replace("{instance}", "{instance_copy}")
        note = " # a copy, since the solver may change its input or write beside it"
    lines = [f"command = {toml(command)}{note}"]
    code = bare.code if bare else None
    if code in SAT_CODES or (code is None and for_sat):
        lines.append(
            f"exit_codes = {[*SAT_CODES] if code else [0, *SAT_CODES]} # as in SAT solvers"
        )
    elif bare and code == 0 and VERDICT.search(bare.output):
        lines.append(f"success = '{VERDICT.pattern}' # a run that gives up has failed")
    if bare and code == 0 and OPTIMUM.search(bare.output):
        lines.append(f"metrics.optimum = '{OPTIMUM.pattern}'")
        lines.append('agree = ["optimum"] # a calibration that finds another one loses')
    if "{seed}" not in command:
        lines.append(f"deterministic = true # {GUESS}: no option sets a seed")
    return lines

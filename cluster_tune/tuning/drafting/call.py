"""How a solver is called, and whether it takes an option without doing something else."""

import math
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from cluster_tune.errors import InputError, shown
from cluster_tune.formats.help_text.options import NUMBER, Option
from cluster_tune.space import Value
from cluster_tune.tuning.drafting.sandbox import Trial, run

SAT_CODES = (10, 20, 30)
VERDICT = re.compile(
    r"(?im)^(?:s |[\w ]*(?:result|status)\W+|integer )?"
    r"((?:un)?sat(?:isfiable)?|optim(?:al|um)|infeasible)\b"
)

OPTIMUM = re.compile(
    rf"(?i)(?:objective (?:value|function)|optimum|primal bound|mip =)[\s:=]+({NUMBER})"
)
_COMPLAINT = re.compile(
    r"(?i)\b(error|unknown|invalid|illegal|unrecogni[sz]ed|unsupported|no match|ignor(ed|ing)"
    r"|not (supported|valid|available)|usage:|possible options|valid range|out of range)"
)
_INPUT = re.compile(r"(?i)(input|instance|problem|model|data|cnf|in)([-_]?(file|path))?|i|f|file")
_OUTPUT = re.compile(r"(?i)o|out(put)?([-_]?(file|path))?")
_BARE_SECONDS = 10  # that the solver without options may take
_QUICK = 1  # second within which it must end, for each option's run to be waited for


class Call:
    """A command with {params} and {instance}, and what it does on `sample` without options."""

    def __init__(self, words: list[str], sample: Path | None) -> None:
        self.words, self.sample = words, sample
        self.bare = run(words, sample, _BARE_SECONDS) if sample else None
        self.works = not self.bare or self.bare.code in (None, 0, *SAT_CODES)
        self.reads_instance = False  # whether it is seen to miss an instance that is not there
        self.compares = False  # whether each run's answer is compared with the bare command's
        self.quick = False  # whether runs are waited for, so that all they do is seen
        if self.bare:
            lost = run(words, None, _BARE_SECONDS)
            self.reads_instance = lost.code != self.bare.code or bool(_complaint(lost, self.bare))
            self.quick = self.bare.seconds < _QUICK
            self.compares = self.quick and any(
                p.search(self.bare.output) for p in (VERDICT, OPTIMUM)
            )
            # A slow solver's run is stopped once it has had the time to refuse its arguments.
            self._seconds = 2 + 4 * self.bare.seconds if self.quick else 0.3 + 2 * lost.seconds

    def trial(self, *given: tuple[Option, Value]) -> Trial:
        switches = ((option.switch, value) for option, value in given)
        return run(self.words, self.sample, self._seconds, *switches)

    def objection(self, option: Option, value: Value) -> str:
        """What speaks against this value of an option, or "" if nothing does."""
        if self.bare is None:
            return ""
        trial = self.trial((option, value))
        if trial.code is None and self.quick:
            return "the solver then takes far longer, or does something else"
        return difference(trial, self.bare, option.name)


def difference(trial: Trial, bare: Trial, name: str = "") -> str:
    """How a run with the option `name` did something else than the bare command, if it did."""
    if bare.intact and not trial.intact:
        return "it changes or removes the input"
    if complaint := _complaint(trial, bare, name):
        return f"the solver says {shown(complaint)}"
    if trial.code is None:
        return ""
    if trial.code != bare.code:
        last = "".join(trial.output.strip().splitlines()[-1:])
        return f"the solver exits with {trial.code}" + f" after {shown(last)}" * bool(last)
    if trial.written != bare.written:
        return "the solver then writes other files"
    return "" if _same_answer(trial.output, bare.output) else "the solver's answer changes"


def new_lines(trial: Trial, bare: Trial) -> Iterator[str]:
    """The lines that the bare command does not print, with these or other numbers."""
    known = set(re.sub(NUMBER, "", bare.output).splitlines())
    return (line for line in trial.output.splitlines() if re.sub(NUMBER, "", line) not in known)


def _complaint(trial: Trial, bare: Trial, name: str = "") -> str:
    lines = new_lines(trial, bare) if _COMPLAINT.search(trial.output) else ()
    own = name if _COMPLAINT.search(name) else ""  # a solver may repeat its options
    return next((line.strip() for line in lines if _COMPLAINT.search(line.replace(own, ""))), "")


def _same_answer(output: str, bare: str) -> bool:
    """The same verdict and optimum or, where there are none, a line like the bare one's last."""
    verdicts, optima = VERDICT.findall(bare), OPTIMUM.findall(bare)
    if verdicts or optima:
        own = OPTIMUM.findall(output)[-1:] or ["nan"]
        same = not optima or math.isclose(float(own[0]), float(optima[-1]), rel_tol=1e-4)
        return same and VERDICT.findall(output)[-1:] == verdicts[-1:]
    openings = [
        [re.sub(NUMBER, "0", line).split()[:2] for line in text.splitlines() if line.strip()]
        for text in (bare, output)
    ]
    return not openings[0] or openings[0][-1] in openings[1]


def find_call(solver: list[str], options: Sequence[Option], sample: Path | None) -> Call:
    """The first way to pass the instance that works."""
    if any("{instance" in word for word in solver):  # the user's own command
        at = next(i for i, word in enumerate(solver) if "{instance" in word)
        at -= solver[at - 1].startswith("-") and solver[at].startswith("{")
        ways = [solver if "{params}" in solver else [*solver[:at], "{params}", *solver[at:]]]
    else:
        opening = solver if "{params}" in solver else [*solver, "{params}"]
        ways = [[*opening, *way] for way in _ways(options, sample)]
    calls = []
    for words in ways:
        calls.append(Call(words, sample))
        if calls[-1].works and calls[-1].reads_instance:
            break
    named = re.compile(r"--\S+[ =]\{instance")  # the likeliest way, where runs do not tell
    call = max(
        calls, key=lambda c: (c.works, c.reads_instance, bool(named.search(" ".join(c.words))))
    )
    if call.bare and not call.works:
        typed = " ".join(word for word in call.words if word != "{params}")
        failure = difference(call.bare, call.bare._replace(code=0, output=""))
        raise InputError(
            f"`{typed}` fails on a copy of {sample}: {failure}. Give the whole command, as in "
            '--solver "solve --read {instance} --write {scratch}/out"'
        )
    return call


def _ways(options: Sequence[Option], sample: Path | None) -> Iterator[list[str]]:
    """The instance alone, after a flag for its format or for input, and then with an output."""
    ending = sample.suffix[1:].lower() if sample else None
    flags = [o.switch.strip("|") + " " * (not o.metavar) for o in options if o.name == ending]
    flags += [o.switch for o in options if o.metavar and _INPUT.fullmatch(o.name)]
    outputs = [
        f"{o.switch}{{scratch}}/output" for o in options if o.metavar and _OUTPUT.fullmatch(o.name)
    ]
    for output in ("", *outputs[:1]):
        yield from (f"{output} {flag}{{instance}}".split() for flag in ("", *flags))

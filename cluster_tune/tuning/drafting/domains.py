"""The values of an option that the solver accepts."""

import math
import re
from collections.abc import Iterator
from dataclasses import replace

from cluster_tune.formats.help_text.options import Option, described, listing
from cluster_tune.formats.help_text.purposes import reason_to_leave
from cluster_tune.space import Parameter, Value
from cluster_tune.tuning.drafting.call import Call, difference, new_lines

_FACTORS = (10, 3, 1.5)  # how far a guessed range reaches from the default, the widest first
_WIDEST = 100  # a stated range that reaches more than this factor beyond the default is narrowed
_FEW = 4  # whole numbers that are listed, not given as a range
_LISTED = 12  # values of a range whose default is not known
_WORDS = 100  # of its description and of the solver's reply, that are tried as an option's values
_COUNT = re.compile(r"(?i)\W*(#|n|num|size|u?int\w*|float|double)\W*")  # stands for a number
_NO_VALUES = "no values are known; add a range and a default, or a list"


def checked(option: Option, call: Call) -> Option:
    """The option with the domain to tune it in, or with the reason to leave it out."""
    if option.switch.strip("|= ") in (word.partition("=")[0] for word in call.words):
        return replace(option, refusal="it is in the command")
    if reason := reason_to_leave(option):
        return replace(option, refusal=reason)
    if option.switch.endswith("|"):  # a bare flag
        if call.bare is None:
            return replace(option, refusal="it was not tried, and may change what the solver does")
        if not call.compares:
            option = replace(option, guess="that it changes only the speed")
    if not (option.values or option.ends) and option.default is None:
        option = _asked(option, call)
        if reason := reason_to_leave(option):
            return replace(option, refusal=reason)
    if option.values:
        return _listed(option, call)
    if option.default is not None:
        return _ranged(option, call)
    if not option.ends or math.isinf(option.ends[1]):
        return replace(option, ends=None, refusal=_NO_VALUES)
    low, high = (x if option.real else round(x) for x in option.ends)
    scale = Parameter("", "real" if option.real else "integer", low=low, high=high)
    return _listed(replace(option, values=scale.spread(_LISTED)), call)


def combined(options: list[Option], call: Call) -> Iterator[Option]:
    """Of two options that the solver refuses together, such as synonyms, leave out the later."""
    together: list[tuple[Option, Value]] = []
    for option in options:
        if option.refusal or not (call.bare and call.quick):
            yield option
            continue
        own = (
            option,
            next(v for v in (option.values or option.ends or ())[::-1] if v != option.default),
        )
        code, rival = call.trial(*together, own).code, None
        if code == call.bare.code:
            together.append(own)
        elif code is not None:
            fails = (o for o in together if call.trial(o, own).code not in (None, call.bare.code))
            rival = next(fails, None)
        yield (
            replace(option, refusal=f"it fails together with {rival[0].name}") if rival else option
        )


def _asked(option: Option, call: Call) -> Option:
    """A solver that is given "help" as a value often replies with the values that it takes.

    Since it refuses that word, it will also tell which of the other words are values.
    """
    if call.bare is None or not difference(trial := call.trial((option, "help")), call.bare):
        return option
    reply = "\n".join(new_lines(trial, call.bare))[:5000]
    if isinstance((told := described(option, reply)).default, int | float) and not told.values:
        return told
    if _COUNT.fullmatch(option.metavar):
        return option
    words = dict.fromkeys(
        re.findall(r"(?<![\w-])[A-Za-z][\w+-]*\w", f"{option.description} {reply}")
    )
    taken = [word for word in [*words][:_WORDS] if not call.objection(option, word)]
    return listing(option, taken, reply)


def _listed(option: Option, call: Call) -> Option:
    """Keep the default, which is never passed, and the values that the solver accepts."""
    objections = {v: call.objection(option, v) for v in option.values if v != option.default}
    if all(objections.values()):
        return replace(option, refusal=next(iter(objections.values()), "it has only one value"))
    return replace(option, values=tuple(v for v in option.values if not objections.get(v)))


def _ranged(option: Option, call: Call) -> Option:
    """On each side of the default, the range reaches the farthest value that is accepted."""
    default = float(option.default or 0)
    low, high = option.ends or (-math.inf, math.inf)
    stated = high - low <= _WIDEST * max(abs(default), 1)
    if not option.ends and option.real and 0 < default < 1:  # most such numbers are shares
        high = 1
    ends, objection = [], "it has only one value"
    for end, side in ((low, -1), (high, 1)):
        ends.append(_typed(option, default))
        for x in _towards(end, default, side, option.real, stated):
            value = _typed(option, x)
            if value != ends[-1] and not (objection := call.objection(option, value)):
                ends[-1] = value
                break
    if ends[0] == ends[1]:
        return replace(option, ends=None, refusal=objection)
    few: tuple[Value, ...] = ()
    if not option.real and ends[1] - ends[0] < _FEW:
        few = tuple(range(int(ends[0]), int(ends[1]) + 1))
    return replace(option, values=few, ends=(ends[0], ends[1]), guess="" if stated else "the range")


def _towards(end: float, default: float, side: int, real: bool, stated: bool) -> list[float]:
    """Values from the end of a range towards the default. `side` is -1 below it, and 1 above."""
    if stated:
        return [default + share * (end - default) for share in (1, 0.9, 0.5)]
    if default > 0:
        reach = [default * factor**side for factor in _FACTORS]
        reach = (
            [math.ceil(x) if default > 1 or side > 0 else 0 for x in reach] if not real else reach
        )
    elif side > 0:
        reach = [max(-default, 0.1 if real else 1) * factor for factor in (10, 1)]
    else:  # a whole -1 often means "off", and nothing lies below it
        reach = [default * factor for factor in _FACTORS if real]
    return [min(x, end) if side > 0 else max(x, end) for x in reach]


def _typed(option: Option, x: float) -> int | float:
    return float(f"{x:.6g}") if option.real else round(x)

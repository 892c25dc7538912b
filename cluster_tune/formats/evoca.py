"""EvoCa's `.config`: a count, then `name low high divisor` lines, then the maximum precision."""

from pathlib import Path

from cluster_tune.errors import InputError
from cluster_tune.formats.draft import Draft
from cluster_tune.formats.source import lines, located, number
from cluster_tune.space import Parameter, Space


def parse_evoca(text: str, file: Path) -> Space:
    (first_line, count), *rest = lines(text, "#")
    if rest and rest[-1][1].isdigit():
        rest.pop()  # the precision, which each divisor already gives
    draft = Draft(file)
    for line, content in rest:
        with located(file, line):
            draft.add(_parameter(content.split()), line)
    with located(file, first_line):
        if number(count) != len(rest):
            raise InputError(f"it announces {count} parameters, but {len(rest)} follow")
    return draft.space()


def _parameter(words: list[str]) -> Parameter:
    if len(words) != 4:
        raise InputError("expected: name low high divisor")
    low, high, divisor = map(number, words[1:])
    if not all(isinstance(x, int) for x in (low, high, divisor)) or divisor < 1:
        raise InputError("low, high and divisor must be whole numbers, and the divisor at least 1")
    if divisor == 1:
        return Parameter(words[0], "integer", low=low, high=high)
    return Parameter(words[0], "real", low=low / divisor, high=high / divisor, step=1 / divisor)

"""Command templates: words with placeholders, which become a program's arguments."""

import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from itertools import pairwise
from typing import NamedTuple

from cluster_tune.errors import InputError
from cluster_tune.execution.conventions import shell
from cluster_tune.execution.conventions.convention import UNLIMITED
from cluster_tune.space import Calibration, Parameter, Space, Value, text

FACTS = ("instance", "seed", "cutoff", "scratch", "params")
# A parameter may have one of these names, which then stands for the parameter.
YIELDING_FACTS = ("cap", "slot", "fidelity", "params_file", "instance_copy")

_BRACES = re.compile(r"\{\{|\}\}|\{([^{}]*)\}|[{}]")
_FLAG = re.compile(r"--?[^\W\d][^=\s]*")
_OPERATOR = re.compile(r"\|&?|\|\||&&?|;|[\d&]?>>?(&\d|[/{].*|\w+\.\w+)?|<([/{].*)?")


class _Field(NamedTuple):
    name: str
    position: int | None  # of a parameter; None for one of FACTS
    choices: tuple[str, str] | None  # a boolean's texts for true and for false
    quote: str  # the quotation mark around it, in a script


class _Word(NamedTuple):
    parts: tuple[str | _Field, ...]
    gap: str  # the spaces and operators before it, in a script
    # It drops out when one of these is missing: a parameter by its position, or a limit by name.
    needs: tuple[int | str, ...]
    is_switch: bool  # it spells a flag rather than a flag's value, and drops out when empty
    passes: frozenset[str]  # the parameters that it is there for, as their flag or their value
    has_flag: bool = False  # the word before it is its flag

    @property
    def literal(self) -> str:
        """Its text, with {} for each placeholder."""
        return "".join(part if isinstance(part, str) else "{}" for part in self.parts)


def switch_words(parameter: Parameter, value: Value) -> list[str]:
    """A parameter as `{params}` spells it. A boolean's switch may be "--on|--off"."""
    switch = f"--{parameter.name} " if parameter.switch is None else parameter.switch
    if isinstance(value, bool) and "|" in switch:
        return switch.split("|", 1)[not value].split()
    *before, last = switch.split(" ")
    spelled = last + text(value)
    return [word for word in before if word] + ([spelled] if spelled or before else [])


class Template:
    """A command with placeholders. `optional` names the limits that a run may be without.

    Raises InputError unless the words make a command that gives the program every parameter.
    """

    def __init__(self, words: Sequence[str], space: Space, optional: Collection[str] = ()) -> None:
        self._space, self._optional = space, optional
        self.names: set[str] = set()  # of the placeholders in use
        self._script_at = shell.script_position(words)
        require_no_shell(words)
        self._script: list[_Word] = []
        outer = list(words)
        if self._script_at is not None:
            pieces = [*shell.WORD.split(words[self._script_at]), ""]
            self._script = self._words(pieces[1::2], pieces[::2])
            outer[self._script_at] = ""
        self._outer = self._words(outer, [" "] * len(outer))
        self._others = [(i, p) for i, p in enumerate(space.parameters) if p.name not in self.names]
        self.facts = self.names.difference(space.index)  # those that stand for no parameter
        self._check_all_are_passed()

    def render(self, calibration: Calibration, facts: Mapping[str, Sequence[str]]) -> list[str]:
        """The arguments of one run. `facts` holds each fact's words: none for a missing limit."""
        if "params" in self.names:
            given = self.unnamed(calibration, in_file=False)
            params = [word for p, value in given for word in switch_words(p, value)]
            facts = {**facts, "params": params}
        arguments: list[str] = []
        variables: list[str] = []
        for i, word in enumerate(self._outer):
            if i != self._script_at:
                arguments += _spell(word, calibration, facts, None)
                continue
            spelled = (
                w.gap + " ".join(_spell(w, calibration, facts, variables)) for w in self._script
            )
            arguments.append("".join(spelled))
        return ["env", *variables, *arguments] if variables else arguments

    def unnamed(self, calibration: Calibration, in_file: bool) -> list[tuple[Parameter, Value]]:
        """What `{params_file}` or `{params}` passes. With both, a `switch` asks for the latter."""
        given = [(p, value) for i, p in self._others if (value := calibration[i]) is not None]
        if {"params", "params_file"} <= self.facts:
            return [(p, value) for p, value in given if (p.switch is None) == in_file]
        return given

    def keep_only(self, names: Collection[str]) -> None:
        """Leave out the other parameters' flags. A value that has no flag of its own must stay."""
        self._others = [(i, p) for i, p in self._others if p.name in names]
        for words in (self._outer, self._script):
            for i, word in enumerate(words):
                if (
                    word.passes
                    and word.passes.isdisjoint(names)
                    and (word.is_switch or word.has_flag)
                ):
                    words[i] = word._replace(parts=("",))

    def flag(self, name: str, value: Value) -> list[str]:
        """The arguments that pass one parameter; `name=value` where no flag of its own does."""
        position = self._space.index[name]
        calibration = tuple(value if i == position else None for i in range(len(self._space)))
        if "params" in self.names and (given := self.unnamed(calibration, in_file=False)):
            return switch_words(*given[0])
        own = [word for word in (*self._outer, *self._script) if word.passes == {name}]
        if any(word.is_switch or len(word.parts) > 1 for word in own):
            return [each for word in own for each in _spell(word, calibration, {}, None)]
        return [f"{name}={text(value)}"]

    def _words(self, texts: Sequence[str], gaps: Sequence[str]) -> list[_Word]:
        words = [self._word(typed, gap) for typed, gap in zip(texts, gaps, strict=True)]
        for i, (flag, word) in enumerate(pairwise(words)):
            adjacent = not word.gap.replace("\\\n", "").strip(" \t")
            has_flag = adjacent and _FLAG.fullmatch(texts[i]) and "{" not in texts[i]
            if not has_flag or word.is_switch:
                if word.literal.strip("'\"") == "{}":  # without it, later arguments would shift
                    words[i + 1] = word._replace(needs=_positions(word.needs))
                continue
            if word.needs and re.match(r"[\w.-]+=", word.literal) and texts.count(texts[i]) == 1:
                raise InputError(
                    f"the command does not show whether '{texts[i]}' must drop out with "
                    f"'{texts[i + 1]}' when that is inactive. If so, pass the parameter through "
                    f"{{params}}, with a `switch` that holds both; if not, move '{texts[i]}'"
                )
            words[i + 1] = word._replace(has_flag=True)
            words[i] = flag._replace(needs=word.needs, passes=word.passes)
        return words

    def _word(self, typed: str, gap: str) -> _Word:
        parts = tuple(part for part in self._parts(typed) if part != "")
        fields = [part for part in parts if isinstance(part, _Field)]
        self.names.update(field.name for field in fields)
        if len(parts) > 1 and any(field.name == "params" for field in fields):
            raise InputError(f"{{params}} must be a word of its own in the command, not '{typed}'")
        named = {i: self._space.parameters[i] for f in fields if (i := f.position) is not None}
        needs = tuple(i for i, p in named.items() if p.optional)
        if needs and len({p.name if p.unset else p.condition for p in named.values()}) > 1:
            raise InputError(
                f"'{typed}' in the command would drop out when one of its parameters is inactive, "
                "and take the others with it. Give each a word of its own"
            )
        limits = [f.name for f in fields if f.position is None and f.name in self._optional]
        if limits and named:
            raise InputError(
                f"'{typed}' in the command would drop out of a run that has no {{{limits[0]}}}, "
                "and take a parameter with it. Give each a word of its own, or set a cutoff"
            )
        first = parts[0] if parts else ""
        if isinstance(first, str):
            starts: Sequence[str] = [first.lstrip("'\"")]
        else:
            values = () if first.position is None else named[first.position].values
            starts = first.choices or [text(value) for value in values]
        is_switch = any(re.match(r"-(?![\d.])", start) for start in starts)
        has_fact = any(field.position is None for field in fields)
        passes = frozenset(() if has_fact else (field.name for field in fields))
        return _Word(parts, gap, (*needs, *limits), is_switch, passes)

    def _parts(self, typed: str) -> Iterator[str | _Field]:
        end = 0
        for match in _BRACES.finditer(typed):
            before = typed[: match.start()]
            yield before[end:]
            end = match.end()
            if match[0] in ("{{", "}}"):
                yield match[0][0]
            elif match[1] is not None and (field := self._field(match[1], before)):
                yield field
            elif match[1] and before.endswith("$") and self._script_at is not None:
                yield match[0]  # the shell's own ${VARIABLE}
            else:
                names = dict.fromkeys((*FACTS, *YIELDING_FACTS, *self._space.index))
                known = ", ".join(f"{{{name}}}" for name in [*names][:20])
                raise InputError(
                    f"the command has '{match[0]}', which is not a placeholder. There are {known}"
                    f"{' and more' if len(names) > 20 else ''}; "
                    "write {{ and }} for plain braces"
                )
        yield typed[end:]

    def _field(self, inside: str, before: str) -> _Field | None:
        index, quote = self._space.index, shell.open_quote(before)
        if inside in FACTS and inside in index:
            raise InputError(f"{{{inside}}} has a meaning of its own: rename the parameter")
        if inside in FACTS or inside in YIELDING_FACTS or inside in index:
            return _Field(inside, index.get(inside), None, quote)
        name, _, choices = inside.partition("?")
        if name not in index:
            return None
        if self._space.parameters[index[name]].kind != "boolean":
            raise InputError(f"{{{inside}}} needs '{name}' to be a boolean parameter")
        if_true, _, if_false = choices.partition(":")
        return _Field(name, index[name], (if_true, if_false), quote)

    def _check_all_are_passed(self) -> None:
        """Only a fixed parameter, or one that switches others on, has an effect unpassed."""
        parents = {n for p in self._space.parameters if p.condition for n in p.condition.names()}
        unused = [p.name for _, p in self._others if not p.fixed and p.name not in parents]
        if unused and self.facts.isdisjoint(("params", "params_file")):
            raise InputError(
                f"the command never passes the parameter '{unused[0]}': add {{{unused[0]}}}, "
                "or {params} for all that are not named"
            )


def require_no_shell(words: Sequence[str]) -> None:
    """Refuse a command that is empty, or that would only make sense to a shell."""
    if not words or not words[0]:
        raise InputError("the command is empty")
    if re.match(r"\w+=", words[0]):
        raise InputError(f"no shell reads the command: write 'env {words[0]} …' to set that")
    for i, word in enumerate(words):
        if _OPERATOR.fullmatch(word) and i != shell.script_position(words):
            raise InputError(
                f"no shell reads the command, so '{word}' would reach the program as an "
                "argument. For pipes and redirections, write: sh -c '… {instance} | …'"
            )


def _positions(needs: Sequence[int | str]) -> tuple[int, ...]:
    return tuple(need for need in needs if isinstance(need, int))


def _spell(
    word: _Word,
    calibration: Calibration,
    facts: Mapping[str, Sequence[str]],
    variables: list[str] | None,
) -> list[str]:
    """The arguments that a word becomes. `variables` is None outside a script."""
    for need in word.needs:
        if not facts[need] if isinstance(need, str) else calibration[need] is None:
            return []
    pieces = []
    for part in word.parts:
        if isinstance(part, str):
            pieces.append(part)
            continue
        value = None if part.position is None else calibration[part.position]
        if part.choices:
            pieces.append(part.choices[not value])
            continue
        values = list(facts[part.name]) if value is None else [text(value)]
        if not values and part.name != "params":
            values = [UNLIMITED]
        if word.is_switch and values == [""]:
            continue
        if variables is not None:
            values = [shell.embed(v, part.quote, variables) for v in values]
        if len(word.parts) == 1:
            return values
        pieces.append(values[0])
    spelled = "".join(pieces)
    return [spelled] if spelled or not word.parts else []

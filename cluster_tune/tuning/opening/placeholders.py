"""Whether two commands differ only in that parameters were added or removed."""

import re
from collections.abc import Sequence

from cluster_tune.space import Parameter, Space, Value
from cluster_tune.space.translation import own_value

_PLACEHOLDER = re.compile(r"\{([^{}?]+)(?:\?([^{}:]*)(?::([^{}]*))?)?\}")  # or {name?yes:no}
_FLAG = re.compile(r"--?[^\W\d][^=\s{}]*")
_NUMBER = r"[-+]?[\d.]+(?:[eE][-+]?\d+)?"


def untuned_values(
    old: Sequence[str], old_space: Space, new: Sequence[str], space: Space
) -> dict[str, Value] | None:
    """The values that one command spells out where the other has a placeholder.

    `--depth {depth}` matches both `--depth 7` and nothing at all. None if the commands differ in
    anything else.
    """
    added = {p.name: p for p in space.parameters if p.name not in old_space.index}
    removed = {p.name: p for p in old_space.parameters if p.name not in space.index}
    before, after = _CommandShape(old, removed), _CommandShape(new, added)
    were, are = after.read(before.bare), before.read(after.bare)
    return None if were is None and are is None else (were or {}) | (are or {})


class _CommandShape:
    """A command in which the words of some parameters may be spelled out, or missing."""

    def __init__(self, command: Sequence[str], parameters: dict[str, Parameter]) -> None:
        self._parameters = parameters
        self._groups: list[tuple[Parameter, tuple[str, str] | None]] = []
        self.bare: list[str] = []  # the command without those words
        self._pieces: list[str] = []
        previous = ""
        for word in " ".join(command).split():  # also the words of a shell's script
            own = [m for m in _PLACEHOLDER.finditer(word) if m[1] in parameters]
            if not own:
                self.bare.append(word)
                self._pieces.append(re.escape(f" {word}"))
            elif own[0][0] == word and own[0][2] is None and _FLAG.fullmatch(previous):
                self.bare.pop()
                self._pieces[-1] = f"(?:{self._pieces[-1]}(?: {self._word(word, own)})?)?"
            else:
                self._pieces.append(f"(?: {self._word(word, own)})?")
            previous = word

    def _word(self, word: str, own: list[re.Match[str]]) -> str:
        pattern, end = "", 0
        for found in own:
            parameter = self._parameters[found[1]]
            texts = None if found[2] is None else (found[2], found[3] or "")
            self._groups.append((parameter, texts))
            value = _NUMBER if parameter.numeric else r"[^\s{}]+"
            pattern += re.escape(word[end : found.start()])
            pattern += f"({'|'.join(map(re.escape, texts)) if texts else value})"
            end = found.end()
        return pattern + re.escape(word[end:])

    def read(self, words: Sequence[str]) -> dict[str, Value] | None:
        match = re.fullmatch("".join(self._pieces), "".join(f" {word}" for word in words))
        if match is None:
            return None
        values: dict[str, Value] = {}
        for (parameter, texts), spelled in zip(self._groups, match.groups(), strict=True):
            if texts and (spelled or "") in texts:
                values[parameter.name] = (spelled or "") == texts[0]
            elif spelled is not None:
                value = own_value(parameter, spelled)
                if value is None and not parameter.numeric:
                    return None  # it may be any other word of the command
                values[parameter.name] = spelled if value is None else value
        return values

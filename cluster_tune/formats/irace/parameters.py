"""irace's files of parameters, forbidden rules and configurations."""

import re
from dataclasses import replace
from pathlib import Path

from cluster_tune.errors import InputError, SpaceError, shown
from cluster_tune.formats.draft import Draft
from cluster_tune.formats.irace.r_script import statements
from cluster_tune.formats.rules.bounds import in_order, range_fields
from cluster_tune.formats.rules.expressions import Vocabulary, literal
from cluster_tune.formats.source import QUOTED, lines, located, read_text, spelled_number
from cluster_tune.space import Calibration, Expression, Kind, Parameter, Space
from cluster_tune.space.grid import decimals
from cluster_tune.space.space import ForbiddenError

DEFAULT_DIGITS = 4

_KINDS: dict[str, Kind] = {"c": "categorical", "o": "ordinal", "i": "integer", "r": "real"}
_RAW_QUOTED = r""""[^"]*+"|'[^']*+'"""  # a declaration knows no escapes
_CODE = re.compile(rf"(?>(?:{_RAW_QUOTED}|[^#])*)")
_DECLARATION = re.compile(
    rf"""(?P<name>[^\s"']++)\s*+(?P<switch>{_RAW_QUOTED})\s*+(?P<type>[^\s(,]++)\s*+"""
    rf"(?:,\s*+(?P<log>log)\s*+)?\((?P<domain>(?>(?:{_RAW_QUOTED}|[^|])*))(?:\|(?P<condition>.*))?"
)
_PIECE = re.compile(rf"""{_RAW_QUOTED}|[^,()"']++|.""")
_VARIABLE = re.compile(r"`([^`]+)`|(?<![\w.%$])((?:[^\W\d]|\.(?!\d))[\w.]*+)(?!\s*(?:\(|=[^=]|::))")
_CONSTANTS = re.compile(r"TRUE|FALSE|T|F|NULL|NaN|Inf|NA(_\w+_)?|pi|else|in")
# A call, one of R's own operators or constants, or a list that holds more than literals.
_MORE_R = re.compile(
    r"(?!c\b)(?<![\w.])[\w.]+\s*\(|%(?!in%)[^%\s]+%|[\[$]|\b(?:NA|Inf|pi)\b|%in%.*[A-Za-z]\s*[,):]"
)
_CELL = re.compile(r""""([^"]*+)"|'([^']*+)'|#.*|(\S+)""")


def parse_irace_parameters(
    text: str, file: Path, digits: int = DEFAULT_DIGITS, forbidden_file: Path | None = None
) -> Space:
    sections = _sections(text)
    for line, content in lines(sections["global"]):
        match = re.fullmatch(r"digits\s*(?:=|<-)\s*(1[0-5]|\d)L?", content)
        if match is None:
            raise InputError("[global] only takes 'digits = N', with N up to 15", file, line)
        digits = int(match[1])
    draft, conditions, bounds = Draft(file), [], dict[str, list[str]]()
    for line, content in lines(sections["parameters"]):
        with located(file, line):
            parameter, ends, condition = _declaration(content)
            draft.add(parameter, line)
        bounds |= {parameter.name: ends} if ends else {}
        conditions += [(line, parameter.name, condition)] if condition is not None else []
    _set_ranges(draft, bounds, digits)
    vocabulary = Vocabulary(draft.parameters.values(), "irace")
    for line, name, condition in conditions:
        with located(file, line):
            if (expression := parse_rule(condition, vocabulary)) != literal(True):
                draft.require(name, expression)
    sources = [(file, sections["forbidden"])]
    sources += [(forbidden_file, read_text(forbidden_file))] if forbidden_file else []
    for source, rules in sources:
        for line, rule in statements(rules, source):
            with located(source, line):
                draft.forbidden.append(parse_rule(rule, vocabulary))
    return draft.space()


def _sections(text: str) -> dict[str, str]:
    """Each section without its comments, and with the other lines blank so that numbers hold."""
    kept: dict[str, list[str]] = {"parameters": [], "forbidden": [], "global": []}
    current = "parameters"
    for line in text.split("\n"):
        code = (match[0] if (match := _CODE.match(line)) else line).strip()
        if code.lower() in ("[forbidden]", "[global]"):
            current, code = code.lower()[1:-1], ""
        for name, section in kept.items():
            section.append(code if name == current else "")
    return {name: "\n".join(section) for name, section in kept.items()}


def _declaration(content: str) -> tuple[Parameter, list[str], str | None]:
    """A number's range is set later, from its two ends, since they may name other parameters."""
    match = _DECLARATION.fullmatch(content)
    if match is None or not match["domain"].rstrip().endswith(")"):
        raise InputError(
            f'cannot read {shown(content)}: expected name "switch" type (values) | condition'
        )
    name, switch, kind = match["name"], match["switch"][1:-1], _KINDS.get(match["type"].lower())
    numeric = kind in ("integer", "real")
    if kind is None or (match["log"] and not numeric):
        raise SpaceError("the type must be c, o, i, r, i,log or r,log", name)
    items = _items(match["domain"].rstrip()[:-1])
    if not numeric:
        values = tuple(dict.fromkeys(_unquoted(item) for item in items if item))
        return Parameter(name, kind, values, switch=switch), [], match["condition"]
    if len(items) != 2:
        raise SpaceError("its range must be (low, high)", name)
    parameter = Parameter(name, kind, low=1, high=2, log=bool(match["log"]), switch=switch)
    return parameter, [item.strip("\"'") for item in items], match["condition"]


def _items(domain: str) -> list[str]:
    items, depth = [list[str]()], 0
    for piece in _PIECE.findall(domain):
        depth += (piece == "(") - (piece == ")")
        if piece == "," and depth == 0:
            items.append([])
        else:
            items[-1].append(piece)
    return ["".join(pieces).strip() for pieces in items]


def _unquoted(item: str) -> str:
    """irace leaves single quotes to the shell, where they keep a value with spaces in one word."""
    quoted = re.fullmatch(r""""[^"]*"|'[^'\s]*'""", item)
    return item[1:-1] if quoted else item


def _set_ranges(draft: Draft, bounds: dict[str, list[str]], digits: int) -> None:
    vocabulary, ends = Vocabulary(draft.parameters.values(), "irace"), {}
    for name, texts in bounds.items():
        with located(draft.file, draft.lines[name]):
            ends[name] = [
                vocabulary.parse(end) if (x := spelled_number(end)) is None else literal(x)
                for end in texts
            ]
    with draft.blame():
        order = in_order(ends)
    for name in order:
        parameter = draft.parameters[name]
        with located(draft.file, draft.lines[name]):
            fields = range_fields(ends[name], draft.parameters, parameter.kind == "integer")
            # Rounding would cut off a bound such as 1e-8, and most of the scale with it.
            stated = (fields[end] for end in ("low", "high") if not fields[f"{end}_bound"])
            if parameter.kind == "real" and all(decimals(x) <= digits for x in stated):
                fields["digits"] = digits
            draft.parameters[name] = replace(parameter, **fields)


def parse_rule(source: str, vocabulary: Vocabulary) -> Expression:
    """A condition or forbidden rule: one of our expressions if it fits, or else R code.

    A rule that is merely mistyped is refused here, so that nobody is asked for R in vain.
    """
    try:
        return vocabulary.parse(source)
    except InputError:
        bare = re.sub(QUOTED, '""', source)
        if not _MORE_R.search(bare) or bare.count("(") != bare.count(")"):
            raise
    words = dict.fromkeys(match[1] or match[2] for match in _VARIABLE.finditer(bare))
    for word in words:
        if not _CONSTANTS.fullmatch(word) and "function" not in bare:
            vocabulary.parameter(word)
    named = (Expression("name", (word,)) for word in words if word in vocabulary.parameters)
    return Expression("r", (source.strip(), *named))


def parse_configurations(
    text: str, file: Path, space: Space, notices: list[str]
) -> tuple[Calibration, ...]:
    """A `configurationsFile`: a table as R reads it, with `NA` for inactive parameters."""
    rows = [(line, _cells(content)) for line, content in lines(text)]
    if not rows:
        return ()
    (first_line, header), vocabulary = rows[0], Vocabulary(space.parameters, "irace")
    with located(file, first_line):
        for name in header:
            if name not in (".ID.", ".PARENT."):
                vocabulary.parameter(name)
    calibrations = []
    for line, cells in rows[1:]:
        if len(cells) - len(header) not in (0, 1):  # R allows a row name in front
            raise InputError(f"it has {len(cells)} values for {len(header)} columns", file, line)
        row = zip(header, cells[len(cells) - len(header) :], strict=True)
        given = {n: cell for n, cell in row if _is_value(space, n, cell)}
        with located(file, line):
            try:
                calibrations.append(space.calibration(given))
            except ForbiddenError:  # irace drops it too, with a warning
                place = f"{file.name}:{line}"
                notices.append(f"{place}: the configuration is forbidden, so it is left out.")
    return tuple(dict.fromkeys(calibrations))


def _is_value(space: Space, name: str, cell: str) -> bool:
    """An empty text is a value of a list, and NA for a number."""
    if name not in space.index or cell in ("NA", "<NA>"):
        return False
    return bool(cell) or not space.parameters[space.index[name]].numeric


def _cells(content: str) -> list[str]:
    return [match[match.lastindex] for match in _CELL.finditer(content) if match.lastindex]

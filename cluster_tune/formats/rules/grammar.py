"""The one grammar of conditions, forbidden combinations and bounds: R's, PCS's and a job's.

It gives `Expression` trees in which a bare word is still a `word` node, and a quoted name a
`name` node: only the parameters can tell whether a word is a name or a value.
"""

import re
from collections.abc import Container, Iterator
from functools import cache
from typing import Any

from lark import Lark, Token, Transformer, Tree, UnexpectedInput

from cluster_tune.errors import InputError, shown
from cluster_tune.formats.source import QUOTED, spelled_number
from cluster_tune.space import Expression

MAX_TOKENS = 50_000
MAX_DEPTH = 100

_GRAMMAR = """
?or: and (_OR and)*
?and: negation (_AND negation)*
?negation: relation | _NOT negation -> not
?relation: sum | sum COMPARE sum -> binary | sum _IN listed -> member
    | sum _NOT _IN listed -> not_member
?sum: product | sum SIGN product -> binary
?product: modulo | product TIMES modulo -> binary
?modulo: signed | modulo MODULO signed -> binary
?signed: power | SIGN signed -> sign
?power: atom | atom POWER signed -> binary
?atom: WORD -> word | NAME -> name | TEXT -> text | _OPEN or _CLOSE
    | CALL [or (_COMMA or)*] _CLOSE -> call
listed: _LIST (signed (_COMMA signed)* _COMMA?)? _CLOSE | signed (_COLON signed) -> span
    | signed | SET -> pcs_set
%declare _OR _AND _NOT _IN _OPEN _CLOSE _LIST _COMMA _COLON
%declare COMPARE SIGN TIMES MODULO POWER WORD NAME TEXT CALL SET
"""
_TOKEN = re.compile(
    f"(?P<TEXT>{QUOTED})"
    r"""|(?P<NAME>`[^`]+`)
    |(?P<_OR>\|\|?|or\b(?!\.))|(?P<_AND>&&?|and\b(?!\.))|(?P<COMPARE>[=!<>]=|[<>])
    |(?P<_NOT>!|not\b(?!\.))|(?P<_IN>%in%|in\b(?!\.))|(?P<_LIST>c\s*\(|[\[{])|(?P<_OPEN>\()
    |(?P<_CLOSE>[])}])|(?P<_COMMA>,)|(?P<_COLON>:)|(?P<POWER>\^|\*\*)|(?P<SIGN>[-+])
    |(?P<MODULO>%%|%/%)|(?P<TIMES>[*/])|(?P<CALL>[A-Za-z][\w.]*+\s*\()
    |(?P<WORD>(?:\d++\.?\d*+|\.\d++)[eE][-+]\d+|[\w.]+)""",
    re.VERBOSE,
)
_WIDE_WORD = re.compile(r"""[^\s,{}()|&<>=!"'`]++(?!\()""")
_PCS_SET = re.compile(r"\{[^{}]*\}")
_SPACE = re.compile(r"\s*")


def parse(text: str, words: Container[str] | None, pcs: bool = False) -> Expression:
    """`words` are read whole, whatever operators they seem to hold: `var-decay`, `@0:1:luby`.

    None stands for every word.
    """
    parser = _parser().parse_interactive("")
    try:
        for token in _tokens(text, words, pcs):
            parser.feed_token(token)
        tree: Expression = parser.feed_token(Token("$END", ""))
    except UnexpectedInput as error:
        found = getattr(error, "token", "")
        reason = f"unexpected {shown(found)}" if found else "it ends too soon"
        raise InputError(f"cannot read the expression {shown(text)}: {reason}") from None
    _check_depth(tree)
    return tree


def _tokens(text: str, words: Container[str] | None, pcs: bool) -> Iterator[Token]:
    position, kind, wide_end = 0, "", 0
    for _ in range(MAX_TOKENS):
        position = gap.end() if (gap := _SPACE.match(text, position)) else position
        if position == len(text):
            return
        after_operand = kind in ("WORD", "NAME", "TEXT", "_CLOSE", "SET")
        wide = _WIDE_WORD.match(text, position, position + 1000) if position >= wide_end else None
        wide_end = wide.end() if wide else wide_end
        if pcs and kind == "_IN" and (match := _PCS_SET.match(text, position)):
            kind = "SET"
        elif (
            wide and (words is None or wide[0] in words) and not after_operand and wide[0] != "not"
        ):
            match, kind = wide, "WORD"
        elif match := _TOKEN.match(text, position):
            opens_list = kind == "_IN" and match[0] == "("
            kind = "_LIST" if opens_list else match.lastgroup or ""
        else:
            hint = "; equality is written ==" if text[position] == "=" else ""
            found = shown(text[position])
            raise InputError(f"cannot read the expression {shown(text)}: unexpected {found}{hint}")
        yield Token(kind, match[0])
        position = match.end()
    raise InputError(f"the expression is longer than the limit of {MAX_TOKENS} words")


def _check_depth(tree: Expression) -> None:
    level = [tree]
    for _ in range(MAX_DEPTH):
        level = [arg for node in level for arg in node.args if isinstance(arg, Expression)]
    if level:
        raise InputError(f"the expression is nested deeper than the limit of {MAX_DEPTH}")


class _Builder(Transformer[Token, Expression]):
    def __default__(self, rule: str, parts: list[Any], meta: object) -> Any:
        """`or`, `and` and `not` are named after their operations."""
        is_larks = rule.startswith("_")  # a repetition, which it merges into the rule around it
        return Tree(rule, parts) if is_larks else Expression(str(rule), tuple(parts))

    def binary(self, parts: list[Any]) -> Expression:
        left, operator, right = parts
        if operator == "+" and left.op == "+" and len(left.args) < 1000:
            return Expression("+", (*left.args, right))  # a long sum is not a deep one
        return Expression(operator.replace("**", "^"), (left, right))

    def sign(self, parts: list[Any]) -> Expression:
        sign, operand = parts
        if operand.op == "word" and spelled_number(sign + operand.args[0]) is not None:
            return Expression("word", (sign + operand.args[0],))
        return Expression(str(sign), (Expression("value", (0,)), operand))

    def member(self, parts: list[Any]) -> Expression:
        return Expression("in", (parts[0], *parts[1]))

    def not_member(self, parts: list[Any]) -> Expression:
        """Does not hold for an inactive parameter, as `!=` does not."""
        subject, listed = parts
        if not listed or subject.op not in ("word", "name"):
            raise InputError("'not in' needs a parameter before it, and values after it")
        return Expression("and", tuple(Expression("!=", (subject, item)) for item in listed))

    def listed(self, parts: list[Expression]) -> list[Expression]:
        return parts

    def span(self, parts: list[Expression]) -> list[Expression]:
        ends = [spelled_number(p.args[0]) if p.op == "word" else None for p in parts]
        low, high = sorted(end if isinstance(end, int) else float("inf") for end in ends)
        if not high - low < 10_000:
            raise InputError("a:b needs two whole numbers, less than 10000 apart")
        return [Expression("value", (i,)) for i in range(int(low), int(high) + 1)]

    def pcs_set(self, parts: list[Token]) -> list[Expression]:
        return [Expression("word", (item.strip(),)) for item in parts[0][1:-1].split(",")]

    def word(self, parts: list[Token]) -> Expression:
        return Expression("word", (str(parts[0]),))

    def name(self, parts: list[Token]) -> Expression:
        return Expression("name", (parts[0][1:-1],))

    def text(self, parts: list[Token]) -> Expression:
        return Expression("value", (re.sub(r"""\\(["'\\])""", r"\1", parts[0][1:-1]),))

    def call(self, parts: list[Any]) -> Expression:
        return Expression("call", (parts[0][:-1].strip(), *filter(None, parts[1:])))


@cache
def _parser() -> Lark:
    """It is fed from `_tokens`, which knows the parameters' names."""
    return Lark(_GRAMMAR, parser="lalr", lexer="basic", start="or", transformer=_Builder())

"""irace's conditions and forbidden rules: in our own expressions if they fit, or else for R."""

import re

from cluster_tune.errors import InputError
from cluster_tune.formats.rules.expressions import Vocabulary, name
from cluster_tune.formats.source import QUOTED
from cluster_tune.space import Expression

_VARIABLE = re.compile(r"`([^`]+)`|(?<![\w.%$])((?:[^\W\d]|\.(?!\d))[\w.]*+)(?!\s*(?:\(|=[^=]|::))")
_CONSTANTS = re.compile(r"TRUE|FALSE|T|F|NULL|NaN|Inf|NA(_\w+_)?|pi|else|in")
# A call, one of R's own operators or constants, or a list that holds more than literals.
_MORE_R = re.compile(
    r"(?!c\b)(?<![\w.])[\w.]+\s*\(|%(?!in%)[^%\s]+%|[\[$]|\b(?:NA|Inf|pi)\b|%in%.*[A-Za-z]\s*[,):]"
)


def parse_rule(source: str, vocabulary: Vocabulary) -> Expression:
    """A rule that is merely mistyped is refused here, so that nobody is asked for R in vain."""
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
    return Expression(
        "r", (source.strip(), *(name(w) for w in words if w in vocabulary.parameters))
    )

import pytest

from cluster_tune.errors import InputError
from cluster_tune.formats.rules.expressions import Vocabulary
from cluster_tune.space import Parameter, Space
from cluster_tune.space.spelling import spell

PARAMETERS = [
    Parameter("x", "real", low=-10, high=10),
    Parameter("var-decay", "real", low=0, high=1),
    Parameter("c", "categorical", ("1", "2", "no 1e-06")),
    Parameter("heat", "ordinal", ("cold", "warm", "hot")),
    Parameter("on", "boolean"),
    Parameter("off", "integer", low=0, high=9),
]
VALUES = (3.0, 0.5, "2", "warm", True, None)


def holds(expression):
    return Space(PARAMETERS, [expression]).forbids(VALUES)


@pytest.mark.parametrize(
    ("dialect", "text", "expected"),
    [
        ("irace", "c %in% c(1,2,3)", True),
        ("irace", "(c%in%c('1'))", False),
        ("irace", "c %in% 2:4 && x>=3L", True),
        ("irace", "x > 5 & on | c == 2", True),
        ("irace", "x > 5 & (on | c == 2)", False),
        ("irace", "!x == 4", True),
        ("job", "0.7 + 0.2 + 0.1 == 1 and 1 - 0.9999 == 0.0001 and 0.1 * x == 0.3", True),
        (
            "job",
            "0.3 %% 0.1 == 0 and -7 %% x == 2 and 0.1^2 == 0.01 and floor(1 / x * x) == 1",
            True,
        ),
        ("job", "0.7 + 0.2 + 0.1000000000001 == 1", False),
        ("irace", "-x^2 == -9 & 2^-1 == .5 & 7 %% x == 1 & x-1-1 == 1e+0", True),
        ("irace", "as.numeric(c) + 1 == x", True),
        ("irace", 'heat == "WARM"', False),
        ("irace", "off > 1", False),
        ("irace", "!(off > 1)", False),
        ("irace", "off > 1 | TRUE", True),
        ("irace", "!(off > 1 & FALSE)", True),
        ("irace", "!(off %in% c(1))", True),
        ("irace", "is.na(off)", True),
        ("irace", "x / 0 > 1", False),
        ("pcs", "c in {no 1e-06, 2}", True),
        ("pcs", "heat > cold && heat < hot", True),
        ("pcs", "c == 7 || var-decay > 0.4 && x != 3", False),
        ("pcs", "abs(x) * 2 > var-decay", True),
        ("job", "on and not x < 0", True),
        ("job", "on == false or heat >= 'hot'", False),
        ("job", "heat not in ['hot', 'cold'] and c in (2,)", True),
        ("job", "off not in [1]", False),
        ("job", "var-decay + `var-decay` == 1", True),
    ],
)
def test_truth(dialect, text, expected):
    expression = Vocabulary(PARAMETERS, dialect).parse(text)
    assert holds(expression) is expected
    if dialect == "job":
        assert holds(Vocabulary(PARAMETERS, "job").parse(spell(expression))) is expected


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("system('touch x')", "unknown function 'system'"),
        ("x >", "ends too soon"),
        ("0 < x < 1", "unexpected '<'"),
        ("x == 11", "never takes"),
        ("c in [1, 3]", "never takes"),
        ("heat > 'tepid'", "needs a number"),
        ("floor(x, 1) > 0", "cannot take 2"),
        ("abs(" * 101 + "x" + ")" * 101, "nested deeper"),
        ("!" * 5000 + "on", "nested deeper"),
    ],
    ids=lambda text: text[:20],
)
def test_mistakes(text, message):
    with pytest.raises(InputError, match=message):
        Vocabulary(PARAMETERS, "job").parse(text)

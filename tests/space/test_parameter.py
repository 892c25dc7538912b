from collections import Counter

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from cluster_tune.errors import SpaceError
from cluster_tune.space import Parameter, Random, text

seeded = settings(max_examples=150, derandomize=True, deadline=None, database=None)


@st.composite
def numbers(draw):
    whole, log = draw(st.booleans()), draw(st.booleans())
    if whole:
        ends = st.integers(1 if log else -(2**63) + 1, 2**63 - 1)
    else:
        ends = st.floats(1e-12 if log else -1e12, 1e12, allow_subnormal=False)
    low, high = sorted((draw(ends), draw(ends)))
    step = draw(st.sampled_from([None, None, 3 if whole else 0.1]))
    digits = None if whole else draw(st.sampled_from([None, 0, 4]))
    kind = "integer" if whole else "real"
    return Parameter("x", kind, low=low, high=high, log=log, step=step, digits=digits)


@seeded
@given(numbers(), st.floats(0, 1))
def test_every_value_lies_in_the_domain_and_survives_its_text(parameter, u):
    grid = parameter.grid
    drawn = parameter.from_unit(u)
    for value in (drawn, parameter.usual(), grid[0], grid[len(grid) - 1], *parameter.spread(4)):
        assert parameter.low <= value <= parameter.high
        assert type(value) is (int if parameter.kind == "integer" else float)
        assert "e" not in text(value).lower()
        assert parameter.convert(text(value)) == value
    assert -1e-9 <= parameter.to_unit(drawn) <= 1 + 1e-9


@pytest.mark.parametrize(
    "parameter",
    [
        Parameter("x", "integer", low=-2, high=2),
        Parameter("x", "real", low=0.1, high=0.5, step=0.1),
        Parameter("x", "categorical", tuple("abcde")),
    ],
)
def test_the_ends_get_their_share_and_units_go_back(parameter):
    counts = Counter(parameter.from_unit((i + 0.5) / 100) for i in range(100))
    assert counts == dict.fromkeys(parameter.grid, 20)
    assert all(parameter.from_unit(parameter.to_unit(value)) == value for value in counts)


def test_a_log_scale_gives_each_decade_its_share():
    parameter, rng = Parameter("x", "real", low=1e-6, high=1, log=True), Random(1)
    assert 450 < sum(parameter.sample(rng) < 1e-3 for _ in range(1000)) < 550


def test_grids_are_exact_decimals():
    assert list(Parameter("x", "real", low=0.1, high=1).grid) == [i / 10 for i in range(1, 11)]
    assert list(Parameter("x", "real", low=0, high=0.1).grid) == [i / 100 for i in range(11)]


def test_typed_values_find_the_domains_own():
    parameter = Parameter("x", "categorical", ("a", "A", "Bc", "1.50"))
    assert [parameter.convert(v) for v in ("A", "bC", 1.5)] == ["A", "Bc", "1.50"]
    assert Parameter("x", "boolean").convert("TRUE") is True


@pytest.mark.parametrize("given", ["nan", "1e999999999", 1.5, 11, True, ""])
def test_values_outside_are_refused(given):
    with pytest.raises(SpaceError, match="outside its domain"):
        Parameter("x", "integer", low=0, high=10).convert(given)

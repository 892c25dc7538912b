"""A printed number is read rightly, or not at all."""

import math
import random
import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from cluster_tune.execution.conventions.convention import cost_of
from cluster_tune.execution.supervisor import numbers
from cluster_tune.execution.supervisor.output import Finder, LastNumber
from tests.execution.target.test_output import found


def read(text, pattern=None):
    return cost_of(found(Finder(pattern) if pattern else LastNumber(), f"{text}\n"))


@pytest.mark.parametrize("pattern", [None, r"cost: (\S+)", r"cost: ([\d.]+)", r"(-?\d+)"])
@pytest.mark.parametrize(
    "printed",
    [
        *["1,234.5", "1.234,5", "1,234", "0,5", "1,234,567", "12,34,567", "1,5e-3", "1,234.5ms"],
        *["1'234", "1_000", "1\u00a0234", "1\u202f234,5", "0m1.234s", "1h02m", "1:23.45"],
        *["1.5k", "3M", "1.2.3", "0x1F", "0xFF", "10³"],
    ],
)
def test_an_ambiguous_number_is_unreadable(printed, pattern):
    assert read(f"cost: {printed}", pattern).status == "unreadable"


@pytest.mark.parametrize(
    "printed",
    ["3/4", "10^3", "1.5×10^3", "2**10", "1m 3s", "\u20133.5", "2024-01-05", "1.#INF", "∞"],
)
def test_the_last_number_is_never_a_piece_of_something_else(printed):
    assert read(f"step 7, cost {printed}").status == "unreadable"


def test_the_cause_says_what_to_do():
    assert "ambiguous" in (cause := read("1,234.5").detail) and "LC_ALL=C" in cause


@pytest.mark.parametrize(
    ("text", "pattern", "value"),
    [
        ("cost: \u22123.5e\u221202", None, -0.035),
        ("cost: \u22123.5", r"cost: (-?[\d.]+)", -3.5),
        ("took 12.5s.", None, 12.5),
        ("cost 7, done", None, 7),
        ("(1.5D2)", None, 150),
        ("3,0.25,-17.5", None, -17.5),
        ("3,0.25", None, 0.25),
        ("x1:5", None, 5),
        ("cost: 1.5e-05", r"cost: ([\d.]+)", 1.5e-5),
        ("cost: 12.75", r"cost: (\d+)", 12.75),
        ("cost is -12.75", r"cost.*(\d+)", -12.75),
        ("cost: 0.5,17", r"cost: ([\d.]+)", 0.5),
        ("7,345.25", r",([^,]+)$", 345.25),
        ("7,345.25", r"^(\d+),", 7),
        ("solved 3/10", r"solved (\d+)", 3),
        ("used 512M", r"used (\d+)M", 512),
        ("real 0m1.234s", r"0m([\d.]+)s", 1.234),
        ("run -5", r"-(\d+)", 5),
    ],
)
def test_a_clear_number_is_read(text, pattern, value):
    assert read(text, pattern).value == value


@settings(max_examples=150, derandomize=True, deadline=None)
@given(
    st.floats(-1e12, 1e12),
    st.sampled_from(["r", ".3f", "g", ".2E", ",.2f", "_.1f", ",.0f"]),
    st.booleans(),
    st.sampled_from([None, r"cost=(\S+)", r"cost=(-?[\d.]+)", r"cost=-?\D*(\d+)"]),
)
def test_no_format_gives_a_wrong_value(value, form, continental, pattern):
    printed = repr(value) if form == "r" else format(value, form)
    meant = float(printed.replace(",", ""))
    if continental and "." in printed:
        printed = printed.translate(str.maketrans(",.", ".,"))
    outcome = read(f"step 3 cost={printed}", pattern)
    assert outcome.status == "unreadable" or math.isclose(outcome.value, meant)
    assert outcome.status == "ok" or "," in printed or "_" in printed


def test_the_quick_way_to_a_number_agrees_with_the_careful_one():
    rng, pieces = (
        random.Random(1),
        ["1", "23", ".", ",", "-", "+", "e", "e-0", ":", " ", "k", "_", "="],
    )
    for _ in range(5000):
        shape = "".join(rng.choices(pieces, k=rng.randrange(1, 7)))
        texts = [shape, shape.replace("1", "0"), rng.choice(["", "7", "x=8.5"])]
        for pattern in (r"(\d+)", r".*(\d)", r"([\d.]+)$", r"[ =:](\S+)"):
            if matches := [match for text in texts if (match := re.search(pattern, text))]:
                careful = [numbers.number(numbers.captured(match, 1)) for match in matches]
                assert repr(numbers.numbers_in(matches, 1)) == repr([careful]), (texts, pattern)

import json
import pickle

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pydantic import TypeAdapter

from cluster_tune.errors import SpaceError
from cluster_tune.space import Expression, Parameter, Random, Space


def name(i):
    return Expression("name", (f"p{i}",))


def compared(i, op, value):
    return Expression(op, (name(i), Expression("value", (value,))))


def digit(i, **fields):
    return Parameter(f"p{i}", "integer", low=0, high=9, **fields)


@settings(max_examples=60, derandomize=True, deadline=None, database=None)
@given(st.data())
def test_samples_and_changes_keep_conditions_and_forbidden_clauses(data):
    order = data.draw(st.permutations(range(6)))
    parents = {i: data.draw(st.sampled_from([None, *order[:k]])) for k, i in enumerate(order)}
    pairs = data.draw(st.lists(st.tuples(st.integers(0, 5), st.integers(0, 5)), max_size=4))
    space = Space(
        [
            digit(i, condition=None if parents[i] is None else compared(parents[i], ">", 2))
            for i in range(6)
        ],
        [Expression("and", (compared(a, ">", 3), compared(b, ">", 3))) for a, b in pairs],
    )
    rng = Random(data.draw(st.integers()))
    drawn = space.sample(rng)
    changed = space.changed(drawn, rng.below(6), rng.below(10), lambda p: p.sample(rng))
    for values in filter(None, (drawn, changed, space.default)):
        for i, parent in parents.items():
            assert (values[i] is not None) == (parent is None or (values[parent] or 0) > 2)
        assert not any((values[a] or 0) > 3 and (values[b] or 0) > 3 for a, b in pairs)
        assert space.complete(values) == space.calibration(space.named(values)) == values


def test_many_independent_clauses_still_give_varied_samples():
    space = Space(map(digit, range(40)), [compared(i, ">", 2) for i in range(40)])
    samples = {space.default, *(space.sample(Random(i)) for i in range(3))}
    assert len(samples) == 4
    assert all(set(values) == {0, 1, 2} for values in samples)


def test_a_wholly_forbidden_space_is_refused():
    with pytest.raises(SpaceError, match="every calibration"):
        _ = Space([digit(0)], [compared(0, ">=", 0)]).default


def test_dependent_bounds_pull_values_in():
    space = Space([digit(0), digit(1, low_bound=Expression("value", (2,)), high_bound=name(0))])
    assert [space.complete([a, 7]) for a in (9, 4, 1)] == [(9, 7), (4, 4), None]
    with pytest.raises(SpaceError, match="dependent bounds"):
        space.calibration({"p0": 4, "p1": 7})


def test_a_long_chain_needs_no_recursion():
    chain = [digit(i, condition=compared(i + 1, ">=", 0)) for i in range(2000)]
    assert None not in Space([*chain, digit(2000)]).default


def test_a_space_survives_json_and_pickle():
    member = Expression("in", (name(0), 1, 2, 3))
    space = Space(
        [digit(0), digit(1, condition=member, high_bound=name(0))], [compared(1, "==", 0)]
    )
    form = TypeAdapter(Space)
    stored = form.validate_python(json.loads(json.dumps(form.dump_python(space))))
    for copy in (stored, pickle.loads(pickle.dumps(space))):
        assert (copy.parameters, copy.forbidden) == (space.parameters, space.forbidden)

import json

import pytest
import yaml

from cluster_tune.formats import read_space
from cluster_tune.space import Random
from tests.formats.samples import CONFIGSPACE, refusal, write

ALIASES = "hyperparameters: &a0 []" + "".join(
    f"\na{i + 1}: &a{i + 1} [{f'*a{i}, ' * 10}]" for i in range(9)
)


def read(tmp_path, text):
    return read_space(write(tmp_path, {"p": text}) / "p")


def test_irace_values_switches_and_conditions(tmp_path):
    space = read(
        tmp_path,
        """b "" c ("", " ", "--x #1, (2)|", '3', 'a b', f(1)) | mu == 1 # comment
           mu "--mu=" o (0,1) | TRUE
           [forbidden]
           mu == 0 &
              b == "3"
        """,
    )
    b, mu = space.parameters
    assert b.values == ("", " ", "--x #1, (2)|", "3", "'a b'", "f(1)")
    assert (b.switch, mu.switch, mu.condition, len(space.forbidden)) == ("", "--mu=", None, 1)
    assert space.complete(["3", "0"]) == (None, "0")


def test_irace_digits_never_cut_off_a_bound(tmp_path):
    space = read(tmp_path, 'a "" r (0, 1)\nb "" r,log (1e-8, 1e-4)\n[global]\ndigits = 2')
    samples = [space.sample(Random(i)) for i in range(50)]
    assert all(a == round(a, 2) and 1e-8 <= b <= 1e-4 for a, b in samples)
    assert len({b for _, b in samples}) > 45


def test_irace_dependent_bounds(tmp_path):
    space = read(tmp_path, 'c "" r ("b / 2", "max(b, 3) * 2")\nb "" i (1, a - 1)\na "" i (2, 10)')
    assert [(p.low, p.high) for p in space.parameters] == [(0.5, 18), (1, 9), (2, 10)]
    for i in range(200):
        c, b, a = space.sample(Random(i))
        assert 1 <= b < a and b / 2 <= c <= max(b, 3) * 2


def test_pcs_dialects_may_be_mixed(tmp_path):
    space = read(
        tmp_path,
        """@0:a-b{1e-08, 1.950}[1.95]
           n [1, 9223372036854775807] [9223372036854775807]il
           o ordinal {low, high} [high]
           r real [1, 2] [1.5] log
           r | @0:a-b in {1.950}
           r | o > low""",
    )
    assert space.default == ("1.950", 2**63 - 1, "high", 1.5)
    assert [p.log for p in space.parameters] == [False, True, False, True]
    assert space.complete(["1.950", 1, "low", 1.5])[3] is None
    assert space.complete(["1e-08", 1, "high", 1.5])[3] is None


def test_evoca_values_are_integers_over_a_divisor(folder):
    alpha, ants = read_space(folder / "space.config").parameters
    assert list(alpha.grid) == [i / 10 for i in range(1, 101)]
    assert (ants.kind, ants.low, ants.high) == ("integer", 2, 50)


def test_configspace(folder):
    space = read_space(folder / "space.json")
    assert space.default == ("sgd", None, 2)
    assert [space.complete(["adam", 0.001, n]) for n in (2, 3)] == [("adam", 0.001, 2), None]


@pytest.mark.parametrize("start", ["", "\ufeff# saved\n---\n"])
def test_configspace_yaml_is_read_as_its_json(folder, start):
    text = start + yaml.dump(json.loads(CONFIGSPACE)).replace("\n", "\r\n")
    space, same = read(folder, text), read_space(folder / "space.json")
    assert (space.parameters, space.forbidden) == (same.parameters, same.forbidden)


def test_yaml_gives_tuples_to_a_function(tmp_path):
    layers = {"name": "layers", "type": "categorical", "choices": [(64, 32), (8,)]}
    space = read(tmp_path, yaml.dump({"hyperparameters": [layers]}))
    assert space.native(space.named(space.default)) == {"layers": (64, 32)}


@pytest.mark.parametrize("listed", ['"(1,2)"', "'(1, 2)'", '"[1,2]"', "(1, 2)"])
def test_crace_quotes_a_whole_list(tmp_path, listed):
    space = read(tmp_path, f'a "" c (0, 1, 2)\nb "" i (5, 9) | a in {listed}')
    assert [space.complete([a, 5])[1] for a in "012"] == [None, 5, 5]


@pytest.mark.parametrize("kind", [{"type": "RELATION_LT"}, {"type": "RELATION", "lambda": "LESS"}])
def test_configspace_relates_ordinals_by_value(tmp_path, kind):
    ordinals = [{"name": n, "type": "ordinal", "sequence": [64, 32, 16]} for n in "ab"]
    clause = kind | {"left": "a", "right": "b"}
    space = read(tmp_path, json.dumps({"hyperparameters": ordinals, "forbiddens": [clause]}))
    assert (space.forbids([16, 64]), space.forbids([64, 16])) == (True, False)


@pytest.mark.parametrize(
    ("text", "line", "message"),
    [
        ('a "" c (x)\nb "" z (1, 2)', 2, "type must be"),
        ('a "" c (x)\na "" c (y)', 2, "defined twice"),
        ('a "" i (1.5, 3)', 1, "whole numbers"),
        ('a "" i (1, b)\nb "" i (1, a)', 1, "cyclic"),
        ('a "" r (-1, 1)\nb "" r (0, 1 / a)', 2, "no finite limit"),
        ('a "" c (x, y)\n[forbidden]\na ==\n "x"; a == b', 4, "'b' is not a parameter"),
        ('a "" c (x, y) | nchar(aa) > 1', 1, "did you mean"),
        ("a {x, y} [z]", 1, "outside its domain"),
        ("a-b {x} [x]\nc {y} [y]\nc | a-d in {x}", 3, "did you mean 'a-b'"),
        ("a {x} [x]\nb {y} [y]\na | b in {y}\nb | a in {x}", 3, "cyclic"),
        ("a {x, y} [x]\n{a=x}", None, "default calibration is forbidden"),
        ("2\nalpha 1 100 10\n100", 1, "announces 2"),
        (CONFIGSPACE.replace('"upper": 4', '"upper": 0'), 4, "is empty"),
        (CONFIGSPACE.replace('"IN"', '"ON"'), 8, "must be one of"),
        ("hyperparameters:\n- name: !!python/name:os.getcwd", 2, "use plain numbers"),
        ("hyperparameters:\n  - a\n b: c", 3, "not valid YAML"),
        (ALIASES, 7, "1,000,000 values"),
        ("# nothing", None, "no parameters"),
        ("Dear reader", 1, "it is not a job"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_mistakes(tmp_path, text, line, message):
    _, found, said = refusal(lambda _: read(tmp_path, text), None)
    assert message in said
    assert found == line

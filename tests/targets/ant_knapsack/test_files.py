import numpy as np
import pytest
from cluster_tune_targets import ant_knapsack
from cluster_tune_targets.ant_knapsack.loading import locate, read

from cluster_tune.errors import InputError

CALIBRATION = {"alpha": 1, "beta": 1, "rho": 0.1, "tau_min": 0.01, "tau_max": 5, "ants": 5}
ONE = "3 2 9\n4 5 6.5\n1 2 3\n3 0 4\n3 5\n"
OTHER = "1 1 7\n7\n1\n1\n"
MKNAP2 = "2 3 // sizes\n4 5 6.5\n3 5\n1 2 3\n3 0 4\n\n9\n"


def save(folder, text):
    path = folder / "my knapsack.dat"
    path.write_bytes(text if isinstance(text, bytes) else text.encode())
    return str(path)


@pytest.mark.parametrize(
    ("text", "part"),
    [
        (ONE, ""),
        (ONE, "#1"),
        ("\ufeff\r\n" + ONE.replace("\n", " \r\n\r\n").replace(" ", "\t"), ""),
        (ONE.replace(" ", "\n"), ""),
        (ONE.replace("\n", " "), ""),
        (ONE.replace("3 2 9", "3 2\n9"), ""),
        (f"1\n{ONE}", ""),
        (f" 3\n{OTHER}{ONE}{OTHER}", "#2"),
        (MKNAP2.replace("// sizes", ""), ""),
        (f"48 of them\n problem A.DAT\n +++++\n1 2\n1 1 1 1 1 1\n problem B.DAT\n{MKNAP2}", "#2"),
    ],
)
def test_every_layout_gives_the_same_instance(tmp_path, text, part):
    instance = read(locate(save(tmp_path, text) + part))
    np.testing.assert_equal(tuple(instance), ([4, 5, 6.5], [[1, 2, 3], [3, 0, 4]], [3, 5], 9))


@pytest.mark.parametrize(
    ("text", "part", "line", "message"),
    [
        ("", "", None, "holds no instance"),
        (b"\x1f\x8b\x08", "", None, "not UTF-8"),
        (ONE[:-8], "", 4, "ends early: the weights should be 6 numbers, not 4"),
        (ONE + "\n8\n", "", 7, "more numbers than"),
        (ONE.replace("6.5", "6,5"), "", 2, "not '6,5'"),
        (ONE.replace("0", "-1"), "", 4, "not '-1'"),
        (ONE.replace("0", "nan"), "", 4, "not 'nan'"),
        (ONE.replace("9", "99"), "", 1, "99, exceeds all profits"),
        ("\n5001 2 0\n", "", 2, "objects must be a whole number from 1 to 5000"),
        ("3 2.5 0\n", "", 1, "dimensions must be a whole number"),
        (f"3\n{ONE}{ONE}", "#1", 11, "ends before the number of objects"),
        (f"2\n{ONE}{ONE}", "", None, "name them as my knapsack.dat#1 to my knapsack.dat#2"),
        (f"2\n{ONE}{ONE}", "#0", None, "no instance #0"),
        (f"2\n{ONE}{ONE}", "#3", None, "no instance #3"),
    ],
)
def test_a_bad_file_is_refused_with_its_place(tmp_path, text, part, line, message):
    name = save(tmp_path, text)
    with pytest.raises(InputError, match=message) as caught:
        ant_knapsack.prepare(name + part)
    assert (str(caught.value.file), caught.value.line) == (name, line)


def test_every_truncation_is_refused(tmp_path):
    text = f"2\n{ONE}{ONE}"
    for end in range(len(text) - 1):
        with pytest.raises(InputError):
            ant_knapsack.prepare(save(tmp_path, text[:end]) + "#1")


def test_the_gap_is_to_the_option_or_the_file_or_else_the_lp_bound(tmp_path, caplog):
    name = save(tmp_path, "2 1 4\n4 3\n2 2\n3\n")
    assert ant_knapsack.run(CALIBRATION, name, 1) == 0
    assert ant_knapsack.run(CALIBRATION, name, 1, best_known={"my knapsack": 5}) == 20
    assert not caplog.text
    save(tmp_path, "2 1 0.0\n4 3\n2 2\n3\n")
    assert ant_knapsack.run(CALIBRATION, name, 1) == pytest.approx(100 * 1.5 / 5.5)
    assert "LP bound" in caplog.text

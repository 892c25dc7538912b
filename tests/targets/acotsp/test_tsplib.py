import math
import random

import numpy as np
import pytest
from cluster_tune_targets.acotsp.distances import with_neighbours
from cluster_tune_targets.acotsp.tsplib import read_tsplib

from cluster_tune.errors import InputError

POINTS = """NAME : four
TYPE : TSP
DIMENSION : 4
EDGE_WEIGHT_TYPE : EUC_2D
NODE_COORD_SECTION
1 0 0
2 30 40
3 1.5 2
4 -1e1 1
EOF
"""
MATRIX = """DIMENSION: 3
EDGE_WEIGHT_TYPE: EXPLICIT
EDGE_WEIGHT_FORMAT: FULL_MATRIX
EDGE_WEIGHT_SECTION
9999 1 2
1 9999 3
2 3 9999
"""


@pytest.fixture
def read(tmp_path):
    def read_text(text):
        (path := tmp_path / "my instance.tsp").write_bytes(text.encode())
        return read_tsplib(path).tolist()

    return read_text


@pytest.mark.parametrize(
    ("metric", "first_row"),
    [("EUC_2D", [0, 50, 3, 10]), ("CEIL_2D", [0, 50, 3, 11]), ("ATT", [0, 16, 1, 4])],
)
def test_each_metric_rounds_in_its_own_way(read, metric, first_row):
    assert read(POINTS.replace("EUC_2D", metric))[0] == first_row


def test_geographical_coordinates_are_degrees_and_minutes(read):
    head = "DIMENSION: 3\nEDGE_WEIGHT_TYPE: GEO\nNODE_COORD_SECTION\n"
    degree = 6378.388 * math.pi / 180
    expected = [0, int(1.5 * degree + 1), int(2.75 * degree + 1)]
    assert read(head + "1 0 0\n2 0 1.30\n3 -2.45 0")[0] == expected


@pytest.mark.parametrize("order", ["ROW", "COL"])
@pytest.mark.parametrize("diagonal", ["_", "_DIAG_"])
@pytest.mark.parametrize("half", ["UPPER", "LOWER"])
def test_every_triangular_layout(read, half, diagonal, order):
    matrix = [[0 if i == j else 10 * min(i, j) + max(i, j) for j in range(5)] for i in range(5)]
    cells = [(a, b) if order == "ROW" else (b, a) for a in range(5) for b in range(5)]
    listed = [
        str(matrix[i][j])
        for i, j in cells
        if (diagonal == "_DIAG_" if i == j else (i < j) == (half == "UPPER"))
    ]
    head = MATRIX.split("9999")[0].replace("3", "5").replace("FULL_MATRIX", half + diagonal + order)
    body = " ".join(listed[:7]) + "\n" + " ".join(listed[7:])
    assert read(head + body + "\nDISPLAY_DATA_SECTION\n1 0.5 0.5\nEOF") == matrix


def test_a_full_matrix_loses_its_diagonal(read):
    assert read(MATRIX) == [[0, 1, 2], [1, 0, 3], [2, 3, 0]]


@pytest.mark.parametrize(
    "text",
    [
        "\ufeff" + POINTS.replace("\n", "\r\n"),
        POINTS.replace("\n", "  \n\n").replace(" ", "\t"),
        POINTS.lower(),
        POINTS.replace(" : ", ":").replace("SECTION", "SECTION :"),
        POINTS.replace("\nEOF\n", ""),
        POINTS + "notes after the end",
        POINTS.replace("1 0 0\n2 30 40", "2 30 40\n1 0 0"),
        POINTS.replace("TYPE : TSP", "COMMENT : Grötschel: 4\nTYPE : TSP (a remark)"),
    ],
)
def test_files_as_people_save_them(read, text):
    assert read(text) == read(POINTS)


@pytest.mark.parametrize(
    ("text", "line", "cause"),
    [
        ("", None, "no cities"),
        ("1 0 0\n", 1, "expected TSPLIB"),
        (POINTS.replace("4 -1e1 1\nEOF\n", ""), 8, "ends after 3 of 4 cities"),
        (POINTS.replace(" 1\nEOF\n", ""), 9, "expected 'city x y'"),
        (POINTS.replace("1.5", "1,5"), 8, "expected 'city x y'"),
        (POINTS.replace("1.5", "nan"), 8, "coordinates must lie"),
        (POINTS.replace("1.5", "1e10"), 8, "coordinates must lie"),
        (POINTS.replace("3 1.5", "2 1.5"), 8, "listed twice"),
        (POINTS.replace("1 0 0", "0 0 0"), 6, "not one of 1 to 4"),
        (POINTS.replace(": 4", ": 3"), 9, "not one of 1 to 3"),
        (POINTS.replace(": 4", ": 85900"), 3, "from 3 to 20000"),
        (POINTS.replace(": 4", ": four"), 3, "DIMENSION must be"),
        (POINTS.replace("DIMENSION : 4\n", ""), 4, "DIMENSION is missing"),
        (POINTS.replace("EOF", "DIMENSION : 3"), 10, "must come before"),
        (POINTS.replace(": TSP", ": ATSP"), 2, "only symmetric"),
        (POINTS.replace("EUC_2D", "EUC_3D"), 4, "must be one of"),
        (POINTS.replace("EOF", "FIXED_EDGES_SECTION"), 10, "not supported"),
        (MATRIX.replace("2 3 9999\n", ""), 6, "ends after 6 of 9"),
        (MATRIX + "4\n", 8, "more than the 9"),
        (MATRIX.replace("2 3 9", "2 4 9"), None, "city 2 to 3 differs"),
        (MATRIX.replace("2 3 9", "2 -3 9"), 7, "whole number"),
        (MATRIX.replace("2 3 9", "2 3.5 9"), 7, "whole number"),
        (MATRIX.replace("FULL_MATRIX", "FUNCTION"), 4, "EDGE_WEIGHT_FORMAT"),
    ],
)
def test_a_bad_file_is_named_with_its_line(read, text, line, cause):
    with pytest.raises(InputError, match=cause) as caught:
        read(text)
    assert (caught.value.file.name, caught.value.line) == ("my instance.tsp", line)


def test_a_damaged_file_gives_an_error_or_a_sound_matrix(read):
    rng, refused = random.Random(1), 0
    for _ in range(400):
        text = rng.choice([POINTS, MATRIX])
        start = rng.randrange(len(text))
        stop = start + rng.choice([0, 1, 9, 99])
        patch = rng.choice(["", "\n", "-", "\0", "9e9", ":", "EOF\n", "٣"])
        try:
            matrix = np.array(read(text[:start] + patch + text[stop:]))
        except InputError:
            refused += 1
        else:
            assert (matrix == matrix.T).all() and matrix.min() == matrix.trace() == 0
    assert 0 < refused < 400


def test_neighbours_are_the_nearest_others_even_among_ties():
    half = np.triu(np.random.default_rng(1).integers(0, 9, (300, 300), np.int32), 1)
    graph = with_neighbours(half + half.T)
    for city, row in enumerate(graph.distances):
        nearest = [other for other in np.argsort(row, kind="stable") if other != city][:50]
        assert graph.neighbours[city].tolist() == nearest
        assert (graph.neighbour_distances[city] == row[nearest]).all()

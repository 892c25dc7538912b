"""ACOTSP as a job sees it."""

import itertools
import math
import random
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from cluster_tune_targets import acotsp
from cluster_tune_targets.acotsp.held_karp import lower_bound
from cluster_tune_targets.acotsp.instances import load
from cluster_tune_targets.acotsp.parameters import ALGORITHMS
from cluster_tune_targets.acotsp.references import reference_length

from cluster_tune.errors import InputError

PUBLIC = Path(__file__).parents[4] / "shared/data/tsp"
needs_public = pytest.mark.skipif(not PUBLIC.is_dir(), reason="the public instances are absent")
SQUARE = [(0, 0), (10, 10), (0, 10), (10, 0)]
CORNERS = {
    "alpha": [0, 5, 10],
    "beta": [0, 10, 15],
    "rho": [0.0001, 0.01, 1],
    "ants": [1, 5, 100],
    "q0": [0, 1],
    "rasranks": [1, 100],
    "elitistants": [0, 750],
    "nnls": [1, 5, 50],
    "dlb": [0, 1],
}


def write(path, points):
    head = f"DIMENSION: {len(points)}\nEDGE_WEIGHT_TYPE: EUC_2D\nNODE_COORD_SECTION\n"
    path.write_text(head + "".join(f"{i} {x} {y}\n" for i, (x, y) in enumerate(points, 1)))
    return str(path)


def length_of(tour, points):
    return sum(int(math.dist(points[tour[i - 1]], points[tour[i]]) + 0.5) for i in range(len(tour)))


@pytest.mark.parametrize("algorithm", ALGORITHMS)
def test_tours_are_sound_in_the_corners_of_the_space(tmp_path, algorithm):
    rng = random.Random(algorithm)
    for size, side in itertools.product([3, 4, 5, 21, 22, 70], [0, 3, 7 * 10**8]):
        points = [(rng.randint(-side, side), rng.randint(-side, side)) for _ in range(size)]
        file = write(tmp_path / f"{size}-{side}.tsp", points)
        for localsearch in [0, 1, 2, 3] * 3:
            calibration = {name: rng.choice(values) for name, values in CORNERS.items()}
            calibration |= {"algorithm": algorithm, "localsearch": localsearch}
            tour, length, tours = acotsp.solve(calibration, file, rng.randrange(2**31), tours=210)
            assert sorted(tour) == list(range(size)), calibration
            assert (length, tours) == (length_of(tour, points), 210), calibration
        assert 0 <= acotsp.run({}, file, 1, tours=50) < 50


def test_the_bound_and_the_search_against_brute_force(tmp_path):
    rng = random.Random(1)
    for number in range(15):
        points = [(rng.randrange(1000), rng.randrange(1000)) for _ in range(3 + number % 5)]
        file = write(tmp_path / f"{number}.tsp", points)
        rests = itertools.permutations(range(1, len(points)))
        optimum = min(length_of((0, *rest), points) for rest in rests)
        assert 0.97 * optimum <= lower_bound(load(file).distances) <= optimum
        assert acotsp.solve({}, file, 1, tours=25).length == optimum


@needs_public
@pytest.mark.parametrize(
    "name", ["burma14", "ulysses22", "gr17", "bays29", "bayg29", "att48", "eil51", "kroA100"]
)
def test_small_public_instances_reach_their_optima(name):
    for algorithm in ALGORITHMS:
        calibration, file = {"algorithm": algorithm}, str(PUBLIC / f"{name}.tsp")
        optima = str(PUBLIC / "optima.csv")
        gaps = (acotsp.run(calibration, file, s, tours=500, optima=optima) for s in range(5))
        assert 0 in gaps, algorithm


@needs_public
@pytest.mark.parametrize("name", ["lin318", "pcb442", "rat783", "pr1002", "rue/1000-1"])
def test_the_bound_is_just_below_public_optima(name):
    file = str(PUBLIC / f"{name}.tsp")
    optimum = reference_length(file, str(PUBLIC / "optima.csv"))
    assert 0.985 * optimum < reference_length(file, None) < optimum


def test_results_depend_on_calibration_instance_and_seed_alone():
    def length(job):
        calibration = {"algorithm": job[0], "localsearch": 1}
        return acotsp.solve(calibration, "rue_200:1", job[1], tours=160).length

    jobs = list(itertools.product(ALGORITHMS, [1, 2**31 - 1]))
    alone = [length(job) for job in jobs]
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(length, reversed(jobs))) == alone[::-1]
    assert len(set(alone)) > len(ALGORITHMS)
    assert (acotsp.REVISION, alone[::2]) == (1, [11059383, 10995931, 10980913, 11142332, 10986260])


def test_a_timed_run_is_the_run_of_as_many_tours():
    timed = acotsp.solve({"algorithm": "acs"}, "rue_500:1", 3, seconds=0.03)
    counted = acotsp.solve({"algorithm": "acs"}, "rue_500:1", 3, tours=timed.tours, seconds=600)
    assert (counted.tours, counted.tour.tolist()) == (timed.tours, timed.tour.tolist())


@pytest.mark.parametrize("algorithm", ALGORITHMS)
def test_pheromone_helps(algorithm):
    calibration = {"algorithm": algorithm, "localsearch": 0, "ants": 20, "rho": 0.3, "q0": 0.5}
    blind, guided = (
        acotsp.run(calibration | {"alpha": alpha}, "rue_60:1", 1, tours=2000) for alpha in (0, 1)
    )
    assert guided < blind / 2


def test_categories_may_be_text_and_inactive_values_change_nothing():
    def gap(**calibration):
        return acotsp.run(calibration, "rue_200:1", 1, tours=30)

    assert gap(algorithm="AS", localsearch="0", ants=5) == gap(
        algorithm="as", localsearch=0, ants=5.0, q0=1, nnls=5, rasranks=2, elitistants=9
    )
    assert gap(localsearch="1", dlb="0") == gap(localsearch=1, dlb=False) != gap(localsearch=1)


def test_gaps_are_measured_from_listed_optima(tmp_path):
    file = write(tmp_path / "Square.tsp", SQUARE)
    table = tmp_path / "my optima.csv"
    table.write_bytes(b"\xef\xbb\xbfinstance,value,source\r\n\r\n square , 32,me\r\nrue_9:1,1\r\n")
    assert acotsp.run({}, file, 1, tours=5, optima=str(table)) == 25
    length = acotsp.solve({}, "rue_9:1", 1, tours=5).length
    assert acotsp.run({}, "rue_9:1", 1, tours=5, optima=str(table)) == 100 * (length - 1)
    table.write_text("Square.tsp,50")
    assert acotsp.run({}, file, 1, tours=5, optima=str(table)) == -20


@pytest.mark.parametrize(
    ("table", "message"),
    [
        (None, "optima.csv: cannot read"),
        ("other,3", "optima.csv: no optimum for 'square'"),
        ("instance,value\nsquare,4.5", "optima.csv:2: expected 'instance,value'"),
        ("square;40", "optima.csv:1: expected 'instance,value'"),
        ("square,0", "optima.csv:1: expected"),
        ("square,40\nsquare,41", "optima.csv:2: 'square' is listed twice"),
    ],
)
def test_bad_optima(tmp_path, table, message):
    if table:
        (tmp_path / "optima.csv").write_text(table)
    with pytest.raises(InputError, match=message):
        acotsp.prepare(write(tmp_path / "square.tsp", SQUARE), optima=f"{tmp_path}/optima.csv")


@pytest.mark.parametrize(
    ("calibration", "instance", "options", "message"),
    [
        ({"algorithm": "bwas"}, "rue_9:1", {}, "one of as, eas"),
        ({"rho": 0}, "rue_9:1", {}, "'rho' must be"),
        ({"ants": 2.5}, "rue_9:1", {}, "'ants' must be a whole"),
        ({"alpha": math.nan}, "rue_9:1", {}, "'alpha' must be"),
        ({"gamma": 1}, "rue_9:1", {}, "unknown ACOTSP parameter 'gamma'"),
        ({}, "rue_9:1", {"time": 5}, "there are: seconds, tours, optima"),
        ({}, "rue_9:1", {"tours": 0}, "'tours' must be"),
        ({}, "rue_9:1", {"seconds": math.inf}, "'seconds' must be"),
        ({}, "rue_9:1", {"optima": 3}, "a CSV file's path"),
        ({}, "rue_2:1", {}, "3 to 20000 cities"),
        ({}, "rue_999999:1", {}, "3 to 20000 cities"),
        ({}, "rue_100", {}, "no such file, nor a generated"),
        ({}, "/", {}, "cannot read"),
    ],
)
def test_bad_input(calibration, instance, options, message):
    with pytest.raises(InputError, match=message):
        acotsp.run(calibration, instance, 1, **options)


def test_an_instance_is_loaded_again_only_when_its_file_changes(tmp_path):
    file = write(tmp_path / "square.tsp", SQUARE)
    assert load(file) is load(file)
    assert acotsp.run({}, file, 1, tours=5) == 0
    write(tmp_path / "square.tsp", [(10 * x, 10 * y) for x, y in SQUARE])
    assert acotsp.solve({}, file, 1, tours=5).length == 400
    assert acotsp.run({}, file, 1, tours=5) == 0


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_memory_stays_bounded_over_many_large_instances():
    acotsp.prepare("rue_9:1")
    script = """
from cluster_tune_targets import acotsp
for seed in range(6):
    acotsp.solve({"ants": 100}, f"rue_3000:{seed}", 1, tours=2)
print(open("/proc/self/status").read().split("VmHWM:")[1].split()[0])
"""
    assert int(subprocess.check_output([sys.executable, "-c", script])) < 300_000

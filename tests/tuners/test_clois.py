from collections import Counter
from itertools import count

from cluster_tune.space import Parameter, Space
from cluster_tune.tuners.clois import Clois
from tests.simulated import drive, make_job, noisy, target
from tests.tuners.scripted import Script, changed

SPACE = Space([Parameter(name, "integer", low=0, high=99) for name in "abc"])


def paper(**settings):
    return Clois(paired=False, race=False, **settings)


def test_algorithm_1_on_scripted_costs():
    #        start worse better worse tie  five worse in a row  restart
    costs = [10, 11, 8, 9, 8, 9, 9, 9, 9, 9, 20]
    script = Script(paper(), SPACE, costs)
    script.step(len(costs))
    asked = script.asked
    currents = [0, 0, 2, 2, 4, 4, 4, 4, 4]
    assert [len(changed(asked[c], asked[i])) for i, c in enumerate(currents, 1)] == [1] * 9
    assert [len(call) for call in script.calls] == [3] * 11
    assert [kind for kind, _ in script.notes] == ["restart", *["tabu"] * 7, "restart"]
    (i,) = changed(asked[0], asked[1])
    assert script.notes[1][1] == {"parameter": "abc"[i], "value": asked[1][i]}
    assert script.answer == asked[4]  # the tie, and not the worse restart
    assert script.state.climb.tabu == ()


def test_a_better_restart_becomes_the_answer():
    script = Script(paper(k_nb=1), SPACE, [5, 6, 7, 4, 9, 4.5])
    script.step(6)
    assert script.answer == script.asked[3]


def test_the_tabu_list_is_first_in_first_out_and_is_obeyed():
    space = Space([Parameter("a", "integer", low=0, high=5)])
    rising = count()
    script = Script(paper(tabu_size=3, k_nb=200), space, lambda run: next(rising))
    script.step(150)
    start, *tried = (value for (value,) in script.asked)
    assert all(value not in tried[max(0, i - 3) : i] for i, value in enumerate(tried))
    assert any(value == tried[i - 4] for i, value in enumerate(tried) if i >= 4)
    assert set(tried) == set(range(6)) - {start}  # both bounds are drawn
    assert script.tuner.outputs(script.state) == {"tabu": {"a": Counter(map(str, tried))}}


def test_without_a_list_a_bad_value_comes_again():
    rising = count()
    space = Space([Parameter("a", "boolean")])
    script = Script(paper(tabu_size=0), space, lambda run: next(rising))
    script.step(6)
    assert len(set(script.asked[1:])) == 1
    assert [kind for kind, _ in script.notes] == ["restart"]


def test_it_restarts_when_every_move_is_tabu():
    script = Script(paper(), Space([Parameter("a", "categorical", (1, 2, 3))]), [1, 2, 2, 1])
    script.step(5)
    assert [kind for kind, _ in script.notes] == ["restart", "tabu", "tabu", "restart"]


def test_pairs_are_common_to_a_restart_only_when_paired():
    def pairs(tuner):
        script = Script(tuner, SPACE, [1, 2, 2, 1, 2])
        script.step(5)
        return [tuple(run[1:] for run in call) for call in script.calls]

    assert len(set(pairs(paper(k_nb=2)))) == 5
    paired = pairs(Clois(k_nb=2))
    assert paired[0] == paired[1] == paired[2] != paired[3] == paired[4]


def test_circling_between_ties_ends_a_paired_restart():
    script = Script(Clois(), Space([Parameter("a", "boolean")]), lambda run: 1)
    script.step(10)
    assert [kind for kind, _ in script.notes] == ["restart", "restart"]


def test_the_race_takes_the_last_fifth_on_common_pairs():
    driver = drive(make_job("clois", budget=1000), target(noisy))
    charged = driver.log.charged[driver.id]
    race = [run for run, phase in charged if phase == "race"]
    assert 196 <= len(race) <= 200
    assert all(phase == "search" for _, phase in charged[:800])
    by_calibration = {}
    for run in race:
        by_calibration.setdefault(run.calibration, []).append(run[1:])
    own, other = (set(pairs) for pairs in sorted(by_calibration.values(), key=len)[-2:])
    assert len(own & other) > 0.7 * len(own) and len(by_calibration[driver.answer]) > 20
    assert driver.job.space.default in by_calibration


def test_the_race_is_not_fooled_by_an_easy_instance():
    space = Space([Parameter("a", "integer", low=0, high=9), Parameter("b", "boolean")])

    def cost(run):
        return 1000 * int(run.instance) + run.calibration[0]

    def answers(**settings):
        jobs = (make_job("clois", space, 600, settings, 50, seed=seed) for seed in range(10))
        return sum(drive(job, target(cost)).answer[0] for job in jobs)

    assert answers() < 5 < 15 < answers(paired=False, race=False)

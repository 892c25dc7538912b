"""Results that wait for a control run when the tuning stops."""

from dataclasses import replace

import pytest

from benchmarks.simulation import simulate_on
from cluster_tune.errors import TargetChanged
from cluster_tune.store.store import Store
from tests.engine.guard.machines import healthy, machine, timed_job, timing, tune
from tests.simulated import make_job


def stopped_while_holding(folder, job, perform, compact=True):
    """The store as it is opened next, and the results that were waiting."""
    store = Store(folder, job)
    simulate_on(job, machine(perform, 8), store, pause=lambda: len(store.held) >= 3)
    held = dict(store.held)
    store.compact() if compact else store.close()  # a kill does not compact
    assert len(held) >= 3 and held.keys().isdisjoint(store.results)
    return Store(folder, job), held


def begun(folder, job, perform):
    store = Store(folder, job)
    tune(replace(job, budget=job.budget._replace(runs=40)), perform, 8, store)
    store.compact()


def slow_controls(works, known):
    """Repeats take long, so that new results have to wait for them."""
    return lambda run, at: replace(works(run), wall_seconds=9) if run in known else works(run)


@pytest.mark.parametrize("compact", [True, False])
@pytest.mark.parametrize(("make", "works"), [(make_job, healthy), (timed_job, timing)])
def test_they_are_stored_and_not_made_again(tmp_path, make, works, compact):
    job, made = make("random", budget=100), []
    begun(tmp_path, job, lambda run, at: works(run))
    perform = slow_controls(works, Store(tmp_path, job).results)
    store, held = stopped_while_holding(tmp_path, job, perform, compact)
    assert store.held == held
    tune(job, lambda run, at: made.append(run) or works(run), 8, store)
    assert all(store.results[run] == result for run, result in held.items())
    assert len(held.keys() & made) <= 1  # as a control
    store.compact()
    assert not (len(store.tables().read("held")) or len(store.tables().read("withdrawn")))


def changed(run):
    return replace(healthy(run), cost=4 - healthy(run).cost)


def test_those_of_a_target_that_has_since_been_restored_are_withdrawn(tmp_path):
    job = make_job("random", budget=100)
    begun(tmp_path, job, lambda run, at: healthy(run))
    perform = slow_controls(changed, Store(tmp_path, job).results)
    store, held = stopped_while_holding(tmp_path, job, perform)
    tune(job, lambda run, at: healthy(run), 8, store)
    assert all(result.cost == healthy(run).cost for run, result in store.results.items())
    assert len(store.tables().read("withdrawn")) == len(held)


def test_none_is_left_once_the_target_is_known_to_have_changed(tmp_path):
    job = make_job("random", budget=100)
    begun(tmp_path, job, lambda run, at: healthy(run))
    store = Store(tmp_path, job)
    with pytest.raises(TargetChanged):
        tune(job, slow_controls(changed, dict(store.results)), 8, store)
    assert len(store.tables().read("withdrawn")) and not Store(tmp_path, job).held


def test_times_from_a_node_that_went_unmeasured_are_made_again(tmp_path):
    job = timed_job("random", budget=100)
    begun(tmp_path, job, lambda run, at: timing(run))
    perform = slow_controls(lambda run: timing(run, 2), Store(tmp_path, job).results)
    store, _ = stopped_while_holding(tmp_path, job, perform)
    tune(job, lambda run, at: timing(run), {"another": 8}, store)
    assert all(result.cost == timing(run).cost for run, result in store.results.items())

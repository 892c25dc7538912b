import os
import random
import time
from concurrent.futures import ThreadPoolExecutor

import pyarrow.parquet as pq
import pytest

from tests.execution.cluster.support import (
    assert_no_process_is_left,
    assert_refuses_strangers,
    command_line,
    listeners,
)
from tests.slurm.tuning import BUDGET, Tuning, kill

pytestmark = pytest.mark.xdist_group("slurm")

KILLS = int(os.environ.get("CLUSTER_TUNE_KILLS", 4))
TWO_NODES = ("--nodelist=n1,n2", "--exclusive")


@pytest.mark.parametrize(
    ("options", "cpus"),
    [
        (["--ntasks=6"], {"n1": 3, "n2": 2, "n3": 1}),
        (["--ntasks=2", "--cpus-per-task=2"], {"n1": 2, "n2": 2}),
    ],
)
def test_every_allocated_cpu_is_used_and_strangers_are_refused(tuning, expected, options, cpus):
    tuning.submit(*options)
    tuning.wait(lambda: tuning.started_on() == cpus)
    ours = [p for p in tuning.processes() if not command_line(p).startswith(("srun", "slurmstepd"))]
    ports = listeners(ours)
    assert len(ports) == 1 + len(cpus)  # the scheduler, and a worker on each node
    for address in ports:
        assert_refuses_strangers(address)
    assert not [p for p in tuning.processes() if "PRIVATE KEY" in command_line(p)]
    assert tuning.finish() == expected
    assert "lost" not in tuning.log


def test_a_node_that_cannot_see_an_instance_is_left_out(tuning):
    tuning.submit("--nodelist=n1,n3")
    tuning.says("joined with", 2)
    (tuning.folder / "b.instance").unlink()
    tuning.kill_worker("n3")
    tuning.says("The worker on n3 was lost")
    tuning.says(f"n3 cannot see {tuning.folder}/b.instance")
    tuning.let_pass(2)
    assert "It will be tried again" in tuning.log
    (tuning.folder / "b.instance").write_text("b.instance")
    tuning.says("n3 joined with", 2)


def test_an_unknown_interface_is_refused(slurm, tmp_path):
    tuning = Tuning(slurm, tmp_path, more='[cluster]\ninterface = "ib9"')
    tuning.submit(*TWO_NODES)
    assert tuning.ended() != "0:0"
    assert "'ib9' is not a valid network interface" in tuning.log
    assert "Traceback" not in tuning.log


@pytest.mark.timeout(240 + 20 * KILLS)
def test_random_kills_lose_and_repeat_no_logged_run(slurm, tmp_path, request):
    """Every four kills take the client, a worker, a whole node and any one process."""
    budget, rng = max(BUDGET, BUDGET * KILLS // 4), random.Random(1)
    tuning, logged, checked = Tuning(slurm, tmp_path, budget), {}, 0
    repeated = set()

    def check():
        """No run that was in the log at the last check has left it, or been replaced."""
        nonlocal logged, checked
        now = tuning.logged()
        started = tuning.lines("started")
        assert logged.items() <= now.items()
        fresh = {tuple(map(int, line.split()[1:])) for line in started[checked:]}
        repeated.update(logged.keys() & fresh)
        logged, checked = now, len(started)

    def trickle(pauses):
        for pause in pauses:
            tuning.admit(1)
            time.sleep(pause)

    def restore():
        """Submit the job again if it was the client that died."""
        if not tuning.clients():
            assert tuning.ended() == "0:9", tuning.log
            assert_no_process_is_left(tmp_path)
            tuning.submit(*TWO_NODES)

    faults = [
        lambda: kill(tuning.clients()),
        lambda: tuning.kill_worker("n2"),
        lambda: tuning.kill_node("n2"),
        lambda: kill(rng.sample(tuning.processes(), 1)),  # srun, a supervisor, a target …
    ]
    order = (faults * KILLS)[:KILLS]
    rng.shuffle(order)
    tuning.submit(*TWO_NODES)
    for fault in order:
        tuning.wait(lambda: tuning.targets(SLURMD_NODENAME="n2"))
        tuning.let_pass()
        with ThreadPoolExecutor() as threads:
            threads.submit(trickle, [rng.uniform(0, 0.03) for _ in range(8)])
            time.sleep(rng.uniform(0, 0.05))
            fault()
        check()
        restore()
    evaluations = tuning.finish()
    check()
    # Only control runs are repeats. A kill may have cut one short, which then has no row.
    controls = pq.read_table(tuning.out / "controls", columns=["params_x", "params_y", "seed"])
    assert len(repeated - {tuple(row.values()) for row in controls.to_pylist()}) <= KILLS // 2
    assert_no_process_is_left(tmp_path)
    if budget == BUDGET:
        assert evaluations == request.getfixturevalue("expected")
    else:
        (alone := tmp_path / "alone").mkdir()
        assert evaluations == Tuning(slurm, alone, budget).on_one_local_worker()

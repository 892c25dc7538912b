import os
import sys
from pathlib import Path

import psutil
import pytest

from cluster_tune.errors import InputError, SetupError
from cluster_tune.execution.target import Workload
from cluster_tune.job import Instance
from cluster_tune.tuning.trial import try_run
from tests.execution.target.jobs import (
    alive,
    command,
    finish,
    job_of,
    job_with,
    pids_in,
    results_of,
    runs_of,
    script,
    slot_of,
)


def test_each_failure_costs_one_run_and_names_its_cause(tmp_path):
    body = """case $1 in
        0) echo 3; echo oops >&2; exit 4;;
        1) kill -SEGV $$;;
        2) echo 1 nan;;
        3) echo nothing;;
        4) echo 8; exit 10;;
        *) echo $1; echo warning 99 >&2;;
    esac"""
    results = results_of(script(tmp_path, body, exit_codes=(0, 10)), tmp_path, *range(6))
    assert [(r.status, r.cost) for r in results] == [
        *[("crashed", None)] * 2,
        *[("unreadable", None)] * 2,
        *[("ok", 8), ("ok", 5)],
    ]
    first = results[0].stderr.splitlines()
    assert "exit code 4" in first[0] and "`exit_codes`" in first[0] and first[-1] == "oops"
    assert "Segmentation fault" in results[1].stderr
    assert results[5].stderr is None and results[5].worker == "node/0"


def test_a_pattern_takes_its_last_match_on_either_stream(tmp_path):
    body = "[ $1 = 1 ] && exec >&2; echo best: 9; echo best: $1; echo took 3"
    results = results_of(script(tmp_path, body, pattern=r"best: (\S+)"), tmp_path, 1, 2)
    assert [r.cost for r in results] == [1, 2]


def test_a_cost_file_is_never_an_earlier_runs(tmp_path):
    program = script(tmp_path, "echo 0; [ $1 = 2 ] || echo $1 > out.txt", cost_file="out.txt")
    assert [r.cost for r in results_of(program, tmp_path, 1, 2, 3)] == [1, None, 3]
    with pytest.raises(InputError, match="scratch"):
        job_with(tmp_path, command="p {x}", cost_file="/tmp/out.txt")


@pytest.mark.parametrize(
    ("maximise", "reference", "gap"), [(0, 40, 25), (1, 200, 75), (0, -50, 200)]
)
def test_gap_to_a_reference(tmp_path, maximise, reference, gap):
    instances = [Instance("a", "a", reference=reference)]
    (result,) = results_of(
        command("echo {x}"), tmp_path, 50, instances=instances, maximise=maximise
    )
    assert (result.cost, result.raw_cost) == (gap, 50)


def test_each_run_has_a_scratch_folder_and_its_threads(tmp_path):
    log = tmp_path / "log"
    line = f"""sh -c 'echo $(pwd) $TMPDIR {{scratch}} $OMP_NUM_THREADS $(ls) >> {log}
        mkdir d; touch d/f; chmod 500 d; echo {{x}}'"""
    with slot_of(command(line), tmp_path, cpus=3) as slot:
        finish(slot, runs_of(1, 2))
        first, second = (row.split() for row in log.read_text().splitlines())
        assert first == [first[0]] * 3 + ["3"] and second == [second[0]] * 3 + ["3"]
        assert first[0] != second[0] and not Path(first[0]).exists()
    assert not Path(first[0]).parent.exists()


def test_a_cutoff_sends_term_then_kill_to_the_whole_tree(tmp_path):
    body = f"""cd {tmp_path}
        setsid sh -c 'trap "" TERM; echo $$ >> pids; exec sleep 99' &
        trap 'touch asked; echo 1; exit 0' TERM; sleep 99 & wait"""
    with slot_of(script(tmp_path, body), tmp_path, cutoff=1) as slot:
        (result,) = finish(slot, runs_of(1))
        assert (result.status, result.cost) == ("timeout", None)
        assert (tmp_path / "asked").exists() and not alive(*pids_in(tmp_path / "pids", 1))


def test_cpu_time_counts_escaped_children_and_not_sleep(tmp_path):
    body = "[ $1 = 1 ] && (setsid sh -c 'while :; do :; done' &) && sleep 99; sleep 0.3"
    busy, idle = results_of(script(tmp_path, body, cost="cpu-time"), tmp_path, 1, 2, cutoff=0.2)
    assert busy.status == "timeout" and "CPU" in busy.stderr and busy.cpu_seconds >= 0.19
    assert idle.cost == idle.cpu_seconds == idle.target_seconds < 0.2 < idle.wall_seconds


def test_memory_is_summed_over_the_tree(tmp_path):
    hog = f"{sys.executable} -S -c 'import time; a = b\"x\" * 2**25; time.sleep(60)'"
    body = f"[ $1 = 1 ] || {{ {hog} & {hog} & wait; }}; echo 1"
    results = results_of(script(tmp_path, body), tmp_path, 2, 1, memory_mb=60)
    assert [r.status for r in results] == ["memout", "ok"]


def test_a_flood_of_output_takes_no_memory(tmp_path):
    body = "echo cost $1; yes 'step 12' | head -c 200M; yes | head -c 9M >&2; echo $PPID > {}"
    program = script(tmp_path, body.format(tmp_path / "pid"), pattern=r"cost (\d+)")
    with slot_of(program, tmp_path) as slot:
        assert finish(slot, runs_of(5))[0].cost == 5
        status = Path(f"/proc/{pids_in(tmp_path / 'pid', 1)[0]}/status").read_text()
    assert int(status.split("VmHWM:")[1].split()[0]) < 50_000  # kB


def test_a_chunk_hands_back_what_it_has_no_time_for(tmp_path):
    with slot_of(script(tmp_path, "sleep 0.3; echo $1"), tmp_path) as slot:
        assert [r.cost for r in slot.perform(runs_of(1, 2, 3))] == [1]


@pytest.mark.parametrize(
    ("content", "mode", "message"),
    [
        (None, 0, "was not found"),
        (b"#!/bin/sh\necho 1\n", 0o644, "chmod"),
        (b"#!/bin/sh\r\necho 1\r\n", 0o755, "Windows line endings"),
        (b"#!/no/such\n", 0o755, "interpreter"),
    ],
)
def test_a_program_that_cannot_start_is_a_set_up_error(tmp_path, content, mode, message):
    if content:
        (tmp_path / "solver").write_bytes(content)
        (tmp_path / "solver").chmod(mode)
    with pytest.raises(SetupError, match=message):
        try_run(job_of(command("./solver {x}"), tmp_path))


def test_a_script_needs_no_first_line(tmp_path):
    (tmp_path / "solver").write_text("echo $1")
    (tmp_path / "solver").chmod(0o755)
    assert results_of(command("solver {x}"), tmp_path, 4)[0].cost == 4


def test_unseen_names_what_is_missing(tmp_path):
    instances = [Instance("a", "a", file=str(tmp_path / "a.cnf"))]
    workload = Workload.of(job_of(script(tmp_path, ""), tmp_path, instances=instances))
    (tmp_path / "target.sh").unlink()
    assert workload.unseen() == [str(tmp_path / "target.sh"), str(tmp_path / "a.cnf")]
    assert Workload.of(job_of(command("no-such {x}"), tmp_path)).unseen() == ["no-such"]


def test_no_descriptor_leaks(tmp_path):
    before = psutil.Process(os.getpid()).num_fds()
    with slot_of(command("sh -c 'ls /proc/$PPID/fd | wc -l' {x}"), tmp_path) as slot:
        counts = [r.cost for r in finish(slot, runs_of(*range(20)))]
    assert max(counts) - min(counts) <= 2  # the writing ends, which it is just closing
    assert psutil.Process(os.getpid()).num_fds() <= before

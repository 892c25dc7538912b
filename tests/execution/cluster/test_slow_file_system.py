"""Many instances on a file system where each call waits, as on a network's."""

import io
import os
import threading
import time
from collections import Counter

import cluster_tune

INSTANCES = 1000
JOB = """
budget = 3
tuners = ["random"]
target = { command = "echo {instance} {x}" }
instances = { train = "instances" }
parameters = { x = { range = [0.0, 1.0] } }
"""


def test_no_thread_waits_for_every_instance_at_a_start_or_a_resume(tmp_path, monkeypatch):
    (folder := tmp_path / "instances").mkdir()
    for number in range(INSTANCES):
        (folder / f"{number}.txt").write_text(str(number))
    (tmp_path / "job.toml").write_text(JOB)
    calls = Counter()

    def slowed(call):
        def slow(path, *arguments, **options):
            if str(path).startswith(f"{folder}/"):
                calls[threading.current_thread()] += 1
                time.sleep(0.002)
            return call(path, *arguments, **options)

        return slow

    for name in ("stat", "lstat", "access", "open", "readlink"):
        monkeypatch.setattr(os, name, slowed(getattr(os, name)))
    monkeypatch.setattr("builtins.open", slowed(io.open))
    monkeypatch.setattr(io, "open", slowed(io.open))
    for budget in (3, 6):
        calls.clear()
        results = cluster_tune.run(
            tmp_path / "job.toml", tmp_path / "out", budget=budget, workers=1, test=False
        )
        assert len(results.evaluations) == budget
        assert max(calls.values()) < INSTANCES / 2 < INSTANCES <= calls.total()

"""What NFS and its like do now and then stops no tuning."""

import errno
import io
import os
import stat
from collections import Counter
from pathlib import Path

import pytest

import cluster_tune


def tune(folder, budget):
    results = cluster_tune.tune(
        lambda calibration, instance, seed: calibration["x"],
        {"x": {"range": [0.0, 1.0]}},
        instances=[1],
        budget=budget,
        tuner="random",
        workers=1,
        out=folder,
    )
    return results.evaluations.select(["params_x", "seed", "cost"]).to_pylist()


def test_every_call_may_meet_a_stale_handle_once(tmp_path, monkeypatch):
    expected, folder, calls = tune(tmp_path / "plain", 8), tmp_path / "nfs", Counter()

    def stale_at_first(module, name):
        real = getattr(module, name)

        def call(file, *rest, **options):
            path = os.readlink(f"/proc/self/fd/{file}") if isinstance(file, int) else str(file)  # noqa: PTH115
            if path.startswith(f"{folder}/"):
                calls[name, path] += 1
                if calls[name, path] == 1:
                    raise OSError(errno.ESTALE, os.strerror(errno.ESTALE))
            return real(file, *rest, **options)

        monkeypatch.setattr(module, name, call)

    monkeypatch.setattr("cluster_tune.store.files._STALE_WAITS", (0,) * 10)
    for name in ("open", "stat", "write", "fsync", "mkdir", "rename", "replace", "unlink"):
        stale_at_first(os, name)
    stale_at_first(io, "open")
    stale_at_first(Path, "iterdir")
    assert tune(folder, 4) == expected[:4]
    calls.clear()
    assert tune(folder, 8) == expected
    assert {"open", "write", "fsync", "rename", "unlink"} <= {name for name, _ in calls}


@pytest.mark.parametrize("cause", [errno.EINVAL, errno.ENOTSUP])
def test_a_folder_need_not_be_syncable(tmp_path, monkeypatch, cause):
    real = os.fsync

    def files_only(descriptor):
        if stat.S_ISDIR(os.fstat(descriptor).st_mode):
            raise OSError(cause, os.strerror(cause))
        real(descriptor)

    monkeypatch.setattr(os, "fsync", files_only)
    assert len(tune(tmp_path, 4)) == 4

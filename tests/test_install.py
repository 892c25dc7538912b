"""Outside the checkout: the wheel holds all that `init`, `run` and `report` need."""

import json
import os
import shutil
import subprocess
import sys
import sysconfig
import venv
from pathlib import Path

ROOT = Path(__file__).parents[1]


def test_a_wheel_holds_every_file_and_its_starter_job_runs(tmp_path):
    source, home = tmp_path / "source", tmp_path / "my env"
    for package in ("cluster_tune", "targets"):
        shutil.copytree(ROOT / package, source / package, ignore=lambda *_: ["__pycache__"])
    for name in ("pyproject.toml", "README.md"):
        shutil.copy(ROOT / name, source)
    expected = {
        str(path.relative_to(source)).replace("targets/", "cluster_tune_targets/")
        for path in source.glob("*/**/*.*")
    }
    venv.create(home, symlinks=True)
    python = home / "bin" / "python"
    pip = [sys.executable, "-m", "pip", "--quiet"]
    subprocess.run([*pip, "wheel", "--no-deps", "--wheel-dir", tmp_path, source], check=True)
    wheel = next(tmp_path.glob("*.whl"))
    subprocess.run([*pip, "--python", python, "install", "--no-deps", wheel], check=True)
    (site,) = home.glob("lib/*/site-packages")
    assert not [name for name in expected if not (site / name).is_file()]
    assert not (site / "targets").exists()
    # The dependencies are borrowed. The editable install is not: its .pth file is not read.
    (site / "borrowed.pth").write_text(sysconfig.get_path("purelib"))

    def cli(*words):
        command = [home / "bin" / "cluster-tune", *words]
        environment = {key: value for key, value in os.environ.items() if key != "PYTHONPATH"}
        return subprocess.check_output(command, cwd=tmp_path, env=environment, text=True)

    cli("init", "first job")
    assert "Evidence:" in cli("run", "first job/job.toml", "--budget", "20", "--workers", "2")
    assert json.loads(cli("best", "results/job", "--json"))["recommended"]
    again = subprocess.run([python, "-m", "cluster_tune", "init", "first job"], cwd=tmp_path)
    assert again.returncode == 1

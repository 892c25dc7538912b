import os
import shutil
import subprocess
import sys
from pathlib import Path

import cluster_tune_targets
import pytest

TOY = """
from ..compilation import compile_once, kernel
from .callee import answer

@kernel
def ask():
    return answer()

@compile_once
def prepare():
    ask()
"""
CALLEE = "from ..compilation import subroutine\n@subroutine\ndef answer():\n    return {}\n"
# Forking after the imports keeps many workers cheap.
WORKERS = """
import os, sys, numba
numba.njit(lambda: 0)()
from installed import toy
for _ in range(int(sys.argv[1])):
    if not os.fork():
        toy.prepare()
        os.write(1, f"{toy.ask()},{len(toy.ask.stats.cache_misses)} ".encode())
        os._exit(0)
for _ in range(int(sys.argv[1])):
    os.wait()
"""


@pytest.fixture
def install(tmp_path):
    """A toy target. Files block the places for caches, which stops root too."""
    package = tmp_path / "installed"
    (package / "toy").mkdir(parents=True)
    shutil.copy(Path(cluster_tune_targets.__file__).with_name("compilation.py"), package)
    (package / "toy/__init__.py").write_text(TOY)
    (package / "toy/callee.py").write_text(CALLEE.format(1))
    (package / "toy/__pycache__").touch()
    return package


def start(install, count, cache):
    """Each worker's 'answer,compilations'."""
    environment = {**os.environ, "XDG_CACHE_HOME": str(cache), "PYTHONDONTWRITEBYTECODE": "1"}
    environment.pop("NUMBA_CACHE_DIR", None)
    command = [sys.executable, "-c", WORKERS, str(count)]
    output = subprocess.check_output(command, cwd=install.parent, env=environment, text=True)
    return sorted(output.split())


def test_one_of_24_workers_compiles_and_an_edited_callee_is_compiled_again(install, tmp_path):
    assert start(install, 24, tmp_path / "cache") == ["1,0"] * 23 + ["1,1"]
    assert start(install, 1, tmp_path / "cache") == ["1,0"]
    (install / "toy/callee.py").write_text(CALLEE.format(2))
    assert start(install, 1, tmp_path / "cache") == ["2,1"]


def test_with_nowhere_to_cache_each_worker_compiles(install, tmp_path):
    (tmp_path / "blocked").touch()
    assert start(install, 2, tmp_path / "blocked") == ["1,1", "1,1"]

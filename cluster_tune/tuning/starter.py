"""A starter job: a small solver, its instances, the job file and a batch script."""

import json
import shlex
import sys
from importlib.resources import files
from pathlib import Path

from cluster_tune.errors import InputError
from cluster_tune.space import Random
from cluster_tune.store.files import writing

_INSTANCES, _CITIES = 10, 40


def _starter_files() -> dict[str, str]:
    templates, python = files(__package__) / "templates", shlex.quote(sys.executable)
    in_toml = json.dumps(python, ensure_ascii=False)[1:-1].replace("{", "{{").replace("}", "}}")
    contents = {
        name: (templates / name).read_text("utf-8").replace("@PYTHON@", interpreter)
        for name, interpreter in [("job.toml", in_toml), ("tune.sh", python), ("solver.py", "")]
    }
    for use in ("train", "test"):
        for i in range(_INSTANCES):
            rng = Random(use, i)
            cities = (f"{rng.below(1000)} {rng.below(1000)}\n" for _ in range(_CITIES))
            contents[f"instances/{use}/{i}.txt"] = "".join(cities)
    return contents


def write_starter(folder: Path) -> list[str]:
    """Returns what it wrote. It writes nothing if any of the files exists."""
    contents = _starter_files()
    for name in contents:
        if (folder / name).exists():
            raise InputError("it exists already; choose another folder", folder / name)
    with writing(folder):
        for name, content in contents.items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_text(content, "utf-8")
        script = folder / "tune.sh"
        script.chmod(script.stat().st_mode | 0o100)
    return list(dict.fromkeys(name.split("/")[0] for name in contents))

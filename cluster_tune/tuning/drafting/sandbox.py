"""One run of a solver in a scratch folder, on a copy of an instance."""

import filecmp
import os
import re
import shutil
import signal
import subprocess
import tempfile
import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from cluster_tune.errors import InputError
from cluster_tune.execution.conventions.template import Template
from cluster_tune.execution.environment import users_environment
from cluster_tune.space import Parameter, Space, Value

PLACEHOLDER = re.compile(r"\{(instance|instance_copy|scratch|seed|cutoff)\}")

_OUTPUT_BYTES = 2**22  # that are kept, from its end


class Trial(NamedTuple):
    """What a run did."""

    code: int | None  # None if it was stopped
    seconds: float
    output: str  # both streams
    intact: bool  # the copy of the instance is as it was
    written: frozenset[str]  # new files; those beside the instance begin with "input/"

    @property
    def harmless(self) -> bool:
        """Whether it is known to leave the instance and its folder alone."""
        beside = any(name.startswith("input/") for name in self.written)
        return self.code is not None and self.intact and not beside


def run(
    words: Sequence[str], instance: Path | None, seconds: float, *given: tuple[str, Value]
) -> Trial:
    """Run a job's command, with these switches and values for its {params}.

    Without an `instance`, {instance} is a file that does not exist. Unlike a tuning's run, a trial
    keeps the whole output and the names of the files that were written.
    """
    switches, values = zip(("", ""), *given, strict=True)  # a space cannot be empty
    space = Space(
        Parameter(f"p{i}", "categorical", ("",), switch=s) for i, s in enumerate(switches)
    )
    with (
        tempfile.TemporaryDirectory(prefix="cluster-tune-") as name,
        tempfile.TemporaryFile() as log,
    ):
        scratch, copy = Path(name), Path(name, "input", instance.name if instance else "absent")
        copy.parent.mkdir()
        if instance:
            shutil.copyfile(instance, copy)
        facts = {"scratch": [name], "seed": ["1"], "cutoff": ["30"]}
        facts["instance"] = facts["instance_copy"] = [str(copy)]
        arguments = Template(words, space).render(values, facts)
        start, code = time.monotonic(), None
        try:
            process = subprocess.Popen(
                arguments,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                cwd=scratch,
                env=users_environment() | {"COLUMNS": "500"},
                start_new_session=True,
            )
        except OSError as error:
            raise InputError(f"cannot run {words[0]}: {error.strerror}") from None
        try:
            with suppress(subprocess.TimeoutExpired):
                code = process.wait(seconds)
        finally:
            with suppress(OSError):
                os.killpg(process.pid, signal.SIGKILL)
            process.wait()
        took = time.monotonic() - start
        log.seek(max(0, log.seek(0, os.SEEK_END) - _OUTPUT_BYTES))
        output = log.read().decode(errors="replace").replace(name, "")
        intact = not instance or (copy.is_file() and filecmp.cmp(instance, copy, shallow=False))
        written = {path for path in scratch.rglob("*") if path.is_file()} - {copy}
        names = (re.sub(r"\d+", "0", str(path.relative_to(scratch))) for path in written)
        return Trial(code, took, output, intact, frozenset(names))

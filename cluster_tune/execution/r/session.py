"""One long-lived R process, which runs `bridge.R` and answers calls to its functions."""

import json
import math
import os
import re
import shutil
import subprocess
import threading
import weakref
from collections.abc import Mapping
from pathlib import Path
from typing import Any, BinaryIO

from cluster_tune.errors import InputError, SetupError

_BRIDGE = Path(__file__).with_name("bridge.R")
_LARGEST_INTEGER = 2**31 - 1


class RError(InputError):
    """R code stopped with an error."""


class Session:
    """R, with a scenario loaded. The process starts at the first call, and again if it has died.

    What the user's code prints goes to standard error.
    """

    def __init__(self, script: str | None, own_group: bool = True) -> None:
        """With `own_group`, Ctrl-C reaches this process and not R, so that a tuning can pause."""
        self.script, self._own_group = script, own_group
        self._lock = threading.Lock()
        self._stop: weakref.finalize[..., Session] | None = None
        self._parameters: object = None

    def describe(self, parameters: object) -> None:
        """Set the parameters that the user's functions are told of."""
        before, self._parameters = self._parameters, parameters
        if self._stop and self._stop.alive and parameters != before:
            self.call("set_parameters", parameters)

    def call(self, function: str, *arguments: object) -> Any:
        """Call a function of `bridge.R`. Vectors come back as lists."""
        with self._lock:
            if not (self._stop and self._stop.alive):
                self._start()
            return self._exchange(function, *arguments)

    def _start(self) -> None:
        (theirs_in, ours_out), (ours_in, theirs_out) = os.pipe(), os.pipe()
        self._requests, self._answers = os.fdopen(ours_out, "wb", 0), os.fdopen(ours_in, "rb")
        try:
            process = subprocess.Popen(
                ["Rscript", _BRIDGE, f"/dev/fd/{theirs_in}", f"/dev/fd/{theirs_out}"],
                stdin=subprocess.DEVNULL,
                stdout=2,
                pass_fds=(theirs_in, theirs_out),
                start_new_session=self._own_group,
            )
        except OSError as error:
            raise SetupError(f"Rscript cannot be started: {error.strerror}") from None
        finally:
            os.close(theirs_in)
            os.close(theirs_out)
        self._stop = weakref.finalize(self, _end, process, self._requests, self._answers)
        try:
            self._exchange("load_scenario", self.script)
            self._exchange("set_parameters", self._parameters)
        except RError:
            self._stop()
            raise

    def _exchange(self, function: str, *arguments: object) -> Any:
        line = b""
        try:
            self._requests.write(f"{function}({', '.join(map(literal, arguments))})\n".encode())
            line = self._answers.readline()
        except BrokenPipeError:
            pass
        finally:
            if not line and self._stop:  # also after an interruption, when an answer is still due
                self._stop()
        if not line:
            raise RError("R ended without an answer")
        answer = json.loads(line.decode(errors="replace"), strict=False)
        if "error" in answer:
            raise RError(f"R says: {answer['error'][0].strip()}")
        return answer["value"]


def require_r(subject: str) -> None:
    if not shutil.which("Rscript"):
        raise RError(
            f"{subject} needs R, and there is no Rscript on the PATH; install R, or load its module"
        )


def _end(process: "subprocess.Popen[bytes]", *pipes: BinaryIO) -> None:
    for pipe in pipes:
        pipe.close()
    try:
        process.wait(1)  # it removes its temporary folder
    except subprocess.TimeoutExpired:
        process.kill()
        process.wait()


def literal(value: object) -> str:
    """Data in R's notation. Texts are escaped byte by byte, so that none can become code."""
    if value is None:
        return "NULL"
    if isinstance(value, bool):
        return str(value).upper()
    if isinstance(value, int):
        return f"{value}L" if abs(value) <= _LARGEST_INTEGER else str(value)
    if isinstance(value, float):
        return repr(value) if math.isfinite(value) else "-" * (value < 0) + "Inf"
    if isinstance(value, str):
        escaped = re.sub(rb"[^\w .,/=-]", lambda byte: b"\\x%02x" % byte[0][0], os.fsencode(value))
        return f'"{escaped.decode()}"'
    if isinstance(value, Mapping):
        return f"list({', '.join(f'{literal(k)} = {literal(v)}' for k, v in value.items())})"
    if isinstance(value, list | tuple):
        return f"list({', '.join(map(literal, value))})"
    raise TypeError(f"{value!r} is not plain data")

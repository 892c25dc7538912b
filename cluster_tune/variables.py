"""`$NAME` and `${NAME}` in a job's texts; `$$` is a dollar sign."""

import os
import re
import shlex

from cluster_tune.errors import InputError

_VARIABLE = re.compile(r"\$(?:\$|([A-Za-z_]\w*)|\{([A-Za-z_]\w*)\})")


def expand_variables(text: str) -> str:
    def value(match: re.Match[str]) -> str:
        name = match[1] or match[2]
        if name and not os.environ.get(name):
            raise InputError(f"the environment variable {name} is not set")
        return os.environ[name] if name else "$"

    return _VARIABLE.sub(value, text)


def for_shell(text: str) -> str:
    """One word, in which a shell expands the same variables and nothing else."""
    word, position = "", 0
    for match in _VARIABLE.finditer(text):
        name, before = match[1] or match[2], text[position : match.start()]
        word += (before and shlex.quote(before)) + (f'"${name}"' if name else r"\$")
        position = match.end()
    return word + (text[position:] and shlex.quote(text[position:]))

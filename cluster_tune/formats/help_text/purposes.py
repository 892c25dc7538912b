"""What an option is for, as far as its name and description tell."""

import re

from cluster_tune.formats.help_text.options import Option

_OFF = 2**31 - 1  # a limit from which on it is off
_SEED = re.compile(r"seed$|^random[-_]state$", re.I)
# Each reason not to tune an option, with a pattern for a word of its name, and one for its text.
_REASONS = {
    "it may change or remove files": (
        r"rm|delete|overwrite|clobber|in[-_]?place|^(force|keep)$",
        r"\b(remove|delete|overwrite)s? (\w+ ){0,2}(input|source|original|file)",
    ),
    "it does not steer the search": (
        r"\w*help|version|licen[cs]e|copyright|quiet|silent|verb\w*|debug\w*|s?log(level)?|trace"
        r"|report\w*|profile|stat(istic)?s|print\w*|out(put)?\w*|check\w*|proof\w*|[dfl]rat|witness"
        r"|colou?rs?|progress|warn\w*|mess(ages)?|dry|show|plot|save|dump\w*|produce|interactive",
        r"^(only |don't |do not )?(print|show|display|read|write|dump|log|hide|save|output)s?\b"
        r"|\bverbos|\bquiet|\bwarnings?\b",
    ),
    "it is a limit or a resource": (
        r"[tr]?(cpu|mem|time|memory|wall)[-_]?(lim|limit|out)\w*|[tr]limit|tmlim|timer?|seconds"
        r"|cutoff|memory|threads?|jobs|workers|cores|parallel|frames|max(nodes|solutions)"
        r"|^(max|n|num)?[-_]?(iter(ation)?s?|eval(uation)?s|generations|epochs)$",
        r"^.{0,60}\b((time|memory( usage)?) limit|timeout|threads)|^(limit|stop|exit|terminate)\b",
    ),
    "it changes what is solved": (
        r"\w*gap|\w*tolerance|direction|^(max|min)(imi[sz]e)?$",
        r"^(maximi|minimi)[sz]",
    ),
    "it is not meant for ordinary use": ("experimental", r"experts? only|deprecated|experimental"),
}


def sets_seed(option: Option) -> bool:
    said = re.search(r"\brandom (number generator('s)? )?seed\b", option.description, re.I)
    return bool(option.metavar and not option.values and (_SEED.search(option.name) or said))


def gives_more_help(option: Option) -> bool:
    lists = re.match(r"(?i)(display|list|print|show).* (options|parameters?)\b", option.description)
    return not option.metavar and bool("help" in option.name or lists)


def reason_to_leave(option: Option) -> str:
    """Why the option is not for tuning, or "" if it may be."""
    if sets_seed(option) or _SEED.search(option.name):
        return "a seed is not for tuning"
    for reason, (names, texts) in _REASONS.items():
        named = re.search(rf"(?<![^-_.])({names})(?![^-_.])", option.name, re.I)
        if named or re.search(texts, " ".join(option.description.split()), re.I):
            return reason
    if re.search(r"file|path|\bdir\b", option.metavar, re.I):
        return "it names a file"
    if option.switch.endswith("|") and re.search(r"(?i)[(\[] ?default[^:=]", option.description):
        return "it is on already"
    return "it is a limit that is off" if _size(option) >= _OFF else ""


def _size(option: Option) -> float:
    return 0 if isinstance(option.default, str | None) else abs(option.default)

"""The settings of ParamILS, SMAC 1, SMAC 2 and SMAC3 1.x, from a scenario and the command line."""

import re
from collections.abc import Iterator, Mapping
from pathlib import Path

from cluster_tune.errors import InputError, shown, suggestion
from cluster_tune.formats.settings import Settings, folded
from cluster_tune.formats.source import lines, spelled_number

# Each setting's spellings, folded.
_SPELLINGS = {
    "algo": "algo algoexec ta executable",
    "execdir": "execdir algoexecdir execpath",
    "experiment_dir": "experimentdir",
    "deterministic": "deterministic algodeterministic",
    "run_obj": "runobj runobjective singlerunobj",
    "overall_obj": "overallobj overallobjective intraobj intrainstanceobj",
    "inter_obj": "interobj interinstanceobj",
    "par_factor": "parfactor",
    "cutoff_time": "cutofftime cutoff algocutofftime targetruncputimelimit",
    "cutoff_length": "cutofflength algocutofflength",
    "tunerTimeout": "tunertimeout tunertimelimit cputimelimit algorunstimelimit",
    "wallclock_limit": "wallclocklimit runtimelimit maxwalltime",
    "runcount_limit": "runcountlimit totalnumrunslimit numrunslimit numberofrunslimit maxevals "
    "tarunlimit",
    "paramfile": "paramfile pcsfile pcsfn pcs p paramsfilename",
    "instance_file": "instancefile instances instancedir traininstfn i",
    "instance_seed_file": "instanceseedfile",
    "test_instance_file": "testinstancefile testinstances testinstancedir testinstfn",
    "test_instance_seed_file": "testinstanceseedfile",
    "instance_suffix": "instancesuffix instanceregex",
    "test_instance_suffix": "testinstancesuffix testinstanceregex",
    "use_instances": "useinstances",
    "feature_file": "featurefile instancefeaturefile featurefn traininstancefilewithfeatures",
    "cost_for_crash": "costforcrash transformcrashedqualityvalue",
    "transform_crashed": "transformcrashedquality",
    "retries": "retrycrashedcount retrycrashedruncount retrytargetalgorithmruncount",
    "memory_limit": "memorylimit",
    "capping": "adaptivecapping ac pruning",
    "agree": "agree checksatconsistency verifysat",
    "seed": "seed numrun",
    "initial_incumbent": "initialincumbent",
    "initial_challengers": "initialchallengers",
    "init": "init",
    "tae": "tae targetalgorithmevaluator",
    "multi_objectives": "multiobjectives",
    "subspace": "searchsubspace searchsubspacefile fix",
    "option_file": "optionfile optionfile2 secondaryoptionsfile",
    "tae_transform": "taetransform",
    "quotes": "clicallparamswithquotes",
    "seed_prefix": "instanceseedfileprefix",
    "matlab": "matlabfun",
}
KEYS = {spelling: key for key, spellings in _SPELLINGS.items() for spelling in spellings.split()}
PATHS = ["execdir", "experiment_dir", "paramfile", "feature_file"]
PATHS += [f"{use}instance_{kind}" for use in ("", "test_") for kind in ("file", "seed_file")]
REFUSED = {
    "subspace": "give those parameters one value in the parameter file",
    "option_file": "copy that file's settings into the scenario",
    "tae_transform": "the wrapper must print the values that count",
    "quotes": "the wrapper gets its values without quotes around them",
    "seed_prefix": "name the list as 'instance_seed_file'",
    "matlab": "the target must be a command, given as 'algo'",
}
# Options that only steer those tools' own search or output. A scenario may hold any others.
_STEERING = """approach validn userunlog outdir outputdir outputdirectory temporaryoutputdir n
    maxits mintime bm ps r rwprob outputlevel rungroup validation dovalidation numvalidationruns
    cores clicores consoleloglevel loglevel verbose mode execmode abortonfirstruncrash abortoncrash
    maxincumbentruns intensificationpercentage numberofiterations iterationlimit numiterations
    sharedmodelmode checksatconsistencyexception checkinstancesexist
    validationseed seedoffset skipfeatures ignorefeatures"""
OPTIONS = KEYS | {spelling: spelling for spelling in _STEERING.split()}
# The only lines that ParamILS reads. A file with any other was written for SMAC.
_PARAMILS_LINE = re.compile(
    r"algo|execdir|deterministic|run_obj|overall_obj|cutoff_time|cutoff_length|tunerTimeout"
    r"|paramfile|outdir|(test_)?instance(_seed)?_file|wallclock-limit|feature_file|pruning"
)
_UNLIMITED = 2**31 - 1  # how SMAC writes a limit that is off


class ParamIlsSettings(Settings):
    """`name = value` lines. `only_paramils` says whether ParamILS itself would accept them."""

    def __init__(self, text: str, file: Path, options: Mapping[str, str]) -> None:
        super().__init__(file)
        self.only_paramils = not any(o.startswith("--") and o != "--agree" for o in options)
        for line, content in _joined_lines(text):
            match = re.fullmatch(r"([\w.-]++)(?:\s*+[=:]|\s)(.*)", content)
            if match is None:
                raise InputError(f"expected 'name = value', not {shown(content)}", file, line)
            name, value = match[1], re.split(r"\s#", match[2])[0].strip()
            key = KEYS.get(folded(name), name)
            self.add(key, name, _typed(key, value), line)
            self.only_paramils &= name == "agree" or bool(_PARAMILS_LINE.fullmatch(name))
            if folded(name) not in OPTIONS and suggestion(folded(name), KEYS, cutoff=0.9):
                usual = (key if folded(key) == word else word for word, key in KEYS.items())
                raise InputError(f"unknown setting '{name}'{suggestion(name, usual)}", file, line)
        for option, value in options.items():
            key = OPTIONS[folded(option)]
            self.add_option(key, option, _typed(key, value))

    def flag(self, key: str, default: bool = False) -> bool:
        node = self[key]
        if node.value in (0, 1):
            return bool(node.value)
        choices = ("true", "yes", "on", "false", "no", "off")
        return node.choice(*choices) in choices[:3] if node else default

    def limit(self, key: str) -> float | None:
        """None where there is no limit."""
        return None if self.number(key) in (None, -1) else self[key].positive()

    def number(self, key: str) -> float | None:
        """None where it is missing, or only stands for more than any other."""
        node = self[key]
        endless = not node or str(node.value).lower() in ("max", "inf", "infinity")
        return None if endless or node.number() >= _UNLIMITED else float(node.number())


def _joined_lines(text: str) -> Iterator[tuple[int, str]]:
    """SMAC 2's files are Java's: `!` also starts a comment, and a last `\\` joins two lines."""
    start, begun = 0, ""
    for line, content in lines(text):
        if content.endswith("\\"):
            start, begun = start or line, begun + content[:-1]
        elif begun or not content.startswith("!"):
            yield start or line, begun + content
            start, begun = 0, ""
    if begun:
        yield start, begun


def _typed(key: str, value: str) -> object:
    if value in ("", "None"):
        return None
    number = None if key in PATHS else spelled_number(value)
    return value if number is None else number

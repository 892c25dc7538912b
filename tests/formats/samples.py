"""Small set-ups of every format, each with a space or an accent in a path."""

from pathlib import Path

import pytest

from cluster_tune.errors import InputError
from cluster_tune.tuning.trial import try_run

CORPUS = Path(__file__).parents[3] / "shared" / "corpus"
needs_corpus = pytest.mark.skipif(not CORPUS.is_dir(), reason="../shared/corpus is absent")

JOB = """\
budget = 100
forbidden = ["alpha == 0 & ants > 50"]
start = [{ ants = 7 }]

[target]
command = "solver {params} --seed {seed} {instance}"
cost = 'cost: (\\S+)'
cutoff = 10

[instances]
train = "données/*.tsp"
test = { list = "test list.txt" }
references = "optima.csv"

[parameters]
alpha = { range = [0.0, 5.0], default = 1 }
ants = { range = [5, 100], log = true }
algorithm = { values = ["as", "acs"], default = "acs" }
q0 = { range = [0.0, 1.0], step = 0.1, when = 'algorithm == "acs"' }

[[tuners]]
name = "clois"
tabu_size = 0
"""
IRACE_PARAMETERS = """\
# name switch type values
algorithm "--" c (as, acs) # métaheuristique
alpha "--alpha " r (0.00, 5.00)
ants "--ants " i,log (5, 100)
rank "--rank=" i (1, "min(ants, 10)") | algorithm %in% c("as")
[forbidden]
alpha == 0 & ants > 50
[global]
digits = 2
"""
IRACE_SCENARIO = """\
parameterFile = "parameters.txt"
trainInstancesDir <- "./données"
testInstancesFile = "test list.txt"
configurationsFile = "configurations.txt"
maxExperiments = 300
firstTest = 5 # not ours
"""
PCS = """\
algorithm {as, acs} [acs] # métaheuristique
alpha [0, 5] [1]
ants integer [5, 100] [25] log
q-0 real [0, 1] [0.5]
Conditionals:
q-0 | algorithm in {acs} && ants > 10
{algorithm=as, ants=5}
"""
SMAC_SCENARIO = """\
algo = python wrapper.py --quiet
paramfile = space.pcs
run_obj = runtime
cutoff_time = 5
runcount-limit = 200
instance_file = test list.txt
"""
CONFIGSPACE = """\
{"hyperparameters": [
  {"name": "solver", "type": "categorical", "choices": ["sgd", "adam"], "default": "sgd"},
  {"name": "rate", "type": "uniform_float", "lower": 1e-06, "upper": 0.01, "log": true},
  {"name": "layers", "type": "uniform_int", "lower": 1, "upper": 4, "default_value": 2}],
 "conditions": [{"child": "rate", "parent": "solver", "type": "EQ", "value": "adam"}],
 "forbiddens": [{"type": "AND", "clauses": [
  {"name": "solver", "type": "EQUALS", "value": "adam"},
  {"name": "layers", "type": "IN", "values": [3, 4]}]}]}
"""
FILES = {
    "job.toml": JOB,
    "scenario.txt": IRACE_SCENARIO,
    "smac.txt": SMAC_SCENARIO,
    "parameters.txt": IRACE_PARAMETERS,
    "space.pcs": PCS,
    "space.json": CONFIGSPACE,
    "space.config": "2\nalpha 1 100 10\nants 2 50 1\n100\n",
    "configurations.txt": 'algorithm alpha ants rank\n"acs" 1 25 NA\n',
    "test list.txt": "# unseen\nother/c d.tsp\nother/e.tsp --size 3\n",
    "optima.csv": "instance,value,source\na,10,x\nb,20.5,x\nc d,30,x\ne,40,x\n",
    "target-runner": "#!/bin/sh\n",
    **dict.fromkeys(("données/b.tsp", "données/a.tsp", "other/c d.tsp", "other/e.tsp"), ""),
}


def write(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(text.encode())
    return folder


def refusal(read, path):
    """The name of the file at fault, the line and the message."""
    with pytest.raises(InputError) as caught:
        read(path)
    return Path(caught.value.file).name, caught.value.line, caught.value.message


# Complete set-ups. Their programs note their arguments in the file `seen`.
IRACE_SETUP = {
    "scenario.txt": 'trainInstancesFile = "train"\nmaxExperiments = 200\n',
    "parameters.txt": 'rate "--rate " r (0, 1)\n',
    "train": "one\ntwo\n",
    "target-runner": "echo 7",
}
PARAMILS_SETUP = {
    "scenario.txt": "algo = ./wrap\nrun_obj = qual\noverall_obj = mean\ntunerTimeout = 9\n"
    "paramfile = space\ninstance_file = train\n",
    "space": "depth {1, 2, 3} [2]\n",
    "train": "one\ntwo\n",
    "wrap": 'echo "Result for ParamILS: SAT, 0.1, 1, 7, $5"',
}


def setup(folder, files):
    """Write a set-up and return its scenario. A file that starts with a command is a program."""
    write(folder, files)
    for name, text in files.items():
        if text.startswith(("echo ", "cat ")):
            note = "printf '%s\\n' \"$@\" > seen\n"
            (folder / name).write_text(f"#!/bin/sh\n{note}{text}\n")
            (folder / name).chmod(0o755)
    return folder / "scenario.txt"


def received(folder):
    return (folder / "seen").read_text().splitlines()


def tried(job, **values):
    """The cost of one real run."""
    result = try_run(job, values).result
    assert result.status == "ok", result.stderr
    return result.cost

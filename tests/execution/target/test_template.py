import subprocess

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from cluster_tune.errors import InputError
from cluster_tune.execution.conventions.template import Template
from cluster_tune.execution.target import Workload, command_line
from cluster_tune.space import Expression, Parameter, Space
from tests.execution.target.jobs import command, job_of

ON = Expression("name", ("on",))
SPACE = Space(
    [
        Parameter("on", "boolean"),
        Parameter("x", "real", low=0, high=1, condition=ON),
        Parameter("mode", "categorical", values=("-fast", ""), condition=ON),
    ]
)
ACTIVE, INACTIVE = (True, 1e-5, "-fast"), (False, None, None)
FACTS = {"instance": ["my file"], "seed": ["7"], "cutoff": ["5"], "scratch": ["/s"]}


def render(line, calibration, space=SPACE):
    return "|".join(Template(command(line).words, space).render(calibration, FACTS))


@pytest.mark.parametrize(
    ("line", "active", "inactive"),
    [
        ("p --x={x} {mode}", "p|--x=0.00001|-fast", "p"),
        ("p -v --x {x} -q {mode}", "p|-v|--x|0.00001|-q|-fast", "p|-v|-q"),
        ("p -v -x{x} {mode} {instance}", "p|-v|-x0.00001|-fast|my file", "p|-v|my file"),
        ("p -n -1 {x} {mode}", "p|-n|-1|0.00001|-fast", "p|-n|-1"),
        ("p -D x={x} -D on={on} {mode}", "p|-D|x=0.00001|-D|on=true|-fast", "p|-D|on=false"),
        ("p {params}", "p|--on|true|--x|0.00001|--mode|-fast", "p|--on|false"),
        ("p {on?-a:-no-a} {on?-b} {x} {mode}", "p|-a|-b|0.00001|-fast", "p|-no-a"),
        ("p {x} {mode} {{{seed}}} ''", "p|0.00001|-fast|{7}|", "p|{7}|"),
        (
            "sh -c 'p --x {x} {mode}|q ${HOME}'",
            "sh|-c|p --x 0.00001 -fast|q ${HOME}",
            "sh|-c|p   |q ${HOME}",
        ),
    ],
)
def test_inactive_parameters_drop_out_with_their_flags(line, active, inactive):
    assert (render(line, ACTIVE), render(line, INACTIVE)) == (active, inactive)


def test_an_empty_switch_is_no_argument():
    assert render("p {x} {mode}", (True, 0.5, "")) == "p|0.5"


def test_params_follows_each_switch():
    space = Space(
        [
            Parameter("a", "boolean", switch="-a|-no-a"),
            Parameter("b", "categorical", values=("x y",), switch="--set b="),
            Parameter("c", "integer", low=1, high=9, switch="-c "),
        ]
    )
    assert render("p {params}", (False, "x y", 3), space) == "p|-no-a|--set|b=x y|-c|3"


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("p {params} {y}", "'{y}', which is not a placeholder"),
        ("p {params} {", "plain braces"),
        ("p {x}", "never passes the parameter 'mode'"),
        ("p {params} | tail", "sh -c"),
        ("p {params} >out.txt", "sh -c"),
        ("p {params} 2>&1", "sh -c"),
        ("A=1 p {params}", "env A=1"),
        ("p --all={params}", "word of its own"),
        ("p {on},{x} {mode}", "take the others with it"),
        ("p -q x={x} {mode}", "whether '-q' must drop out"),
        ("p {x?a:b} {mode}", "boolean"),
    ],
)
def test_mistakes_are_named(line, message):
    with pytest.raises(InputError, match=message):
        Template(command(line).words, SPACE)


@settings(max_examples=40, deadline=None, derandomize=True)
@given(st.lists(st.sampled_from([*"'\"`$\\;&|()<>*# \né{}", "$(echo no)", "a"])).map("".join))
def test_values_stay_data_in_a_shell_script(value):
    space = Space([Parameter("v", "categorical", values=(value,))])
    script = """printf '[%s]' {v} "a {v}" 'b {v}' "$(printf '%s.' {v})" """
    words = Template(("sh", "-c", script), space).render((value,), FACTS)
    printed = subprocess.run(words, capture_output=True, text=True, check=True).stdout
    assert printed == f"[{value}][a {value}][b {value}][{value}.]"


def test_files_in_the_jobs_folder_become_absolute(tmp_path):
    folder = tmp_path / "my {job}"
    (folder / "train").mkdir(parents=True)
    for name in ("run", "a.ini", "out.txt", "old.log"):
        (folder / name).touch()
    line = "sh run --ini=a.ini train ./train out.txt --log old.log train/{x}"
    program = command(line, cost_file="out.txt")
    arguments = Workload.of(job_of(program, folder)).caller.command.words
    inside = f"{tmp_path}/my {{{{job}}}}"
    assert arguments == (
        *("sh", f"{inside}/run", f"--ini={inside}/a.ini", "train", f"{inside}/train"),
        *("out.txt", "--log", "old.log", f"{inside}/train/{{x}}"),
    )


def test_the_command_line_can_be_pasted_anywhere(tmp_path):
    folder = tmp_path / "my job"
    folder.mkdir()
    (folder / "say.sh").write_text('echo "$1 $2 $A"')
    program = command("sh -c 'sh say.sh {x} {seed} | cat'", environment={"A": "a b"})
    line = command_line(job_of(program, folder), (5,), seed=3, reveal=True)
    assert subprocess.check_output(line, shell=True, cwd="/", text=True) == "5 3 a b\n"

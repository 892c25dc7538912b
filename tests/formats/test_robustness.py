"""Files as users save them, damaged files, and the limits."""

import random
import re

import pytest
from pydantic import TypeAdapter

from cluster_tune.errors import InputError
from cluster_tune.formats import read_job, read_space
from cluster_tune.formats.source import MAX_BYTES
from cluster_tune.space import Random
from tests.formats.samples import FILES, JOB, refusal, write

JOBS = ("job.toml", "scenario.txt", "smac.txt")
# Each file, and the one to read so that it is reached.
READ_THROUGH = {name: name for name in FILES if name in JOBS or re.match("space|param", name)}
READ_THROUGH |= {"configurations.txt": "scenario.txt", "optima.csv": "job.toml"}
READ_THROUGH |= {"test list.txt": "smac.txt"}
FORMS = {
    "crlf": lambda text: text.replace("\n", "\r\n"),
    "bom": lambda text: "\ufeff" + text,
    "blank lines": lambda text: "\n" + text.replace("\n", "\n \n"),
    "tabs": lambda text: re.sub(r"(?<=[=|}\]]) (?=[^\"']*$)| (?==)|^|$", "\t", text, flags=re.M),
    "no last newline": str.rstrip,
}
PIECES = [
    *"\"'\\()[]{}|&,=#$*\n\t -.0é",
    "1e999",
    "-1",
    "9" * 30,
    "nan",
    "true",
    "NA",
    "[]",
    '""',
    "{}",
]


def read(path):
    return (read_job if path.name in JOBS else read_space)(path)


@pytest.mark.parametrize("form", FORMS)
def test_the_form_of_a_file_changes_nothing(folder, form):
    def everything():
        found = [read(folder / name) for name in READ_THROUGH.values()]
        return [TypeAdapter(type(each)).dump_python(each) for each in found]

    clean = everything()
    write(folder, {name: FORMS[form](FILES[name]) for name in READ_THROUGH})
    assert everything() == clean


def damaged(text, rng):
    tokens = re.findall(r'"[^"\n]*"|[\w.]+|.|\n' if rng.random() < 0.5 else r"\w+|.|\n", text)
    for _ in range(rng.choice((1, 1, 2, 4))):
        i = rng.randrange(len(tokens))
        tokens[i] = rng.choice(
            ["", rng.choice(PIECES), rng.choice(tokens), tokens[i] + rng.choice(PIECES)]
        )
    return "".join(tokens)


@pytest.mark.parametrize("name", READ_THROUGH)
def test_damage_gives_only_clean_errors(folder, name, monkeypatch):
    monkeypatch.setenv("PATH", "")  # R would be started for most of the scenarios
    rng, refused = random.Random(name), 0
    for _ in range(150):
        write(folder, {name: damaged(FILES[name], rng)})
        try:
            found = read(folder / READ_THROUGH[name])
        except InputError as error:
            assert error.file is not None, error
            refused += 1
        else:
            getattr(found, "space", found).sample(Random(1))
    assert 0 < refused < 150


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("job.toml", lambda: "a = " + "[" * 100_000),
        ("job.toml", lambda: "a." * 100_000 + "a = 1"),
        ("job.toml", lambda: "#" * (MAX_BYTES + 1)),
        ("job.toml", lambda: JOB.replace("*.tsp", "{1..999999999}")),
        ("space.json", lambda: '{"a":' * 100_000),
        ("space.pcs", lambda: "".join(f"p{i} {{a}} [a]\n" for i in range(10_001))),
        ("parameters.txt", lambda: 'a "" c (x) | ' + "(" * 100_000),
        ("test list.txt", lambda: "'a' " * 100_000),
    ],
)
def test_limits(folder, name, text):
    write(folder, {name: text()})
    assert re.search("limit|1 to 200,000", refusal(read, folder / READ_THROUGH[name])[2])


def test_other_encodings_and_missing_files_are_named(folder):
    (folder / "job.toml").write_text(JOB, encoding="utf-16")
    assert "UTF-8" in refusal(read, folder / "job.toml")[2]
    assert "No such file" in refusal(read, folder / "absent")[2]

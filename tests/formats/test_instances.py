import os

import pytest

from cluster_tune.errors import InputError
from cluster_tune.formats import job_from_dict, read_job
from tests.formats.samples import IRACE_SETUP, PARAMILS_SETUP, setup, write

FILES = dict.fromkeys(["in/1.cnf", "in/2.cnf", "in/deep/3.cnf"], "")


def names(folder, train):
    keys = {"budget": 9, "target": {"function": "m:f"}, "parameters": {"x": 1}}
    job = job_from_dict(keys | {"instances": {"train": train}}, write(folder, FILES), "job")
    return list(job.instances), job.notices


def listed(folder, text):
    return names(write(folder, {"list": text}), {"list": "list"})


@pytest.mark.parametrize(
    "text", ["in/1.cnf\nin/22.cnf", "in/1.cnf\nim/2.cnf -n 3", "in/1.cnf\n2.cnf", "#\nin/9.cnf"]
)
def test_a_mistyped_path_is_named_with_its_line(tmp_path, text):
    with pytest.raises(InputError, match=r"list:2: there is no instance '\S*(2|9)\.cnf'"):
        listed(tmp_path, text)


@pytest.mark.parametrize("files", [IRACE_SETUP, PARAMILS_SETUP])
def test_and_in_a_scenarios_list(tmp_path, files):
    with pytest.raises(InputError, match="train:2: there is no instance 'in/22"):
        read_job(setup(tmp_path, files | FILES | {"train": "in/1.cnf\nin/22.cnf"}))


@pytest.mark.parametrize("text", ["in\\1.cnf", "in\\1.cnf -n 3"])
def test_a_path_as_windows_writes_it_is_refused_with_the_cause(tmp_path, text):
    with pytest.raises(InputError, match=r"list:1: .*forward slashes here: write in/1\.cnf$"):
        listed(tmp_path, text)


def test_a_mistyped_path_from_python(tmp_path):
    for train in (["in/1.cnf", "in/22.cnf"], [tmp_path / "in/22.cnf"]):
        with pytest.raises(InputError, match=r"there is no instance .*22\.cnf"):
            names(tmp_path, train)


@pytest.mark.parametrize("text", ["in/1.cnf\nrandom:50", "bbob/f1\nbbob/f2", "in/1\nin/2"])
def test_names_are_left_to_the_target(tmp_path, text):
    assert listed(tmp_path, text) == (text.split(), ())


def test_a_list_of_paths_that_are_all_elsewhere_gets_a_notice(tmp_path):
    assert "lists paths that do not exist" in listed(tmp_path, "far/1.cnf\nfar/2.cnf")[1][0]


@pytest.mark.parametrize("pattern", ["in", "in/**/*.cnf", "in/*/3.cnf"])
def test_an_unreadable_folder_is_named(tmp_path, monkeypatch, pattern):
    access = os.access  # root may read anything, so the mode of the folder would not do
    monkeypatch.setattr(os, "access", lambda p, mode: "deep" not in str(p) and access(p, mode))
    with pytest.raises(InputError, match=r"the folder .*in/deep cannot be read"):
        names(tmp_path, pattern)


def test_a_broken_link_is_named(tmp_path):
    (write(tmp_path, FILES) / "in/4.cnf").symlink_to("gone")
    with pytest.raises(InputError, match=r"4\.cnf is a link to nothing"):
        names(tmp_path, "in")

from itertools import islice

import pytest

from cluster_tune.execution.dask.hardware import Offer, devices
from cluster_tune.job import Function, Target

GPUS = [(("CUDA_VISIBLE_DEVICES", str(number)),) for number in range(4)]


@pytest.mark.parametrize(
    ("cost", "needs", "slots", "words"),
    [
        ("returned", {}, 14, ""),
        ("returned", {"cpus": 4}, 3, "4 of its 14 CPUs"),
        ("returned", {"cpus": 20}, 1, "20 of its 14 CPUs"),
        ("returned", {"gpus": 3}, 1, "3 of its 4 GPUs"),
        ("cpu-time", {}, 7, "physical cores"),
    ],
)
def test_what_a_node_leaves_idle_is_said(cost, needs, slots, words):
    target = Target(Function("a:b", cost=cost), ".", **needs)
    fits, note = Offer("n1", None, 14, 7, GPUS).capacity(target, whole_cores=True)
    assert (fits, words in note, bool(note)) == (slots, True, bool(words))


def test_workers_on_one_machine_share_no_slot_number_and_no_gpu():
    first = Offer("n1", "job 1", 3, 3, GPUS)
    given = [(first, berth) for berth in islice(first.berths(1, []), 3)]

    def offered(offer):
        return [(b.number, *b.environment.values()) for b in islice(offer.berths(1, given), 2)]

    assert offered(first) == [(3, "3")]
    assert offered(first._replace(job="job 2")) == [(3, "0"), (4, "1")]  # SLURM numbers them anew
    assert offered(first._replace(host="n2")) == [(0, "0"), (1, "1")]


def test_a_list_that_counts_within_amds_own_is_the_only_one_divided(monkeypatch):
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    monkeypatch.setenv("ROCR_VISIBLE_DEVICES", "4,5")
    assert devices("") == [(("ROCR_VISIBLE_DEVICES", number),) for number in "45"]
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "0,1")
    assert devices("") == GPUS[:2]


def test_unnamed_gpus_are_found_but_never_taken_from_slurm(tmp_path, monkeypatch):
    lister = tmp_path / "nvidia-smi"
    lister.write_text("#!/bin/sh\necho 'GPU 0: A (UUID: GPU-a)'; echo 'GPU 1: B (UUID: GPU-b)'\n")
    lister.chmod(0o755)
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    monkeypatch.setenv("PATH", str(tmp_path))
    assert Offer.here(1, search=True).devices == GPUS[:2]
    monkeypatch.setenv("SLURM_JOB_ID", "1")
    assert Offer.here(1, search=True).devices == []


@pytest.mark.parametrize(
    ("variables", "own"),
    [
        ({"SLURM_PROCID": "{}"}, False),  # both tasks see the step's one GPU
        ({"SLURM_PROCID": "{}", "SLURM_GPUS_PER_TASK": "1"}, True),
        ({"SLURM_STEP_GPUS": "{}"}, True),
        ({"SEEN": "{}"}, True),  # as in two containers
    ],
)
def test_two_workers_that_each_call_their_gpu_0(tmp_path, monkeypatch, variables, own):
    lister = tmp_path / "nvidia-smi"
    lister.write_text('#!/bin/sh\necho "GPU 0: A (UUID: GPU-$SEEN)"\n')
    lister.chmod(0o755)
    offers = []
    for worker in range(2):
        for name, text in (
            variables | {"PATH": str(tmp_path), "CUDA_VISIBLE_DEVICES": "0"}
        ).items():
            monkeypatch.setenv(name, text.format(worker))
        offers.append(Offer.here(1, search=True))
    given = [(offers[0], berth) for berth in offers[0].berths(1, [])]
    assert (len(given), len(list(offers[1].berths(1, given)))) == (1, own)

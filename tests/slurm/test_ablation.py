import json

import pytest

pytestmark = pytest.mark.xdist_group("slurm")


def test_an_ablation_requeues_itself_and_carries_on(tuning):
    tuning.on_one_local_worker()
    (tuning.folder / "hook.sh").write_text(  # its twentieth run warns of the time limit
        'echo >> ablated; [ "$(wc -l < ablated)" -ge 20 ] && mkdir warned 2>/dev/null &&\n'
        '    { scancel --batch --signal=USR1 "$(cat job-id)"; sleep 2; }\n'
    )
    tuning.submit("--nodelist=n2", "--hold", arguments=("ablate", "results/job", "--budget=120"))
    (tuning.folder / "job-id").write_text(tuning.job)
    tuning.slurm("scontrol", "release", tuning.job)
    assert tuning.ended() == "0:0", tuning.log
    assert tuning.slurm.field(tuning.job, "Restarts") == "1", tuning.log
    assert "The ablation is paused" in tuning.log
    assert "x" in json.loads((tuning.out / "ablation.json").read_text())["minimal"]

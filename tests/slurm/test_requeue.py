import pytest

pytestmark = pytest.mark.xdist_group("slurm")

COMMAND = "To carry on: cluster-tune run job.toml"


def warn(tuning):
    """The signal that SLURM sends near the time limit, without waiting for its 30 s tick."""
    tuning.slurm("scancel", "--batch", "--signal=USR1", tuning.job)


def preempt(tuning):
    tuning.slurm("sbatch", "--partition=urgent", "-w", "n3", "--output=/dev/null", "--wrap=true")


def test_near_the_time_limit_the_job_requeues_itself_and_carries_on(tuning, expected):
    tuning.submit("--nodelist=n2,n3", "--time=10")
    tuning.let_pass()
    tuning.slurm("scontrol", "update", f"JobId={tuning.job}", "TimeLimit=1")
    tuning.says(f"Job {tuning.job} is requeued")
    tuning.slurm("scontrol", "update", f"JobId={tuning.job}", "TimeLimit=10")
    before = tuning.logged()
    assert tuning.finish() == expected
    assert before.items() <= tuning.logged().items()
    assert tuning.slurm.field(tuning.job, "Restarts") == "1"
    assert "the SLURM time limit is near" in tuning.log


def test_a_preempted_job_requeues_itself(tuning):
    tuning.submit("--nodelist=n3")
    tuning.let_pass(1)
    preempt(tuning)
    tuning.says(f"Job {tuning.job} is requeued")
    tuning.says("Carrying on")
    tuning.slurm("scancel", tuning.job)  # and this is not taken for another pre-emption
    tuning.ended()
    assert tuning.slurm.field(tuning.job, "Restarts") == "1"


def test_scancel_stops_cleanly_and_never_requeues(tuning):
    tuning.submit("--nodelist=n2,n3")
    tuning.says("n3 joined")
    tuning.let_pass()
    tuning.slurm("scancel", tuning.job)
    tuning.ended()
    assert tuning.slurm.field(tuning.job, "JobState") == "CANCELLED"
    assert tuning.slurm.field(tuning.job, "Restarts") == "0"
    assert COMMAND in tuning.log
    assert {row["status"] for row in tuning.evaluations()} == {"ok"}


def test_scancel_in_a_preemptions_grace_time_does_not_requeue(tuning):
    tuning.submit("--nodelist=n3", "--partition=gentle")
    tuning.let_pass(1)
    preempt(tuning)
    tuning.wait(lambda: tuning.slurm.field(tuning.job, "PreemptTime") != "None")
    tuning.slurm("scancel", tuning.job)
    tuning.says(COMMAND)
    assert "requeued" not in tuning.log


def test_a_job_without_progress_is_not_requeued(tuning):
    tuning.submit()
    tuning.wait(tuning.started_on)
    warn(tuning)
    assert tuning.ended() == "138:0"
    assert "No run finished" in tuning.log
    assert COMMAND in tuning.log


def test_where_requeueing_is_forbidden_the_command_is_printed(tuning):
    tuning.submit("--no-requeue")
    tuning.let_pass(1)
    warn(tuning)
    assert tuning.ended() == "138:0"
    assert f"does not allow job {tuning.job} to be requeued. {COMMAND}" in tuning.log

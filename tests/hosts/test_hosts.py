"""Whole tunings across separate hosts, whose network fails."""

import os
import shutil
import subprocess
import sys
from contextlib import ExitStack

import pytest

from tests.execution.cluster.support import assert_no_process_is_left
from tests.slurm.tuning import Tuning, kill


def alone(tuning):
    """The table that one worker gives."""
    (folder := tuning.folder / "alone").mkdir()
    return Tuning(tuning.slurm, folder).on_one_local_worker()


@pytest.mark.timeout(400)
def test_a_partition_a_lost_node_and_a_requeue_leave_the_table_of_one_worker(tuning, network):
    def works(node):
        """Until a run that begins on the node from now on has been let through."""
        before = tuning.started_on()[node]
        tuning.wait(lambda: tuning.started_on()[node] > before + 1 or tuning.let_pass(1))

    tuning.submit("--nodes=2-3", "--exclusive")
    tuning.says("joined with", 3)
    tuning.let_pass()

    network.cut_off("n2")
    tuning.says("The worker on n2 was lost")
    tuning.let_pass()
    tuning.says("It will be tried again")
    network.rejoin("n2")
    tuning.says("n2 joined with", 2)
    works("n2")

    kill([tuning.slurm.daemons["n3"], *tuning.processes(SLURMD_NODENAME="n3")])
    tuning.slurm("scontrol", "update", "NodeName=n3", "State=DOWN", "Reason=broken")
    tuning.says("The worker on n3 was lost")
    tuning.kill_worker("n2")  # steps can still be started in what is left of the job
    tuning.says("n2 joined with", 3)
    tuning.let_pass()
    assert tuning.slurm.field(tuning.job, "Restarts") == "0"

    before = tuning.logged()
    tuning.slurm("scancel", "--batch", "--signal=USR1", tuning.job)
    tuning.says(f"Job {tuning.job} is requeued")
    assert tuning.finish() == alone(tuning)
    assert before.items() <= tuning.logged().items()
    assert tuning.slurm.field(tuning.job, "Restarts") == "1"


def test_a_client_that_is_cut_off_reconnects_and_ends_with_the_same_table(network, tmp_path):
    def no_slurm(*words, **options):
        subprocess.run(words, check=True, **options)

    no_slurm.environment = dict(os.environ)
    address = f"tcp://{network.addresses['n1']}:8786"
    tuning = Tuning(no_slurm, tmp_path, more=f'[cluster]\nscheduler = "{address}"')
    private = ("--no-dashboard", "--dashboard-address=127.0.0.1:0")
    with ExitStack() as stack:
        for host, *words in [("n1", "scheduler"), ("n2", "worker", address, "--no-nanny")]:
            words += [f"--host={network.addresses[host]}", *private]
            command = [*network.on(host), sys.executable, "-m", "dask", *words]
            server = stack.enter_context(subprocess.Popen(command, env=tuning.environment))
            stack.callback(server.kill)
        client = stack.enter_context(tuning.on_the_login_node(*network.on("head")))
        tuning.let_pass()
        network.cut_off("head")
        tuning.says("Trying to reconnect")
        network.rejoin("head")
        tuning.hurry()
        assert client.wait() == 0, tuning.log
    assert tuning.evaluations() == alone(tuning)
    assert_no_process_is_left(tmp_path)


MPI_SOLVER = """\
#include <mpi.h>
#include <stdio.h>
int main(int count, char **words) {
    int rank, size;
    MPI_Init(&count, &words);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    if (rank == 0) printf("%d\\n", size);
    return MPI_Finalize();
}
"""
MPI_STARTS = """\
echo $(./solver) $(mpirun -np 2 ./solver) $(srun --mpi=pmix -N1 -n2 ./solver) >> $ranks
"""


def test_an_mpi_solver_works_as_it_does_in_the_batch_script(tuning):
    if not shutil.which("mpicc"):
        pytest.skip("mpicc not found: install Debian's openmpi-bin and libopenmpi-dev")
    (tuning.folder / "solver.c").write_text(MPI_SOLVER)
    tuning.environment |= dict.fromkeys(
        ("OMPI_ALLOW_RUN_AS_ROOT", "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM"), "1"
    )
    tuning.environment |= {"OMPI_CC": "cc", "OMPI_MCA_hwloc_base_binding_policy": "none"}
    tuning.slurm("mpicc", "solver.c", "-o", "solver", cwd=tuning.folder, env=tuning.environment)
    (tuning.folder / "hook.sh").write_text(f"ranks=$SLURMD_NODENAME.ranks\n{MPI_STARTS}")
    tuning.edit("[target]", "[target]\ncpus = 3")
    script = tuning.folder / "own.sh"
    script.write_text(
        f"#!/bin/sh\nranks=script.ranks\n{MPI_STARTS}exec cluster-tune run job.toml\n"
    )
    tuning.submit("--nodelist=n1,n2", "--ntasks-per-node=2", script=script, arguments=())
    for name in ("script", "n1", "n2"):
        file = tuning.folder / f"{name}.ranks"
        tuning.wait(lambda file=file: file.exists() and file.read_text())
        assert file.read_text() == "1 2 2\n", tuning.log

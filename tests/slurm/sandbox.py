"""A real SLURM of our own, on loopback or on a private network, with its state in one folder."""

import getpass
import os
import shutil
import socket
import subprocess
import tempfile
from contextlib import ExitStack, contextmanager
from pathlib import Path

import psutil

from tests.execution.cluster.support import wait_until

PATH = f"{os.environ['PATH']}:/usr/sbin"
# A node may declare more CPUs than the machine has.
NODES = {"n1": 3, "n2": 2, "n3": 1}


def obstacle(network=None):
    """Why no private SLURM can start here, if it cannot."""
    programs = ("munged", "slurmctld", "slurmd", "sbatch", "srun")
    if missing := [name for name in programs if not shutil.which(name, path=PATH)]:
        return f"{', '.join(missing)} not found: install Debian's slurm-wlm and munge"
    if not network and not socket.gethostbyname(socket.gethostname()).startswith("127."):
        return "SLURM would listen on the host name's address, which is not loopback"
    return None


class Slurm:
    def __init__(self, folder, prefix):
        self.folder, self._prefix, self.daemons = folder, prefix, {}
        inherited = {k: v for k, v in os.environ.items() if not k.startswith(("SLURM", "SBATCH"))}
        self.environment = inherited | {"SLURM_CONF": str(folder / "slurm.conf")}

    def __call__(self, *words, check=True, **options):
        options = {"env": self.environment} | options
        done = subprocess.run(
            [*self._prefix, *map(str, words)], capture_output=True, text=True, **options
        )
        assert done.returncode == 0 or not check, done.stdout + done.stderr
        return done.stdout.strip()

    def jobs(self):
        return self("squeue", "--noheader", "--format=%i").split()

    def field(self, job, name):
        return self("scontrol", "show", "job", job).split(f" {name}=")[1].split()[0]

    def cancel_all(self):
        if jobs := self.jobs():
            self("scancel", *jobs, check=False)
            wait_until(lambda: not self.jobs())


@contextmanager
def private_slurm(network=None):
    # Not under pytest's folder, since the path of a Unix socket must be short.
    with tempfile.TemporaryDirectory(prefix="slurm-") as name, ExitStack() as stack:
        folder = Path(name)
        on = network.on if network else lambda host: []
        slurm = Slurm(folder, on("head"))

        def start(log, program, *words):
            with (folder / f"{log}.log").open("w") as output:
                daemon = subprocess.Popen(
                    [
                        *on(log if log in NODES else "head"),
                        shutil.which(program, path=PATH),
                        *words,
                    ],
                    stdin=subprocess.DEVNULL,
                    stdout=output,
                    stderr=output,
                    env=slurm.environment,
                    start_new_session=True,
                )
            slurm.daemons[log] = psutil.Process(daemon.pid)
            stack.callback(daemon.wait)
            stack.callback(daemon.kill)

        (folder / "munge.key").touch(mode=0o600)
        (folder / "munge.key").write_bytes(os.urandom(128))
        (folder / "slurm.conf").write_text(_configuration(folder, network))
        for number, device in enumerate(("/dev/null", "/dev/zero")):  # each node's two "GPUs"
            (folder / f"gpu{number}").symlink_to(device)
        (folder / "gres.conf").write_text(f"Name=gpu File={folder}/gpu[0-1]\n")
        files = {"key-file": "key", "socket": "socket", "pid-file": "pid", "seed-file": "seed"}
        options = [f"--{option}={folder}/munge.{suffix}" for option, suffix in files.items()]
        start("munged", "munged", "--foreground", "--force", *options)
        wait_until((folder / "munge.socket").exists)
        start("slurmctld", "slurmctld", "-D")
        for node in NODES:
            (folder / node).mkdir()
            start(node, "slurmd", "-D", "-N", node)
        wait_until(
            lambda: set(slurm("sinfo", "-h", "-N", "-o", "%T", check=False).split()) == {"idle"},
            explain=lambda: "".join(log.read_text() for log in folder.glob("*.log")),
        )
        stack.callback(slurm.cancel_all)
        yield slurm


def _configuration(folder, network):
    user = getpass.getuser()
    with ExitStack() as stack:
        sockets = [stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(4)]
        controller, *ports = [each.getsockname()[1] for each in sockets]
    settings = {
        "ClusterName": "tests",
        "SlurmctldHost": "localhost(127.0.0.1)",
        "SlurmctldPort": controller,
        "CommunicationParameters": "NoCtldInAddrAny,NoInAddrAny",
        "SlurmUser": user,
        "SlurmdUser": user,
        # A requeued job waits until its old credential has expired.
        "AuthInfo": f"socket={folder}/munge.socket,cred_expire=5",
        "StateSaveLocation": folder,
        "SlurmctldPidFile": folder / "slurmctld.pid",
        "SlurmdPidFile": folder / "%n.pid",
        "SlurmdSpoolDir": folder / "%n",
        "SlurmdParameters": "config_overrides",
        "ProctrackType": "proctrack/linuxproc",
        "SelectType": "select/cons_tres",
        "SelectTypeParameters": "CR_CPU_Memory",
        "DefMemPerCPU": 100,
        "GresTypes": "gpu",
        "SchedulerParameters": "batch_sched_delay=0,sched_interval=1,bf_interval=1",
        "PreemptType": "preempt/partition_prio",
        "PreemptMode": "CANCEL",
        "MailProg": shutil.which("true"),
        "ReturnToService": 2,
    }
    if network:
        settings |= {"SlurmctldHost": "head", "MessageTimeout": 4}
    lines = [f"{key}={value}" for key, value in settings.items()]
    for (node, cpus), port in zip(NODES.items(), ports, strict=True):
        at = "" if network else "NodeHostname=localhost NodeAddr=127.0.0.1"
        lines.append(f"NodeName={node} {at} Port={port} CPUs={cpus} RealMemory=4000 Gres=gpu:2")
    lines.append("PartitionName=main Nodes=ALL Default=YES PriorityTier=1")
    lines.append("PartitionName=gentle Nodes=ALL PriorityTier=1 GraceTime=600")
    lines.append("PartitionName=urgent Nodes=ALL PriorityTier=2")
    return "\n".join(lines) + "\n"

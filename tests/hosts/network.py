"""Separate hosts on one machine: network namespaces on a bridge, with no way out."""

import os
import shutil
import subprocess
import sys
from contextlib import ExitStack, contextmanager

from tests.slurm.sandbox import PATH

_HOLD = ("sh", "-c", "echo; exec cat")  # keeps its namespaces until its input ends


def obstacle():
    """Why no hosts can be made here, if they cannot."""
    if not shutil.which("ip", path=PATH):
        return "ip not found: install Debian's iproute2"
    if (
        os.geteuid()
        or subprocess.run(["unshare", "-n", "-m", "true"], capture_output=True).returncode
    ):
        return "separate hosts need root, and the right to make network namespaces"
    return None


class Network:
    def __init__(self, names):
        self.addresses = {name: f"10.77.0.{i}" for i, name in enumerate(names, 1)}
        self.holders = {}

    def on(self, host):
        """The words that run a command on a host, in the caller's folder."""
        return ["nsenter", f"--target={self.holders[host]}", "--net", "--uts", "--mount", "--wd=."]

    def shell(self, host, script):
        words = [*self.on(host), "sh", "-ec", script]
        subprocess.run(words, check=True, env=os.environ | {"PATH": PATH})

    def cut_off(self, host):
        self.shell("switch", f"ip link set to-{host} nomaster")

    def rejoin(self, host):
        self.shell("switch", f"ip link set to-{host} master bridge0")


@contextmanager
def private_network(folder, *names):
    network = Network(names)
    with ExitStack() as stack:

        def hold(name, *words):
            pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
            holder = stack.enter_context(subprocess.Popen([*words, *_HOLD], **pipes))
            holder.stdout.readline()
            network.holders[name] = holder.pid

        lines = [f"{address} {name}\n" for name, address in network.addresses.items()]
        (folder / "hosts").write_text("".join(["127.0.0.1 localhost\n", *lines]))
        hold("switch", "unshare", "--net", "--uts", "--mount")
        network.shell("switch", f"mount --bind '{folder}/hosts' /etc/hosts")
        network.shell("switch", "ip link add bridge0 up type bridge")
        macs = {name: f"02:00:00:00:00:{i:02}" for i, name in enumerate(names, 1)}
        for name, address in network.addresses.items():
            hold(name, *network.on("switch"), "unshare", "--net", "--uts")
            peer = f"peer name eth0 address {macs[name]} netns {network.holders[name]}"
            network.shell("switch", f"ip link add to-{name} up master bridge0 type veth {peer}")
            # With fixed neighbours, packets to a host that is cut off vanish without an error.
            script = [
                f"{sys.executable} -c 'import socket; socket.sethostname(\"{name}\")'",
                f"ip link set lo up; ip addr add {address}/24 dev eth0; ip link set eth0 up",
                *(
                    f"ip neigh add {at} lladdr {macs[other]} dev eth0 nud permanent"
                    for other, at in network.addresses.items()
                    if other != name
                ),
            ]
            network.shell(name, "\n".join(script))
        yield network

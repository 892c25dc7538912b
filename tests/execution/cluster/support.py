"""What the tests of clusters share, with and without SLURM."""

import os
import select
import signal
import socket
import socketserver
import ssl
import subprocess
import sys
import textwrap
import threading
import time
from collections import Counter
from contextlib import contextmanager, suppress
from dataclasses import replace

import psutil
import pytest

from cluster_tune.job import Budget, Cluster, Command, Instance, Job, Target
from cluster_tune.runs import Run
from cluster_tune.space import Parameter, Space

# Every process that a test causes inherits this variable, however far it strays.
MARK = "CLUSTER_TUNE_TEST_MARK"


def wait_until(condition, explain=lambda: "", seconds=120):
    """The condition's first true value."""
    deadline, pause = time.monotonic() + seconds, 0.02
    while not (value := condition()):
        assert time.monotonic() < deadline, f"waited in vain\n{explain()}"
        time.sleep(pause := min(1.2 * pause, 0.25))
    return value


def marked(folder, **variables):
    """The living processes that carry this test's mark, and these variables."""
    wanted, found = {MARK: str(folder), **variables}.items(), []
    for process in psutil.process_iter():
        with suppress(psutil.Error):
            if process.pid != os.getpid() and wanted <= process.environ().items():
                found.append(process)
    return found


def command_line(process):
    try:
        return " ".join(process.cmdline())
    except psutil.Error:
        return ""


def assert_no_process_is_left(folder):
    wait_until(lambda: not marked(folder), lambda: list(map(command_line, marked(folder))), 30)


def listeners(processes):
    found = set()
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            found |= {
                tuple(connection.laddr)
                for connection in process.net_connections("inet")
                if connection.status == psutil.CONN_LISTEN or connection.type == socket.SOCK_DGRAM
            }
    return found


def assert_refuses_strangers(address):
    """It speaks nothing but TLS, and ends a handshake in which it is shown no certificate."""
    with socket.create_connection(address, timeout=60) as plain, suppress(ConnectionResetError):
        plain.sendall(b"GET /health HTTP/1.0\r\n\r\n")
        assert plain.recv(100)[:1] in (b"", b"\x15")  # nothing, or a TLS alert
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
    with (
        socket.create_connection(address, timeout=60) as plain,
        pytest.raises(ssl.SSLError, match="CERTIFICATE_REQUIRED"),
        context.wrap_socket(plain) as secure,
    ):
        secure.recv(100)


def sleeping_job(folder, instance=None, **cluster):
    """A run sleeps for its one parameter's seconds, and costs its seed."""
    script = folder / "target.sh"
    script.write_text('touch "$(dirname "$0")/started-$2"; sleep "$1"; echo "$2"\n')
    return Job(
        name="sleeping",
        target=Target(Command(("sh", str(script), "{seconds}", "{seed}")), str(folder)),
        space=Space([Parameter("seconds", "real", low=0, high=1000)]),
        train=(Instance("i", str(instance or "i"), file=instance and str(instance)),),
        budget=Budget(100),
        cluster=Cluster(**cluster),
    )


def run(seed, seconds=0.0):
    return Run((float(seconds),), "i", seed)


def drive(executor, condition, seconds=120):
    """Wait as the engine does, until the condition holds of the chunks that have come back."""
    done, deadline = [], time.monotonic() + seconds
    while not condition(done):
        assert time.monotonic() < deadline, "waited in vain"
        done += executor.wait(0.05)
    return done


def submit(executor, ticket, *runs):
    """Send a chunk to the first node."""
    executor.submit(ticket, runs, next(iter(executor.nodes)))


def costs(done):
    return {chunk.ticket: [result.cost for result in chunk.results] for chunk in done}


def keep_full(executor, runs, condition=lambda done: False, pinned=False):
    """Perform runs, one to a chunk, until all are done or the condition holds."""
    waiting, flying, done = list(enumerate(runs))[::-1], {}, []

    def fill():
        while waiting and len(flying) < executor.slots:
            free = Counter(executor.nodes) - Counter(node for _, node in flying.values())
            ticket, next_run = waiting.pop()
            flying[ticket] = next_run, (node := free.most_common(1)[0][0])
            executor.submit(ticket, [next_run], node, () if pinned else executor.nodes)
        return not (waiting or flying) or condition(done)

    deadline = time.monotonic() + 120
    while not fill():
        assert time.monotonic() < deadline, "waited in vain"
        for ticket, results, _ in executor.wait(0.05):
            again, _ = flying.pop(ticket)
            done += results
            waiting += [] if results else [(ticket + len(runs), again)]
    return done


def users_cluster(workers, threads=1, **options):
    """A Dask cluster that we did not start, kept to the loopback interface."""
    from distributed import LocalCluster

    return LocalCluster(
        n_workers=workers,
        threads_per_worker=threads,
        processes=False,
        host="127.0.0.1",
        protocol="tcp",
        dashboard_address="127.0.0.1:0",
        worker_dashboard_address="127.0.0.1:0",
        **options,
    )


@contextmanager
def worker_process(scheduler, *options):
    """A worker that the user starts, with two threads, in a session of its own."""
    words = [sys.executable, "-m", "distributed.cli.dask_worker", scheduler, "--nthreads=2"]
    words += ["--no-dashboard", "--host=127.0.0.1", "--dashboard-address=127.0.0.1:0"]
    with subprocess.Popen([*words, *(options or ["--no-nanny"])], start_new_session=True) as worker:
        try:
            yield worker
        finally:
            with suppress(ProcessLookupError):
                os.killpg(worker.pid, signal.SIGKILL)


def shell_job(folder, line, cluster=None, **target):
    """Each run is this line of sh, in `folder`, with its parameter as $1 and its seed as $2."""
    (folder / "line.sh").write_text(f'cd "$(dirname "$0")"\n{line}\necho "$2"\n')
    program = Command(("sh", str(folder / "line.sh"), "{seconds}", "{seed}"))
    return replace(
        sleeping_job(folder, **cluster or {}), target=Target(program, str(folder), **target)
    )


def in_a_process(folder, code, *prefix):
    """Start Python on code that has this module's names, `start_cluster` and `folder`."""
    head = (
        "import sys, pathlib; folder = pathlib.Path(sys.argv[1])\n"
        "from tests.execution.cluster.support import *\n"
        "from cluster_tune.execution.dask import start_cluster\n"
    )
    return subprocess.Popen(
        [*prefix, sys.executable, "-c", head + textwrap.dedent(code), folder],
        env=os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)},
        stdout=subprocess.PIPE,
        text=True,
    )


@contextmanager
def relay(here, there):
    """Pass each connection on. An address is a host and a port, or the path of a Unix socket."""

    def family(address):
        return socket.AF_UNIX if isinstance(address, str) else socket.AF_INET

    class Server(socketserver.ThreadingTCPServer):
        address_family, daemon_threads = family(here), True

        def finish_request(self, near, _):
            with socket.socket(family(there)) as far, suppress(OSError):
                far.connect(there)
                while data := (source := select.select([near, far], [], [])[0][0]).recv(2**16):
                    (far if source is near else near).sendall(data)

    with Server(here, None) as server:
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        try:
            yield
        finally:
            server.shutdown()

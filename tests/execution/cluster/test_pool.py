import random
import time
from math import inf

import pytest

from cluster_tune.errors import ClusterError
from cluster_tune.execution.dask.pool import Node, Pool
from cluster_tune.execution.executor import Done
from cluster_tune.runs import Result
from tests.execution.cluster.support import run


def join(pool, capacity, ends=inf):
    sent = []
    node = Node("n", capacity, ends, lambda *message: sent.append(message))
    pool.joined(node, announce=False)
    pool.wait(0)
    return node, sent


@pytest.mark.parametrize(
    ("workers", "shares"), [(None, [24, 8]), (8, [6, 2]), (64, [48, 16]), (1, [1, 0]), (5, [4, 1])]
)
def test_workers_are_shared_in_proportion_to_cpus(workers, shares):
    pool = Pool(workers, 32, print)
    assert [join(pool, cpus)[0].slots for cpus in (24, 8)] == shares
    assert pool.slots == sum(shares)


def test_an_idle_node_takes_over_from_one_that_leaves():
    pool = Pool(2, 0, print)
    (first, _), (second, _) = join(pool, 4), join(pool, 4)
    assert (first.slots, second.slots) == (2, 0)
    pool.left(first)
    pool.wait(0)
    assert second.slots == pool.slots == 2


def test_a_node_starts_no_run_that_its_time_limit_would_cut_short():
    pool = Pool(None, 2, print)
    node, sent = join(pool, 2, ends=time.monotonic() + 1000)
    pool.submit(1, [run(1)])
    pool.submit(2, [run(2)])
    pool.finished(node, 1, [Result(1.0, wall_seconds=10)])
    pool.wait(0)
    assert pool.slots == 2
    pool.submit(3, [run(3)])
    pool.finished(node, 2, [Result(1.0, wall_seconds=2000)])
    pool.wait(0)
    assert pool.slots == 1
    assert ("leave",) not in sent
    pool.finished(node, 3, [Result(1.0)])
    assert pool.wait(0) == [Done(3, [Result(1.0)])]
    assert (pool.slots, sent[-1]) == (0, ("leave",))


def test_results_are_handed_over_before_an_error():
    pool = Pool(None, 1, print)
    node, _ = join(pool, 1)
    pool.submit(1, [run(1)])
    pool.finished(node, 1, [Result(1.0)])
    pool.fail(ClusterError("no worker"))
    assert pool.wait(0) == [Done(1, [Result(1.0)])]
    with pytest.raises(ClusterError):
        pool.wait(0)


@pytest.mark.parametrize("seed", range(20))
def test_every_chunk_ends_once_whatever_the_nodes_do(seed):
    rng, pool = random.Random(seed), Pool([None, 3, 40][seed % 3], 10, print)
    running = {}  # node: {slot: ticket}
    open_tickets, tickets = set(), iter(range(10**6))

    def new_node():
        def send(kind, slot, *rest):
            if kind == "perform" and node in running:
                assert slot not in running[node]
                running[node][slot] = rest[0]

        node = Node("n", rng.randint(1, 5), inf, send)
        running[node] = {}
        pool.joined(node, announce=False)

    for _ in range(300):
        node, dice = rng.choice([*running, None]), rng.random()
        if node is None:
            new_node()
        elif dice < 0.2:
            del running[node]
            pool.left(node)
        elif running[node]:
            pool.finished(node, running[node].pop(rng.choice([*running[node]])), [Result(1.0)])
        if rng.random() < 0.5:
            for done in pool.wait(0):
                open_tickets.remove(done.ticket)
        while len(open_tickets) < pool.slots and rng.random() < 0.9:
            open_tickets.add(ticket := next(tickets))
            pool.submit(ticket, [run(ticket)])
    for node in running:
        pool.left(node)
    assert sorted(done.ticket for done in pool.wait(0)) == sorted(open_tickets)
    assert pool.slots == 0

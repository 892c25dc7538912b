"""Dask's scheduler and worker, with one TLS port each and nothing else.

Both are always given a host: left to choose, Dask listens on every interface and looks for a
route to a public address.
"""

import asyncio
import logging
import os
import sys
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager
from importlib import import_module
from typing import Any

import dask.config
from distributed import Scheduler, Worker
from distributed.security import Security

from cluster_tune.errors import ClusterError

CONNECT_SECONDS = 30
INTERFACE_ADVICE = 'Name a network that the nodes share, such as interface = "ib0" under [cluster].'
_SETTINGS = {
    "distributed.admin.tick.interval": "1h",
    "distributed.admin.tick.cycle": "1h",
    "distributed.admin.system-monitor.interval": "5s",
    "distributed.worker.profile.enabled": False,
    # It would take our own suspension for the workers' silence. See OwnCluster.watch.
    "distributed.scheduler.worker-ttl": None,
    # The user's own Dask settings must not end a tuning, or redirect its workers.
    "distributed.worker.lifetime.duration": None,
    "distributed.scheduler.idle-timeout": None,
    "distributed.scheduler.no-workers-timeout": None,
    "distributed.scheduler.contact-address": None,
    "distributed.scheduler.http.routes": ["distributed.http.statics"],
    "distributed.worker.http.routes": [],
}


class _NoScratch:
    """Dask puts its scratch folder first on `sys.path`, unless it is there already.

    That folder lies in one that other users may own, so they could have us import their code.
    We keep no data on a worker, and need none.
    """

    local_directory: Any = property(lambda _: sys.path[0], lambda *_: None)


class _NoHttp:
    def start_http_server(self, *_: Any, **__: Any) -> None:
        """Dask would serve HTTP, with no authentication, even without a dashboard."""


class _DashboardScheduler(_NoScratch, Scheduler):
    pass


class _PlainScheduler(_NoScratch, _NoHttp, Scheduler):
    pass


class _PlainWorker(_NoScratch, _NoHttp, Worker):
    pass


def new_scheduler(host: str, security: Security, dashboard: str | None) -> Scheduler:
    options: dict[str, Any] = {
        "host": host,
        "port": 0,
        "protocol": "tls",
        "security": security,
        "needs_workdir": False,
    }
    with dask.config.set(_SETTINGS):
        if dashboard is None:
            return _PlainScheduler(dashboard=False, extensions={}, **options)
        try:
            import_module("distributed.dashboard.scheduler")
        except ImportError:
            raise ClusterError(
                "The dashboard needs bokeh: pip install 'cluster-tune[dashboard]'"
            ) from None
        name, _, port = dashboard.rpartition(":")
        return _DashboardScheduler(dashboard_address=f"{name or '127.0.0.1'}:{port}", **options)


def new_worker(scheduler: str, host: str, security: Security, name: str, threads: int) -> Worker:
    with dask.config.set(_SETTINGS):
        return _PlainWorker(
            scheduler,
            host=host,
            protocol="tls",
            security=security,
            name=name,
            nthreads=threads,
            memory_limit=0,
            data={},
            needs_workdir=False,
            extensions={},
        )


@asynccontextmanager
async def serving(server: Scheduler | Worker) -> AsyncIterator[None]:
    """Unlike `async with server`, it leaves no port open if cancelled while it starts or closes."""
    start = asyncio.ensure_future(server)
    try:
        await asyncio.shield(start)
        yield
    finally:
        await asyncio.wait([start])
        closing = asyncio.create_task(server.close())
        try:
            await asyncio.shield(closing)
        finally:
            await asyncio.wait([closing])


def debugging() -> bool:
    return os.environ.get("CLUSTER_TUNE_DEBUG", "0") not in ("", "0")


@contextmanager
def quiet_dask() -> Iterator[None]:
    """Dask logs every connection, and a traceback for each lost one. We say what matters."""
    if debugging():
        yield
        return
    loggers = [logging.getLogger(name) for name in ("distributed", "distributed.client")]
    levels = [logger.level for logger in loggers]
    for logger in loggers:
        logger.setLevel(logging.CRITICAL + 1)
    try:
        yield
    finally:
        for logger, level in zip(loggers, levels, strict=True):
            logger.setLevel(level)

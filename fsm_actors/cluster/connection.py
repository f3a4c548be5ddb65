"""Reaching a Dask cluster: the caller's client, a scheduler at an address, or worker processes of our own.

Dask's defaults listen on all interfaces, so each address of a local cluster is spelt out as loopback. Whatever is
opened here is closed here; a client that the caller passed is left as it was.
"""

from __future__ import annotations

import asyncio
import logging
import multiprocessing
import os
import random
import signal
import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import cache
from types import ModuleType
from typing import Any, Final

from fsm_actors.errors import FsmError, UsageError
from fsm_actors.extras import require
from fsm_actors.runtime.core.async_runner import run_async

CONNECT_SECONDS = 6.0
"""How long a scheduler has to answer."""

WORKER_SECONDS = 30.0
"""How long a cluster may be without any worker."""

_LOOPBACK: Final = "127.0.0.1"
_DRAWING: Final = (
    "dask.sizeof",
    *(f"distributed.{name}" for name in ("comm.core", "protocol.compression", "scheduler", "utils_comm", "worker")),
)
_LOCAL_SETTINGS: Final = {
    # These take measurements many times a second, which slows the runs down, for a dashboard that is not there.
    "distributed.worker.profile.enabled": False,
    "distributed.admin.system-monitor.gil.enabled": False,
    "distributed.admin.system-monitor.interval": "5s",
    "distributed.admin.tick.interval": "500ms",
    # With this, memory that a tick frees would go back to the system and be fetched again in the next.
    "distributed.nanny.pre-spawn-environ.MALLOC_TRIM_THRESHOLD_": None,
}


class ClusterError(FsmError):
    """A cluster cannot be reached, or has lost too many workers to go on."""


def reserve_global_random() -> None:
    """Gives Dask a generator of its own, in this process.

    It draws from that of `random` on other threads, as when it sizes a heartbeat by sampling. A run that seeds the
    global generator would so get other numbers each time, and a shard could not tell whether its actors had drawn.
    """
    for name in _DRAWING:
        names = vars(sys.modules[name]) if name in sys.modules else {}
        if names.get("random") is random:
            names["random"] = _other_random()
        if names.get("randint") is random.randint:
            names["randint"] = _other_random().randint


@cache
def _other_random() -> ModuleType:
    module = ModuleType("random")
    generator = random.Random()
    vars(module).update({name: getattr(generator, name, getattr(random, name)) for name in random.__all__})
    return module


def cores() -> int:
    """How many processors this process may use."""
    return int(require("dask.system", "cluster").CPU_COUNT)


@contextmanager
def connected(cluster: Any, workers: int) -> Iterator[Any]:
    """A client for `cluster`, which is a `Client`, an address, or None for so many local `workers`."""
    distributed = require("distributed", "cluster")
    reserve_global_random()
    if isinstance(cluster, distributed.Client):
        if cluster.asynchronous or cluster.status != "running":
            raise UsageError("the Client must be open and not asynchronous; pass another, or its scheduler's address")
        yield cluster
    elif cluster is None:
        with _local(workers) as client:
            yield client
    else:
        _greet(address := _checked(cluster))
        with distributed.Client(address, timeout=CONNECT_SECONDS, set_as_default=False) as client:
            yield client


def threads_of(client: Any, wanted: int = 1, patience: float = 0.0) -> dict[str, int]:
    """The threads of each worker, by address, once there is one. It waits `patience` seconds for `wanted`."""
    began = time.monotonic()
    while True:
        try:
            if client.status != "running":
                raise OSError(f"the client is {client.status}")
            threads: dict[str, int] = client.nthreads()
        except OSError as error:
            raise ClusterError(f"the cluster's scheduler is gone ({error}); start it and run again") from None
        waited = time.monotonic() - began
        if threads and (len(threads) >= wanted or waited >= patience):
            return dict(sorted(threads.items()))
        if waited > WORKER_SECONDS:
            raise ClusterError(f"the cluster has had no worker for {WORKER_SECONDS:g} s; start one with `dask worker`")
        time.sleep(0.05)


@contextmanager
def _local(workers: int) -> Iterator[Any]:
    import dask

    distributed = require("distributed", "cluster")
    with ExitStack() as stack:
        stack.enter_context(_environment_kept())
        stack.enter_context(_main_hidden())
        stack.enter_context(dask.config.set(_LOCAL_SETTINGS))
        cluster = distributed.LocalCluster(
            n_workers=workers,
            threads_per_worker=1,
            processes=True,
            host=_LOOPBACK,
            protocol="tcp://",
            dashboard_address=None,
            scheduler_kwargs={"dashboard_address": f"{_LOOPBACK}:0"},
            memory_limit=0,  # else Dask pauses a worker that is large, and a run has nothing to spill
            preload=[__name__],
            silence_logs=logging.CRITICAL,
        )
        stack.enter_context(cluster)
        yield stack.enter_context(distributed.Client(cluster, set_as_default=False, direct_to_workers=True))


def dask_setup(worker: object) -> None:
    """Dask calls this in each local worker."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C reaches workers too, but it is for us to end them
    # A scenario may start processes here as it does under `run`. Python forbids that to a daemon, and hands down
    # the start method of the worker itself. The parent still counts the worker as a daemon, and ends it on exit.
    multiprocessing.current_process().daemon = False
    multiprocessing.set_start_method(None, force=True)


def dask_teardown(worker: object) -> None:
    """Dask calls this as a local worker closes. The pool of a run that was cut short would wait for ever."""
    for child in multiprocessing.active_children():
        child.kill()


@contextmanager
def _environment_kept() -> Iterator[None]:
    """Dask sets what its workers are to inherit in our own environment."""
    import dask

    names = ["PYTHONHASHSEED", "__DASK_PARENT_PID", "DASK_PARENT"]  # the last is older Dask's
    names += dask.config.get("distributed.nanny.pre-spawn-environ")
    before = {name: os.environ.get(name) for name in names}
    try:
        yield
    finally:
        for name, value in before.items():
            if value is None:
                os.environ.pop(name, None)
            else:
                os.environ[name] = value


@contextmanager
def _main_hidden() -> Iterator[None]:
    """A new worker would run the caller's script again, which fails without a guard. Ours need nothing from it."""
    main, blank = sys.modules["__main__"], ModuleType("__main__")
    vars(blank).update(vars(main), __spec__=None, __file__=None)
    sys.modules["__main__"] = blank
    try:
        yield
    finally:
        sys.modules["__main__"] = main


def _checked(address: object) -> str:
    example = "write it as tcp://HOST:PORT, as `dask scheduler` prints it"
    if not isinstance(address, str):
        raise UsageError(f"a cluster is a Dask Client or a scheduler's address, not {address!r:.60}")
    scheme, _, place = address.strip().rpartition("://")
    host, _, port = place.rstrip("/").rpartition(":")
    if scheme not in ("", "tcp", "tls") or not host or not (port.isdecimal() and 0 < int(port[:6]) < 65536):
        raise UsageError(f"{address!r:.100} is not the address of a scheduler; {example}")
    return f"{scheme or 'tcp'}://{host}:{port}"


def _greet(address: str) -> None:
    """Asks who is there. `Client` itself would wait for ever on a port that accepts and stays silent."""
    distributed = require("distributed", "cluster")

    async def ask() -> Any:
        security = distributed.Security().get_connection_args("client")
        async with distributed.rpc(address, timeout=0.7 * CONNECT_SECONDS, connection_args=security) as other:
            return await asyncio.wait_for(other.identity(), CONNECT_SECONDS)

    advice = "check the address, or name no cluster to use this machine"
    try:
        kind = run_async(ask)["type"]
    except Exception as error:
        if type(error) is TimeoutError:
            cause = f"no answer in {CONNECT_SECONDS:g} s"
        elif isinstance(error.__cause__, TimeoutError) or "ConnectionRefused" in str(error.__cause__):
            cause = "nothing accepts a connection there"
        else:
            cause = str(error.__cause__ or error)
        raise ClusterError(f"cannot reach a Dask scheduler at {address}: {cause}; {advice}") from None
    if kind != "Scheduler":
        raise ClusterError(f"at {address} is a Dask {kind}, not a scheduler; {advice}")

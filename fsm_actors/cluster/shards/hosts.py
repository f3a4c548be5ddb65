"""Where shards live: as Dask actors, one for each shard, dealt out over the cluster's workers.

Dask never rebuilds an actor, so a lost worker raises `Lost`, and the coordinator opens the hosts anew.
"""

from __future__ import annotations

import copy
from typing import Any, Final, Protocol

from fsm_actors.cluster.connection import threads_of
from fsm_actors.cluster.shards.shard import Shard

_LOOK: Final = 1.0  # seconds between looks at whether a silent shard's worker is still there
_RETURN: Final = 3.0  # seconds for which a lost worker is waited for; a nanny needs about one


class Lost(Exception):
    """A shard's state is gone."""


class Hosts(Protocol):
    def open(self, shards: int) -> None:
        """Makes fresh shards, in place of any earlier ones."""

    def call(self, messages: dict[int, bytes]) -> dict[int, bytes]:
        """Gives each of these shards its message, all at once, and waits for every answer."""


class DaskHosts:
    def __init__(self, client: Any) -> None:
        self.client = client
        self.futures: list[Any] = []
        self.actors: list[Any] = []
        self.workers = 0  # how many were in use

    def open(self, shards: int) -> None:
        self.close()
        client = self.client
        workers = list(threads_of(client, self.workers, _RETURN))[:shards]
        self.workers = len(workers)
        try:
            self.futures = [
                client.submit(
                    Shard, actor=True, pure=False, workers=[workers[n % len(workers)]], allow_other_workers=True
                )
                for n in range(shards)
            ]
            with client.as_current():  # a handle belongs to the client that is current when it is made
                self.actors = [copy.copy(future.result()) for future in self.futures]
        except Exception as error:
            raise Lost(f"{type(error).__name__}: {error}") from error

    def call(self, messages: dict[int, bytes]) -> dict[int, bytes]:
        try:
            calls = {shard: self.actors[shard].call(message) for shard, message in messages.items()}
            return {shard: self._answer(call) for shard, call in calls.items()}
        except Exception as error:
            raise Lost(f"{type(error).__name__}: {error}") from error

    def _answer(self, call: Any) -> bytes:
        """A call whose worker dies at the wrong moment is never answered, but its actor's future says so."""
        while True:
            try:
                return bytes(call.result(_LOOK))
            except TimeoutError:
                if call.done():
                    return bytes(call.result())
                if any(future.status != "finished" for future in self.futures):
                    raise OSError("a worker has left the cluster") from None

    def close(self) -> None:
        """Frees the shards' memory on a cluster that lives on."""
        if self.futures and self.client.status == "running":
            self.client.cancel(self.futures, force=True)
        self.futures, self.actors = [], []

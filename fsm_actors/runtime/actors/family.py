"""The links between actors: parents and their children, and watchers and those whom they watch."""

from __future__ import annotations

from collections.abc import Collection, Reversible

from fsm_actors.chart.events import Event
from fsm_actors.json_checks import texts
from fsm_actors.runtime.core.actor import BY_ORDER, Actor
from fsm_actors.runtime.core.saving import Part, Reader, Saved, Writer
from fsm_actors.runtime.core.status import Status
from fsm_actors.runtime.mail.post import Post

_Links = dict[Actor, dict[Actor, None]]


class Family(Part):
    __slots__ = ("_status", "_post", "children", "_watchers", "_watched")

    def __init__(self, status: Status, post: Post) -> None:
        self._status, self._post = status, post
        self.children: _Links = {}  # oldest first
        self._watchers: _Links = {}  # by the actor that they watch
        self._watched: _Links = {}  # by their watcher

    def adopt(self, parent: Actor, child: Actor) -> None:
        child.spawner = parent
        self.children.setdefault(parent, {})[child] = None

    def children_of(self, actor: Actor) -> Reversible[Actor]:
        return self.children.get(actor, {})

    def watched_by(self, watcher: Actor) -> Collection[Actor]:
        return self._watched.get(watcher, ())

    def watchers_of(self, actor: Actor) -> Collection[Actor]:
        return self._watchers.get(actor, ())

    def watch(self, watcher: Actor, actor: Actor) -> None:
        if actor.alive:
            self._watchers.setdefault(actor, {})[watcher] = self._watched.setdefault(watcher, {})[actor] = None
        else:
            self._tell(watcher, actor)

    def unwatch(self, watcher: Actor, actor: Actor) -> None:
        _unlink(self._watchers, actor, watcher)
        _unlink(self._watched, watcher, actor)

    def unwatch_all(self, watcher: Actor) -> None:
        for actor in self._watched.pop(watcher, ()):
            _unlink(self._watchers, actor, watcher)

    def leave(self, actor: Actor) -> None:
        """Takes an actor that has ended away from its parent, and tells its watchers."""
        if actor.spawner is not None:
            _unlink(self.children, actor.spawner, actor)
        for watcher in sorted(self._watchers.pop(actor), key=BY_ORDER) if actor in self._watchers else ():
            _unlink(self._watched, watcher, actor)
            if not self._status.closed:
                self._tell(watcher, actor)

    def _tell(self, watcher: Actor, actor: Actor) -> None:
        reason, error = actor.ending or (None, None)
        notice = Event("stopped", actor=actor.ref, reason=reason, outcome=actor.outcome, error=error)
        self._post.put_notice(watcher, ("stopped", notice, actor.ref, None))

    def save_actor(self, actor: Actor, saved: Saved, writer: Writer) -> None:
        """A stopped actor keeps its parent, since an error that is on its way up still passes through it."""
        if actor.spawner is not None and (actor.alive or not writer.hashing):
            saved["parent"] = writer.address(actor.spawner)
        if actor in self._watched and actor.alive:
            saved["watching"] = sorted(other.name for other in self._watched[actor])

    def load_actor(self, actor: Actor, saved: Saved, reader: Reader) -> None:
        parent = reader.address(saved["parent"]) if "parent" in saved else None
        if not actor.alive:
            actor.spawner = parent if parent is not None and parent.order < actor.order else None
            return
        if parent is not None:
            if not parent.alive or parent.order >= actor.order:
                raise ValueError(f"the parent of {actor.name!r:.80} is wrong")
            self.adopt(parent, actor)
        for name in texts(saved["watching"]) if "watching" in saved else ():
            self.watch(actor, reader.address(name))

    def clear(self) -> None:
        self.children, self._watchers, self._watched = {}, {}, {}


def _unlink(links: _Links, key: Actor, member: Actor) -> None:
    if key in links:
        links[key].pop(member, None)
        if not links[key]:
            del links[key]

"""The `me` of a coroutine.

Other code of the same actor runs between a coroutine's awaits, so it cannot use the actor's own record,
which speaks for whichever hook ran last. This stand-in points that record at the coroutine's state for
each use, and turns what would change the machine into requests that are carried out between steps.
"""

from __future__ import annotations

from functools import partial
from types import FunctionType
from typing import Any, Final

from fsm_actors.chart.events import make_event
from fsm_actors.chart.handles import ChartHandle
from fsm_actors.engine.run.entity import with_values
from fsm_actors.errors import UsageError
from fsm_actors.runtime.core.directory import Directory
from fsm_actors.runtime.core.messages import TaskRequest, control_envelope, sender_of
from fsm_actors.runtime.mail.inlet import Inlet
from fsm_actors.runtime.mail.post import Post
from fsm_actors.runtime.tasks.job import Job
from fsm_actors.runtime.tasks.waits import Reply

_REQUESTS: Final = frozenset(("goto", "push", "pop", "emit", "stop"))
_INPUTS: Final = frozenset(("set", "unset", "watch"))  # requests too for a detached task, which is the outside


class TaskContext:
    __slots__ = ("_directory", "_post", "_inlet", "_job")
    _directory: Directory
    _post: Post
    _inlet: Inlet
    _job: Job

    def __init__(self, directory: Directory, post: Post, inlet: Inlet, job: Job) -> None:
        store = super().__setattr__
        store("_directory", directory)
        store("_post", post)
        store("_inlet", inlet)
        store("_job", job)

    @property
    def sender(self) -> Any:
        return sender_of(self._job.envelope) if self._job.envelope else None

    def reply_later(self) -> Reply:
        return Reply(self._job.ask)

    def send(self, to: Any, event: object, /, **fields: Any) -> None:
        actor = self._job.actor
        if self._job.cleanup is not None:
            self._job.cleanup.check_order()
        target, envelope = self._directory.route(to, (*actor.event_to_send(event, fields), actor.ref, None))
        if self._job.detached:
            self._inlet.enter(target, envelope, outside=True)
        else:
            self._post.put(target, envelope)
            self._job.status.loop.wake()

    def __getattr__(self, name: str) -> Any:
        job = self._job
        if type(getattr(type(job.actor), name, None)) is FunctionType:
            return partial(self._call, name)
        if name == "data" and job.outlived:
            return job.data_in(job.last_root)
        if name == "host" and job.outlived and (outer := job.action.part.outer):
            return outer.data_in(job.last_root)
        with job.in_its_visit():
            job.focus()
            return getattr(job.actor, name)

    def __setattr__(self, name: str, value: Any) -> None:
        if not self._job.outlived:
            self._job.focus()
            setattr(self._job.actor, name, value)

    def _call(self, method: str, /, *arguments: Any, **keywords: Any) -> Any:
        job, actor = self._job, self._job.actor
        job.focus()
        # For a job that has outlived its actor's restart, a request comes to nothing.
        if method in _REQUESTS or (method in _INPUTS and (job.detached or job.outlived)):
            self._check(method, arguments, keywords)
            if method in ("goto", "push") and arguments:
                arguments = (self._by_path(arguments[0]), *arguments[1:])
            self._request(method, arguments, keywords)
            return None
        if job.detached and method == "send_after" and job.status.journal is not None:
            raise UsageError("a recording cannot hold a detached task's send_after; use me.sleep, then me.send")
        if method == "spawn" and job.outlived:
            raise UsageError(f"{actor.name!r} has been restarted, so its old work can have no children")
        with job.in_its_visit():
            result = getattr(actor, method)(*arguments, **keywords)
        if method == "send_after" and job.outlived:
            result.cancel()
        if method in ("set", "unset"):
            self._request("", (), {})
        if self._post.boxes:
            self._job.status.loop.wake()
        return result

    def _check(self, method: str, arguments: tuple[Any, ...], keywords: dict[str, Any]) -> None:
        """Makes a bad request raise at the line that made it."""
        actor, action = self._job.actor, self._job.action
        if method == "set":
            action.part.schema.checked(keywords)
        elif method == "unset":
            action.part.schema.defaults(arguments)
        elif method == "emit" and arguments:
            make_event(arguments[0], keywords)
        elif method == "watch" and arguments:
            self._directory.address(arguments[0])
        elif method in ("goto", "push") and arguments:
            kind, args = "to" if method == "goto" else "push", keywords.get("args")
            reenter = args is not None and bool(keywords.get("reenter"))
            rule = actor.program.move(action, kind, arguments[0], reenter, args is not None)
            if args is not None:  # they are read now, and not when the request is carried out
                keywords["args"] = with_values(rule, args).payload

    def _by_path(self, target: Any) -> Any:
        """A request may be saved, and a whole chart as a target has no path that says where it is included."""
        if isinstance(target, list | tuple):
            return type(target)(map(self._by_path, target))
        action, references = self._job.action, self._job.actor.program.references
        if isinstance(target, ChartHandle) and action.part.root.holds(node := references[action, target]):
            return "/" + "/".join(above.name for above in node.lineage[len(action.part.root.lineage) :])
        return target

    def _request(self, method: str, arguments: tuple[Any, ...], keywords: dict[str, Any]) -> None:
        job = self._job
        if job.done and not job.cancelled and method:
            raise UsageError(f"{job.action.label!r} has returned, so its `me` cannot {method}; send mail instead")
        request = TaskRequest(job.number, method, arguments, keywords)
        if job.task is None:
            job.requests.append(request)
        elif not job.cancelled:
            self._inlet.enter(job.actor, control_envelope(request), outside=job.detached)

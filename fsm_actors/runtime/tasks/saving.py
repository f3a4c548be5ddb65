"""Saving the jobs of a world. A coroutine cannot be saved, so a task is stored by name and starts anew."""

from __future__ import annotations

from collections.abc import Collection

from fsm_actors.chart.model import Task
from fsm_actors.errors import SnapshotError
from fsm_actors.json_checks import integer
from fsm_actors.runtime.core.actor import FREE, Actor, Blocked
from fsm_actors.runtime.core.messages import TaskEnded, TaskRequest, control_envelope, control_in
from fsm_actors.runtime.core.saving import Part, Saved, Writer
from fsm_actors.runtime.mail.post import Post
from fsm_actors.runtime.mail.wakeups import Wakeups
from fsm_actors.runtime.tasks.job import Job
from fsm_actors.runtime.tasks.jobs import Jobs


class SavedJobs(Part):
    def __init__(self, jobs: Jobs, post: Post) -> None:
        self._jobs, self._post = jobs, post

    def are_exact(self) -> bool:
        """Whether a restored world would go on just as this one: no coroutine has begun, and none is due to wake."""
        known, wakeups = self._jobs.known.values(), self._post.wakeups
        waiting = [job for job in known if not job.done]
        fresh = all(job.scope is None and job.task is not None for job in waiting)
        handling = any(job.has_actor for job in known)  # a handler has its actor until its outcome is delivered
        return fresh and not (handling or wakeups.batch) and [job for job, _ in wakeups.ready] == waiting

    def obstacle(self) -> Job | None:
        """A job that keeps a replay from starting at a snapshot that is taken now.

        A running detached task is none: a replay does not run it, and needs to know only that it has begun.
        """
        wakeups: Wakeups[tuple[Job, object]] = self._post.wakeups
        for job, _ in wakeups.batch:
            return job
        fresh = []
        for job in self._jobs.known.values():
            if job.has_actor:
                return job
            if job.done:
                continue
            if job.scope is None and job.task is not None:
                fresh.append(job)
            elif job.cancelled or not job.detached:
                return job
        due = [job for job, _ in wakeups.ready]
        return None if due == fresh else (due or fresh)[0]

    def drop_cancelled_starts(self) -> None:
        """A task whose state was left before it began would do nothing, but no snapshot can hold its wake-up."""
        for job, wake in list(self._post.wakeups.ready):
            if job.done and job.scope is None:
                self._post.wakeups.withdraw((job, wake))

    def running_detached(self) -> list[Job]:
        return [job for job in self._jobs.known.values() if job.detached and job.scope is not None and not job.done]

    def mark_as_begun(self, numbers: Collection[int]) -> None:
        """Takes back the start that loading has given to these detached tasks. It needs an event loop."""
        from anyio import CancelScope

        for job, wake in list(self._post.wakeups.ready):
            if job.number in numbers and job.detached and not job.done:
                job.scope = CancelScope()
                self._post.wakeups.withdraw((job, wake))

    def restart_detached(self) -> None:
        """For a resume: the detached tasks that had begun died with the process that was recording."""
        for job in self.running_detached():
            job.done = True
            del self._jobs.known[job.number]
            if job.task is not None and not job.cancelled:
                self._jobs.start_task(job.actor, job.task)

    def mentioned_for(self, actor: Actor) -> list[Job]:
        """An actor's tasks, and the cancelled ones whose requests are still in its mail."""
        known = self._jobs.known
        if not known:
            return []
        controls = map(control_in, self._post.waiting(actor))
        asking = [known[one.job] for one in controls if type(one) is TaskRequest and one.job in known]
        return list(dict.fromkeys([*self._jobs.tasks_of(actor).values(), *asking]))

    def save(self, saved: Saved) -> None:
        saved["counters"]["jobs"] = self._jobs.started

    def load(self, saved: Saved) -> None:
        self._jobs.started = integer(saved["counters"]["jobs"], 0)

    def save_actor(self, actor: Actor, saved: Saved, writer: Writer) -> None:
        if actor.blocked is not FREE and Blocked.HANDLING in actor.blocked:
            if not writer.hashing:
                label = handler.action.label if (handler := self._jobs.handler_of(actor)) else "?"
                raise SnapshotError(
                    f"cannot save the actor {actor.name!r}: its async handler {label!r} "
                    "is in mid-flight; save once it has returned, or make long work a task"
                )
            saved["handling"] = True
        if writer.hashing or not actor.program.awaits or not actor.alive:
            return
        if jobs := self.mentioned_for(actor):
            saved["tasks"] = list(map(describe_job, jobs))
        active, running = () if actor.finished else actor.active(actor.program.model.root), self._jobs.tasks_of(actor)
        if finished := [task for node in active for task in node.tasks if task not in running]:
            saved["finished_tasks"] = [[task.node.path, task.run.label] for task in finished]

    def load_task(self, actor: Actor, task: Task, number: int, *, ended: bool, cancelled: bool) -> None:
        """It keeps its number, which its messages go by. One that has ended only waits for its outcome to arrive."""
        jobs = self._jobs
        latest = max(jobs.started, number)
        if cancelled or ended:
            job = jobs.known[number] = Job(jobs, number, actor, task.run, task, None)
            job.done, job.cancelled = True, cancelled
            if not cancelled:
                job.siblings.tasks[task] = job
            elif not ended:
                self._post.put(actor, control_envelope(TaskEnded(number, None, None)))
        else:
            jobs.started = number - 1
            jobs.start_task(actor, task)
        jobs.started = latest

    def clear(self) -> None:
        self._jobs.clear()


def describe_job(job: Job) -> Saved:
    node = job.action.node
    saved: Saved = {"number": job.number, "state": node.path, "run": job.action.label}
    if job.task is not None and job.task in node.tasks:  # several may have one name
        saved["place"] = node.tasks.index(job.task)
    return saved | {"ended": job.done, "cancelled": job.cancelled}

"""Playing a stretch of a recording under other code than made it.

A resume begins at the last snapshot and plays the log after it. If the code has changed, that stretch may not come out
as recorded. The resume then goes on from what does come out, and stores a *revision*: which stretch it played anew,
with which charts and renames. The log keeps the old run, and a replay of any later tick does as the resume did.

While the world is *out of step* with the log, the recorded positions mean nothing. Mail is then delivered until all is
quiet, and each input comes in at its tick, unless there is a doubt about whom it is for.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from functools import partial, reduce
from typing import Any, NamedTuple

from fsm_actors.api.world import World
from fsm_actors.chart.model import Model
from fsm_actors.engine.clock import SLACK
from fsm_actors.json_checks import expect, integer
from fsm_actors.persist.changes import NO_CHANGES, Changes
from fsm_actors.persist.decoding import checking
from fsm_actors.persist.migration import Migration
from fsm_actors.persist.saving import outline
from fsm_actors.persist.world.decoding import WorldDecoder
from fsm_actors.persist.world.loading import own_classes
from fsm_actors.runtime.core.actor import Actor
from fsm_actors.runtime.core.messages import (
    Envelope,
    SetFields,
    TaskEnded,
    TaskRequest,
    control_envelope,
    control_in,
    sender_of,
)
from fsm_actors.runtime.mail.post import UNLIMITED
from fsm_actors.store.charts import RecordedCharts
from fsm_actors.store.file import File
from fsm_actors.store.inputs import read_changes
from fsm_actors.store.playback import Diverged, Mark, Player


class Revision(NamedTuple):
    """The log from the snapshot after part `start` to the end of `part`, at `tick`, was played under changed code.

    `charts` leads from the numbers of the charts that may have changed to those of their successors.
    `waived` has the recorded calls that the user has allowed to be repeated or lost, each by its part and number.
    """

    start: int
    part: int
    tick: int
    charts: Mapping[int, int]
    changes: Changes
    waived: Sequence[tuple[int, int]] = ()


def read_revisions(file: File) -> list[Revision]:
    with checking(file.what):
        revisions = [
            Revision(
                start=integer(saved["start"], 0),
                part=integer(saved["part"], 0),
                tick=integer(saved["tick"], 0),
                charts={integer(old, 0): integer(new, 0) for old, new in saved["charts"]},
                changes=read_changes(saved["changes"]),
                waived=[(integer(part, 0), integer(call, 0)) for part, call in saved.get("waived", ())],
            )
            for saved in expect(file.about().get("revisions", []), list)
        ]
    return [revision for revision in revisions if revision.part < file.last_part]


def _then(first: Changes, second: Changes) -> Changes:
    """The changes that amount to one after the other."""

    def chain(early: Mapping[str, str] | None, late: Mapping[str, str] | None) -> dict[str, str]:
        return {**(late or {}), **{old: (late or {}).get(new, new) for old, new in (early or {}).items()}}

    states, fields = chain(first.rename_states, second.rename_states), chain(first.rename_fields, second.rename_fields)
    return Changes(states, fields, first.fallback or second.fallback)


def _some(names: list[str]) -> str:
    return ", ".join(map(repr, names[:5])) + (f" and {len(names) - 5:,} more" if names[5:] else "")


class _RenamingDecoder(WorldDecoder):
    """Keeps the renames away from the charts that are loaded from the recording, which have the old names."""

    changes_for: Callable[[str], Changes]

    def migration(self, place: Any) -> Migration | None:
        self.changes = self.changes_for(self._outlines[integer(place, 0)]["name"])
        return super().migration(place)


class RevisingPlayer(Player):
    """Bears with differences until it has passed the last of `revisions`. From there on it is a plain `Player`."""

    def __init__(
        self, file: File, recorded: RecordedCharts, world: World, mark: Mark, revisions: Sequence[Revision]
    ) -> None:
        self.ahead = [revision for revision in revisions if revision.part >= mark.part]
        self.out_of_step = False
        self.difference: Diverged | None = None  # the first since the latest revision that it passed
        self.inputs, self.lost = Counter[str](), Counter[str]()  # by kind
        # The labels of recorded calls, by part and number: those that no call of the present code has stood for, and
        # those whose results went to a call with other arguments.
        self.unused: dict[tuple[int, int], str] = {}
        self.doubtful: dict[tuple[int, int], str] = {}
        self.waived = {call for revision in revisions for call in revision.waived}
        super().__init__(file, recorded, world, mark)
        self.rounds = self.kernel.stepper.order.max_rounds  # that are left before the next entry
        self.first_tick = self.tick

    @property
    def differs(self) -> bool:
        return self.out_of_step or self.difference is not None

    @property
    def has_played(self) -> bool:
        return self.tick > self.first_tick or bool(self.inputs)

    def _next(self) -> Any:
        entry = super()._next()
        while self.ahead and self.ahead[0].part < self.part:
            del self.ahead[0]
            self.out_of_step, self.difference = False, None
        if self.ahead and type(entry) is list and entry[:1] in (["tick"], ["moment"], ["close"]):
            with checking(self.file.what):
                if entry[0] == "close":
                    self._add_turns(entry)
                elif self.kernel.clock.exact or entry[2:] != [1]:
                    self._add_what_is_due(entry)
            return self.entries[0]
        return entry

    def _add_turns(self, close: Any) -> None:
        """Under other code, mail may part the turns of a tick into more batches than were recorded."""
        stepper = self.kernel.stepper
        if stepper.turns.waiting:
            self.out_of_step, self.entries[0] = True, ["close", 0, *close[2:]]
            self.entries.appendleft(["turns", close[1]])
        elif close[2:]:  # of a tick or a moment that was added
            self.out_of_step |= not stepper.is_quiet()

    def _add_what_is_due(self, entry: Any) -> None:
        """The recorded run jumped over the time in which nothing was due. Under other code something may be."""
        (kind, operations, ticks, *time), stepper, clock = entry, self.kernel.stepper, self.kernel.clock
        if operations:  # the mail before it may arm a timer, so that goes first
            self.entries[0] = [kind, 0, ticks, *time]
            self.entries.appendleft(["jump", operations, 0])
            return
        if stepper.in_tick:
            return
        tick, moment = stepper.next_tick(for_mail=False), stepper.next_moment()
        latest = integer(time[0]) - SLACK - 1 if time else clock.time_of(self.tick + ticks) + SLACK
        added: list[Any]
        if moment <= min(latest, clock.time_of(tick) + SLACK):
            stepper.timeline.refuse_livelock(moment, stepper.order.max_rounds)
            added = ["moment", 0, max(0, clock.tick_at(moment) - 1 - self.tick), moment]
        elif self.tick < tick < self.tick + ticks + bool(time):  # a moment lies after its tick
            added = ["tick", 0, tick - self.tick]
        else:
            return
        self.entries[0] = [kind, 0, ticks - added[2], *time]
        self.entries.extendleft((["close", 0, "added"], added))

    def _deliver(self, position: int) -> bool:
        kernel, post, entry = self.kernel, self.kernel.post, self.entries[0]
        if not self.out_of_step:
            return super()._deliver(position)
        before = None
        while (entry[1] or entry[0] in ("tick", "moment", "turns", "close")) and post.position != before:
            if kernel.post.wakeups.batch:
                return False
            self._take_failure()
            before, self.rounds = post.position, post.deliver(UNLIMITED, self.rounds)
        self.rounds = kernel.stepper.order.max_rounds
        return True

    def _apply(self, kind: str, entry: Any) -> None:
        if self.ahead and kind in ("letter", "publish", "spawn", "result"):
            self.inputs[kind] += 1
        if self.out_of_step:
            self.position = self.kernel.post.position
        if not (self.out_of_step and kind in ("lingers", "cleans", "cut")):
            super()._apply(kind, entry)

    def _note_mismatch(self) -> None:
        super()._note_mismatch()
        self.out_of_step = bool(self.ahead)

    def _compare(self, digest: str | None) -> None:
        try:
            super()._compare(digest)
            self.out_of_step = False
        except Diverged as difference:
            if not self.ahead:
                raise
            self.out_of_step, self.difference = True, self.difference or difference

    def _mark(self, marks: list[Mark]) -> None:
        if not self.ahead:
            super()._mark(marks)

    # Charts

    def _model(self, number: int) -> Model | None:
        for revision in self.ahead:
            number = revision.charts.get(number, number)
        return super()._model(number)

    def _changes_for(self, name: str) -> Changes:
        meant = [one.changes for one in self.ahead if any(self.recorded.names[old] == name for old in one.charts)]
        return reduce(_then, meant, NO_CHANGES)

    def _make_decoder(self, charts: Any) -> WorldDecoder:
        decoder = _RenamingDecoder(self.kernel, charts, NO_CHANGES, own_classes(self.kernel))
        decoder.changes_for = self._changes_for
        return decoder

    # Inputs

    def _read_spawn(self, content: Any, changes: Changes = NO_CHANGES) -> Callable[[], object]:
        changes = self._changes_for(self.recorded.names[content["chart"]])
        self.out_of_step |= bool(changes.rename_fields and content["data"])
        return super()._read_spawn(content, changes)

    def _post(self, actor: Actor, envelope: Envelope) -> None:
        if self.ahead and not self._is_for(actor, envelope):
            self._lose("letter")
            return
        if self.ahead and type(control := control_in(envelope)) is SetFields:
            model = actor.program.model
            if (changes := self._changes_for(model.name)).rename_fields:
                migration = Migration(actor.program, outline(model), changes)
                values = {migration.field_name(name): value for name, value in control.values.items()}
                self.out_of_step |= list(values) != list(control.values)
                envelope = control_envelope(SetFields(values), sender_of(envelope))
        super()._post(actor, envelope)

    def _is_for(self, actor: Actor, envelope: Envelope) -> bool:
        """What a detached task has sent goes by the task's number, which changed code may give to another."""
        if not isinstance(control := control_in(envelope), TaskRequest | TaskEnded):
            return actor.alive
        job = self.kernel.jobs.known.get(control.job)
        if job is None:
            return not self.out_of_step
        # By name, since the log has a copy of an actor that has stopped.
        return job.actor.name == actor.name and (job.detached or job.cleanup is not None)

    def _read_result(self, content: Any) -> Callable[[], object]:
        """Out of step, a result is only for a call by the same actor of the same function with the same arguments.

        Other arguments alone do not put it out of step, since unchanged code may pass the wall clock or a random key.
        """
        out = self.kernel.calls.out
        number, label, signature = content["call"], content.get("label"), content.get("arguments")
        if not self.ahead:
            return super()._read_result(content)
        if not self.out_of_step and number in out and label in (None, out[number].label):
            if signature not in (None, out[number].signature):
                self.doubtful[self.part, number] = out[number].label
            return super()._read_result(content)
        self.out_of_step = True
        for other in out if signature else ():
            if (out[other].label, out[other].signature) == (label, signature):
                return super()._read_result(content | {"call": other})
        self.unused[self.part, integer(number, 0)] = expect(label or "", str)
        return partial(self._lose, "result")

    def _lose(self, kind: str) -> None:
        self.out_of_step = True
        self.lost[kind] += 1

    # What it has cost

    def unmatched_calls(self) -> dict[tuple[int, int], str]:
        """The recorded calls that the world would make again or forget, but for those that were waived before."""
        calls = self.unused | (self.doubtful if self.differs else {})
        return {call: label for call, label in calls.items() if call not in self.waived}

    def refusal(self) -> Diverged:
        callers: dict[str, dict[str, None]] = {}  # by function
        for label in (calls := self.unmatched_calls()).values():
            actor, _, function = label.rpartition(" ")  # the first release recorded no label
            callers.setdefault(function, {})[actor] = None
        named = [f"{function} by {_some(list(actors))}" for function, actors in callers.items() if function]
        actors = list(dict.fromkeys(actor for actors in callers.values() for actor in actors if actor))
        first = self.difference
        error = Diverged(first.tick if first else self.tick, actors, first.agreed if first else self.checked, False)
        error.args = (
            f"cannot resume {self.file.what}: since its last snapshot at tick {self.first_tick}, it has "
            f"{len(calls):,} outside call{'s' * (len(calls) > 1)} that the present code does not make in the same way, "
            f"and so would repeat or lose ({'; '.join(named) or 'of me.call'}). Resume under the old chart and then "
            "reload the new one, as `resume(..., earlier=[old_chart])` does; or accept this with repeat_calls=True "
            "(--repeat-calls). The file is as it was",
        )
        return error

    def cost(self) -> str:
        """For the user: what has become of the stretch after the snapshot."""
        actors = self.difference.actors if self.difference else []
        more = f" and {len(actors) - 1:,} more" if len(actors) > 1 else ""
        who = f", first in the actor {actors[0]!r}{more}" if actors else ""
        cause = "the code has changed, or it depends on something that is not recorded"
        parts = [f"the resumed world differs from {self.file.what}{who}: {cause}"]
        if not self.has_played:
            return f"{parts[0]}. It goes on from the snapshot at tick {self.tick}, and no tick or input is lost"
        ticks = f"ticks {self.first_tick + 1} to {self.tick}" if self.tick > self.first_tick else "no tick"
        parts.append(
            f"From the last snapshot at tick {self.first_tick}, the present code has played {ticks} "
            f"and {self.inputs.total() - self.lost.total():,} of {self.inputs.total():,} inputs anew"
        )
        if self.lost["letter"]:
            parts.append(f"Messages that are lost, as their actor or task is gone: {self.lost['letter']:,}")
        if self.lost["result"]:
            parts.append(f"Results of me.call that are unused, so calls may be made twice: {self.lost['result']:,}")
        if self.doubtful:
            parts.append(f"Results of me.call that went to a call with other arguments: {len(self.doubtful):,}")
        if self.errors:
            parts.append(f"Errors on the way: {len(self.errors):,}, the first being {self.errors[0]!r:.200}")
        return ". ".join([*parts, "The file keeps the earlier run, which replays with the earlier code"])

"""Content inside an <initial> or a <history>, which runs only if that default is what chose the way in.

The engine does not tell a state how it was reached, so a chart with such content keeps notes in one field.
For a state the note says that it is entered by default; for a history, that it is the target; and for
`id/left`, that the state has a history to go back to. Each transition writes the notes for its own domain,
and each default for the states below it. Other charts have none of this.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, Final

from fsm_actors import limits
from fsm_actors.chart.formats.items import too_much
from fsm_actors.chart.formats.scxml.content import under
from fsm_actors.chart.formats.scxml.dialect import Script
from fsm_actors.chart.spec import Code, HookSpec, StateSpec

NOTES: Final = "scxml_entry"


class Defaults:
    def __init__(self, content: Mapping[StateSpec, Sequence[Code]]) -> None:
        self.content = content
        self.written = 0
        self.below: dict[StateSpec, list[StateSpec]] = {}  # for a state, those inside it that need a note
        around = dict.fromkeys(above for state in content for above in state.lineage() if not above.history)
        self.watched = [*around, *(child for state in around for child in state.children.values() if child.history)]
        for state in self.watched:
            for above in state.lineage()[:-1]:
                self.below.setdefault(above, []).append(state)

    def first_notes(self) -> dict[str, Any]:
        return {state.name: not state.history for state in self.watched if state.parent}

    def notes_for(self, domain: StateSpec, targets: Sequence[Any], *, moving: bool = False) -> list[str]:
        """The statements for a default, or if `moving` a transition, that enters `targets` from `domain`."""
        if domain not in self.below:
            return []
        passed = {above for target in targets for above in target.lineage()[:-1]}
        notes = {state.name: state in targets if state.history else state not in passed for state in self.below[domain]}
        self.written += len(notes)
        if self.written > limits.DOCUMENT_VALUES // 10:
            raise too_much(domain.where)
        lines = [f"{NOTES}.update({notes!r})"]
        for target in targets if moving else ():
            if target.history and target.parent is domain:  # it is not entered, so W3C runs no content
                lines += self._recall(target, domain, [])
        return lines

    def add_hooks(self, state: StateSpec) -> None:
        """Call it after adding the state's own hooks, since these run after those."""
        lines = []
        if start := [*self.notes_for(state, state.initial), *self._lines(state)]:
            lines += under(f"if {NOTES}[{state.name!r}]:", start) if state.parent else start
        histories = [child for child in state.children.values() if child.history]
        for history in histories:
            lines += under(f"if {NOTES}[{history.name!r}]:", self._recall(history, state, self._lines(history)))
        if histories:
            state.hooks += (_hook("exit", [f"{NOTES}[{state.name + '/left'!r}] = True"], state),)
        if lines:
            shown = [
                f"{owner.name if owner.history else 'initial'}: {code.body.shown}"
                for owner in (state, *histories)
                for code in self.content.get(owner, ())
                if isinstance(code.body, Script)
            ]
            state.hooks += (_hook("enter", lines, state, "; ".join(shown)),)

    def _recall(self, history: StateSpec, parent: StateSpec, content: list[str]) -> list[str]:
        restored = {state.name: False for state in self.below[parent]} if history.history == "deep" else {}
        targets = [target for target in history.default if isinstance(target, StateSpec)]
        default = [target for target in targets if not (target.history and target.parent is parent)]
        first = [*self.notes_for(parent, default), *content]
        again = [f"{NOTES}.update({restored!r})"] if restored else []
        return [*under(f"if {NOTES}[{parent.name + '/left'!r}]:", again), *under("else:", first)]

    def _lines(self, state: StateSpec) -> list[str]:
        return [line for code in self.content.get(state, ()) for line in str(code.body).split("\n")]


def _hook(kind: str, lines: list[str], state: StateSpec, shown: str = "") -> HookSpec:
    return HookSpec(kind, (Code(Script("\n".join(lines), shown), state.where),))

"""What the user says about a changed chart: its renames, and whether a loss may fall back to a default."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Final, NamedTuple

from fsm_actors.chart.data import Schema
from fsm_actors.chart.model import Model
from fsm_actors.errors import UnknownName, UsageError, suggest
from fsm_actors.persist.nested import meant_by


class Changes(NamedTuple):
    """The renames go from old to new."""

    rename_states: Mapping[str, str] | None = None
    rename_fields: Mapping[str, str] | None = None
    fallback: bool = False

    def check(self, models: list[Model], nested: bool = False) -> None:
        """A misspelt field would lose its value without a sign. `nested` allows fields of objects in the data."""
        for word, renames in (("rename_states", self.rename_states), ("rename_fields", self.rename_fields)):
            if renames and not (
                isinstance(renames, Mapping) and all(isinstance(name, str) for name in (*renames, *renames.values()))
            ):
                raise UsageError(f"{word} takes names as text, as in {{'old': 'new'}}, not {renames!r:.80}")
        for old, new in (self.rename_fields or {}).items():
            if any(has_field(model.schema, new) for model in models):
                continue
            if not meant_by(models, old, self.rename_fields or {}):
                names = [name for model in models for name in model.schema.names()]
                raise UnknownName(f"rename_fields leads to {new!r}, which is no data field{suggest(new, names)}")
            if not nested:
                raise UnknownName(f"{new!r} is a field of a nested object, which only a restore can rename")

    def check_states(self, model: Model) -> None:
        """For a reload, where a misspelt state would send actors back to a default with no way to undo that."""
        for new in (self.rename_states or {}).values():
            if not _has_state(model, new):
                hint = suggest(new, (node.path if "/" in new else node.name for node in model.nodes[1:]))
                raise UnknownName(f"rename_states leads to {new!r}, which is no state of {model.name!r}{hint}")

    def of(self, model: Model) -> Changes:
        """Without the renames that lead nowhere in this chart, and so are meant for another."""
        states = {old: new for old, new in (self.rename_states or {}).items() if _has_state(model, new)}
        fields = {old: new for old, new in (self.rename_fields or {}).items() if has_field(model.schema, new)}
        return Changes(states, fields, self.fallback)


NO_CHANGES: Final = Changes()


def _has_state(model: Model, reference: str) -> bool:
    return bool(model.root.part.finder.candidates(reference, model.root))


def has_field(schema: Schema, name: str) -> bool:
    """An included chart's data counts as one."""
    part, _, rest = name.partition(".")
    if part in schema.parts:
        return not rest or has_field(schema.parts[part][0], rest)
    return schema.open or name in schema.fields

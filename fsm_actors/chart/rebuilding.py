"""Making an instance of a model or of a plain class from saved attributes.

The values were the instance's own when they were saved. So no validator or converter is asked again: it might refuse
one that was assigned without it, or change it a second time.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping
from types import MemberDescriptorType
from typing import Any

from fsm_actors.chart import objects
from fsm_actors.chart.declarations import default_instance
from fsm_actors.errors import SnapshotError


def rebuilt(cls: Any, values: Mapping[str, Any], *, is_data: bool = False) -> Any:
    """A field that the class has gained since gets its default. Plain data gets those from its constructor."""
    if objects.is_pydantic(cls):
        return _pydantic(cls, values)
    made = default_instance(cls) if is_data else None
    made = objects.blank(cls) if made is None else made
    put(made, values)
    for field in getattr(cls, "__attrs_attrs__", ()):
        if field.name in values:
            continue
        if type(field.default).__name__ == "Factory":
            put(made, {field.name: field.default.factory(*[made] * field.default.takes_self)})
        elif objects.is_given(field.default):
            put(made, {field.name: field.default})
        elif field.init:
            raise no_value(cls, field.name)
    return made


def put(holder: Any, values: Mapping[str, Any]) -> None:
    """As `objects.fill`, but it also bypasses descriptors, which keep their values in the instance's `__dict__`."""
    cls, held = type(holder), getattr(holder, "__dict__", None)
    for name, value in values.items():
        member = getattr(cls, name, None) if held is None or name not in held else None
        if held is None or name.startswith("__") or isinstance(member, MemberDescriptorType | property):
            objects.fill(holder, {name: value})
        else:
            held[name] = value


def _pydantic(cls: Any, values: Mapping[str, Any]) -> Any:
    made = objects.blank(cls)
    held = vars(made)
    for name, info in cls.model_fields.items():  # in this order, which `model_dump` follows
        if name in values:
            held[name] = values[name]
        elif info.is_required():
            raise no_value(cls, name)
        else:
            takes_data = getattr(info, "default_factory_takes_validated_data", False)
            held[name] = info.default_factory(held) if takes_data else info.get_default(call_default_factory=True)
    objects.fill(made, {name: value for name, value in values.items() if name[:1] == "_" and value is not None})
    for name, private in cls.__private_attributes__.items():
        if name not in (getattr(made, objects.PRIVATE) or ()):
            default: Callable[[], Any] = private.default_factory or private.get_default
            if objects.is_given(value := default()):
                objects.fill(made, {objects.PRIVATE: (getattr(made, objects.PRIVATE) or {}) | {name: value}})
    getattr(made, objects.GIVEN).intersection_update([*held, *(getattr(made, objects.EXTRA) or ())])
    return made


def no_value(cls: type, name: str) -> SnapshotError:
    return SnapshotError(f"the snapshot has no value for {cls.__name__}.{name}; give that field a default")

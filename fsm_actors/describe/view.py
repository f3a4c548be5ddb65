"""The methods with which a `Machine` and an `ActorRef` describe themselves. Their code is imported on first use."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from fsm_actors.chart.handles import D
from fsm_actors.engine.view import View

if TYPE_CHECKING:
    from fsm_actors.describe.explain import Explanation


class DescribedView(View[D]):
    __slots__ = ()

    def explain(self, event: object, /, **fields: Any) -> Explanation:
        """Returns an `Explanation` of which rule would take an event and why, without sending the event."""
        from fsm_actors.describe.explain import explain

        return explain(self._me, event, fields)

    def _repr_mimebundle_(self, **_: object) -> dict[str, str]:
        from fsm_actors.describe.notebook import bundle

        return bundle(self._me.program.model, self._me)

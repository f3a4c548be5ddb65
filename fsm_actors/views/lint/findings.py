"""What lint reports."""

from __future__ import annotations

from typing import Final, Literal, NamedTuple

from fsm_actors.errors import Where

ADVICE: Final = ("random-period", "short-delay")  # notes on a choice that may well be meant; they never fail a check
CODES: Final = (
    *("invalid", "unreachable", "dead-end", "never-done", "shadowed", "always-loop", "always-outside"),
    *("pop-without-push", "unhandled-event", "near-miss", "unknown-field", "unknown-state", "unknown-resource"),
    *("needs-space", "needs-host", "no-start", "cannot-run", "unbound", "discarded-visit"),
    *ADVICE,
)


class Finding(NamedTuple):
    """An error cannot work, a warning is very likely a mistake, and a note may well be meant."""

    where: Where | None
    code: str
    message: str
    severity: Literal["error", "warning", "note"] = "warning"

    def fails(self, *, strict: bool) -> bool:
        return self.severity != "note" or (strict and self.code not in ADVICE)

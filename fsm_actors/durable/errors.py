"""The errors that several parts of a durable world give to its callers."""

from __future__ import annotations

from fsm_actors.durable.sql.database import Database, Trouble
from fsm_actors.errors import ActorStopped, OutcomeUnknown, Unavailable, UnknownName, UsageError


def unknown_actor(name: str) -> UnknownName:
    return UnknownName(f"there is no actor {name!r:.200}; spawn it first, or check the name")


def reused_key(name: str, once: str | None) -> UsageError:
    return UsageError(f"the key {once!r} of {name!r} has been used for another event; give each request its own key")


def actor_ended(name: str, purpose: str) -> ActorStopped:
    return ActorStopped(f"{name!r} ended before it could {purpose}; catch ActorStopped, or read its outcome")


def too_new(name: str, theirs: int, ours: int) -> str:
    return (
        f"{name!r} was written under version {theirs}, and this world has version {ours}. In a rolling deploy, the "
        f"newer program takes it over. After a rollback, or if `version=` was left out, give this world a version "
        f"above {theirs}"
    )


def database_error(trouble: Trouble | None, database: Database, seconds: float | None = None) -> Exception:
    """Returns the error for a caller whose transaction has failed, or who has waited for `seconds` in vain."""
    how = "failed" if seconds is None else f"did not serve a call in {seconds:g} s"
    cause = f"the database {database.label} {how}"
    cause += f" ({trouble})" if trouble else ""
    if trouble and trouble.uncertain:
        return OutcomeUnknown(f"{cause}; the call may have taken effect, so repeat it only with the same `once` key")
    if trouble and not trouble.transient and seconds is None:
        return Unavailable(f"{cause}; nothing has happened, and a repeat will fail too until that cause is mended")
    return Unavailable(f"{cause}; nothing has happened, so the call can be made again")

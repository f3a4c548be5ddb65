"""Choosing the kind of database for the path or the URL that a world was given."""

from __future__ import annotations

import os
import re
from collections.abc import Callable
from functools import partial
from typing import Any

from fsm_actors.durable.sql.database import Database
from fsm_actors.durable.sql.postgres import Postgres
from fsm_actors.durable.sql.sqlite import Sqlite
from fsm_actors.errors import UsageError


def connector(database: Any, prefix: str, lease: float, create: bool) -> Callable[[], Database]:
    """No message quotes `database`, since any text that is given there by mistake may hold a password."""
    if not isinstance(prefix, str) or not re.fullmatch(r"[a-z][a-z0-9_]{0,39}", prefix):
        raise UsageError(f"prefix takes up to 40 small letters, digits and _, with a letter first, not {prefix!r:.80}")
    text = os.fspath(database) if isinstance(database, os.PathLike) else database
    usage = "give the path of an SQLite file, or a URL that begins with postgresql://"
    if not isinstance(text, str) or text in ("", ":memory:") or "\0" in text:
        raise UsageError(f"a durable world needs a database that outlasts it; {usage}")
    is_url = text.startswith(("postgresql://", "postgres://"))
    if not is_url and re.search(r"://|^postgres(ql)?:|^file:|\b(host|dbname|user|password)\s*=", text):
        raise UsageError(f"a durable world cannot open this kind of database; {usage}")
    if is_url:
        return lambda: Postgres(text, prefix, lease)  # a `partial` would show the password in its repr
    return partial(Sqlite, os.path.abspath(text), prefix, create)

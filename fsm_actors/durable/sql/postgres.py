"""A durable world's database on a PostgreSQL server, through psycopg's sync connections.

All settings are local to a transaction and no statement is prepared, so a pooler may sit in between. Nothing is
pipelined either: the server's timeout for idle transactions would not end a client that is suspended in a pipeline.
"""

from __future__ import annotations

import re
import time
from collections.abc import Callable
from contextlib import suppress
from typing import Any, Final
from urllib.parse import unquote

import anyio

from fsm_actors.durable.sql.database import MICROSECONDS, Database, Gate, Trouble
from fsm_actors.errors import UsageError
from fsm_actors.extras import require

_LONGEST_SILENCE: Final = 5.0  # seconds after which the server takes the locks of a suspended client away
_CONNECTION_DEFAULTS: Final = {
    "application_name": "fsm_actors",
    "connect_timeout": 5,
    "keepalives_idle": 5,
    "keepalives_interval": 2,
    "keepalives_count": 3,
    "tcp_user_timeout": 15_000,
}
# By SQLSTATE: a lost connection, a race for a name, a transaction that was ended for idling or for a deadlock, too
# many clients, a lock that is taken, and a server that is stopping.
_TRANSIENT: Final = ("08", "23505", "25P03", "40", "53300", "55P03", "57")
# A failure to connect has no SQLSTATE. If the server speaks another language, a refusal is merely waited out.
_REFUSALS: Final = "password|authentication|pg_hba|does not exist|permission denied|not permitted|SSL was required"


class Postgres(Database):
    name_type = 'text COLLATE "C"'
    serial_type = "bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY"
    has_table = "SELECT 1 FROM pg_class WHERE relname = ? AND pg_table_is_visible(oid)"
    first_mail = """
        SELECT m.actor, m.id, m.due, m.message FROM ROWS(name text, horizon bigint) CROSS JOIN LATERAL
        (SELECT * FROM fsm_mail WHERE actor = r.name AND due <= r.horizon ORDER BY due, id LIMIT ?) m"""
    exclusive = "SELECT pg_advisory_xact_lock(hashtext('fsm_format'))"
    announce = "SELECT pg_notify('fsm_work', '')"

    def __init__(self, url: str, prefix: str, lease: float) -> None:
        super().__init__(prefix)
        self._psycopg = require("psycopg", "postgres")
        self.errors = self._psycopg.Error
        options, secrets = _options_in(url), _passwords_in(url)
        self.label = "postgresql://" + ":".join(filter(None, map(options.get, ("host", "port"))))
        self.label += "/" + options.get("dbname", "")
        options = {**_CONNECTION_DEFAULTS, **options, "client_encoding": "utf8"}
        # The password is kept in closures, where no dump of this object's attributes shows it.
        self._connect: Callable[[], Any]
        self._hide: Callable[[str], str]
        self._connect = lambda: self._psycopg.connect(autocommit=True, prepare_threshold=None, **options)
        self._hide = lambda text: re.sub("|".join(map(re.escape, secrets)), "***", text) if secrets else text
        self._offset = time.time() - time.monotonic()  # from this machine's steady clock to the server's time

        # Every statement has an index that suits it. With no statistics, or stale ones, the planner might not use it.
        settings = dict.fromkeys(("enable_seqscan", "enable_hashjoin", "enable_mergejoin", "enable_bitmapscan"), "off")
        silence = round(1000 * min(max(lease, 1.0), _LONGEST_SILENCE))
        settings |= {"jit": "off", "lock_timeout": "200", "idle_in_transaction_session_timeout": str(silence)}
        self._preamble = "SELECT extract(epoch FROM clock_timestamp())::float8, " + ", ".join(
            f"set_config('{name}', '{value}', true)" for name, value in settings.items()
        )
        self._preamble += """, CASE current_setting('synchronous_commit')
            WHEN 'off' THEN set_config('synchronous_commit', 'on', true) END"""

    def now(self) -> int:
        return round((time.monotonic() + self._offset) * MICROSECONDS)

    def connect(self) -> Any:
        return self._connect()

    def begin(self, connection: Any, gate: Gate | None) -> int:
        level = "REPEATABLE READ READ ONLY" if gate is None else "READ COMMITTED"
        before = time.monotonic()
        cursor = connection.execute(f"BEGIN ISOLATION LEVEL {level}; {self._preamble}")
        after = time.monotonic()
        cursor.nextset()
        now: float = cursor.fetchone()[0]
        self._offset = min(max(self._offset, now - after), now - before)  # the least change that fits this reading
        return round(now * MICROSECONDS)

    def trouble(self, error: Exception, committing: bool) -> Trouble:
        state = getattr(error, "sqlstate", None)
        transient = state.startswith(_TRANSIENT) if state else isinstance(error, self._psycopg.OperationalError)
        cause = self._hide(str(error)).strip().partition("\n")[0]  # the further lines may quote the data
        trouble = Trouble(cause or type(error).__name__, transient=transient, uncertain=committing)
        trouble.is_unreachable = state is None
        trouble.is_refused = state is None and bool(re.search(_REFUSALS, cause))
        return trouble

    def cell(self, place: int, kind: str) -> str:
        return f"(value ->> {place})::{kind}"

    def elements(self) -> str:
        return "jsonb_array_elements(%s::jsonb)"

    def in_dialect(self, statement: str) -> str:
        """An array is always looked up in the index, whereas a join may scan a queue that was empty a moment ago."""
        statement = re.sub(r"(?<=[a-z]) IN (\(SELECT \w+ FROM ROWS\([^)]*\)\))", r" = ANY (ARRAY\1)", statement)
        return statement.replace("?", "%s")

    async def listen(self, on_work: Callable[[], object]) -> None:
        """This only saves time. What is announced while the connection is down is found by the next poll."""
        while True:
            with suppress(self.errors, OSError):
                connection = await self.in_thread(self._subscribe)
                try:
                    while True:
                        await anyio.wait_readable(connection.fileno())
                        connection.pgconn.consume_input()  # which never waits
                        while connection.pgconn.notifies():
                            on_work()
                finally:
                    connection.close()
            await anyio.sleep(1)

    def _subscribe(self) -> Any:
        connection = self.connect()
        try:
            connection.execute(self.translate("LISTEN fsm_work"))
        except BaseException:
            connection.close()
            raise
        return connection


def _options_in(url: str) -> dict[str, Any]:
    """libpq's own complaints about a URL can quote its password, and so can those about a host that it has misread."""
    user = url.partition("://")[2].rpartition("@")[0]
    if not (":" in user and re.search("[@/]", user)):
        with suppress(require("psycopg", "postgres").Error, ValueError):
            options: dict[str, Any] = require("psycopg.conninfo", "postgres").conninfo_to_dict(url)
            if re.fullmatch(r"[\d,]*", options.get("port", "")):
                return options
    raise UsageError(
        "the database's URL is malformed; write it as postgresql://user:password@host:5432/name, and percent-encode "
        "any @, /, % or space in its parts"
    )


def _passwords_in(url: str) -> list[str]:
    """Returns the URL's passwords, both percent-encoded and decoded, the longest first."""
    written = [url.partition("://")[2].rpartition("@")[0].partition(":")[2], *re.findall(r"password=([^&]*)", url)]
    return sorted({form for text in written for form in (text, unquote(text)) if form}, key=len, reverse=True)

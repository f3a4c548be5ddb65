"""A stand-in for a payment provider, with a ledger of its own in an SQLite file.

The first request with a key decides that key's outcome for good, and each later one gets the same answer. A real
provider needs to offer no more than that.
"""

import sqlite3
from contextlib import closing

CARDS = ("good", "declined", "flaky")


class Provider:
    """An answer is `{"receipt": ...}` or `{"refusal": ...}`. Any number of processes can share one ledger."""

    def __init__(self, path):
        self.path = path
        self._execute("CREATE TABLE IF NOT EXISTS ledger (key text PRIMARY KEY, cents integer, refusal text)")

    def charge(self, key, cents, card):
        """With the card "flaky", the money is taken and the first answer is lost."""
        is_first = self._decide(key, cents, "the card was declined" if card == "declined" else None)
        if is_first and card == "flaky":
            raise TimeoutError("no answer came")
        return self._answer(key)

    def void(self, key):
        """Refuses any charge with this key that is still to come. One that has been made stands."""
        self._decide(key, 0, "the payment came too late")
        return self._answer(key)

    def charges(self):
        """The cents that were taken, by key."""
        return dict(self._execute("SELECT key, cents FROM ledger WHERE refusal IS NULL"))

    def _decide(self, key, cents, refusal):
        return bool(self._execute("INSERT OR IGNORE INTO ledger VALUES (?, ?, ?) RETURNING key", key, cents, refusal))

    def _answer(self, key):
        [(number, refusal)] = self._execute("SELECT rowid, refusal FROM ledger WHERE key = ?", key)
        return {"refusal": refusal} if refusal else {"receipt": f"R-{number}"}

    def _execute(self, statement, *values):
        with closing(sqlite3.connect(self.path, timeout=10)) as connection, connection:
            return connection.execute(statement, values).fetchall()

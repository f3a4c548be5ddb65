"""What must hold after a fault run: the accounts' ledgers agree with each other, and with the tellers' journals."""

import json
from collections import Counter, defaultdict

import pytest

from tests.durable.bank import BEAT, BEATS, OPENING_BALANCE


class Audit:
    """`accounts` are readings under version 2, `set_aside` is all that was, and `records` are the journals' lines."""

    def __init__(self, accounts, set_aside, records):
        self.accounts, self.set_aside = {one.name: one for one in accounts}, set_aside
        self.ledgers = {one.name: list(map(json.loads, one.data.ledger.splitlines())) for one in accounts}
        self.records = defaultdict(list)
        for record in records:
            self.records[record["kind"]].append(record)
        self.requests = {call["request"]["id"]: call["request"] for call in self.records["call"]}
        self.attempts = Counter(call["request"]["id"] for call in self.records["call"])
        self.outcomes = defaultdict(list)
        for record in self.records["outcome"]:
            self.outcomes[record["id"]].append(record)
        self.effects = defaultdict(list)  # by the id of a request: its account and its place in that ledger
        for name, place, entry in self.entries("debit", "refused", "wire"):
            if entry.get("style") != "wired":
                self.effects[entry["id"]].append((name, place))
        for item in set_aside:
            if item.sender is None:
                self.effects[item.event.id].append((item.actor, item.id))

    def entries(self, *kinds):
        for name, ledger in self.ledgers.items():
            yield from ((name, place, entry) for place, entry in enumerate(ledger) if entry["kind"] in kinds)

    def check(self):
        self.calls_took_effect_once()
        self.replies_tell_the_ledger()
        self.calls_kept_their_order()
        self.mail_came_once_and_in_order()
        self.balances_are_right()
        self.timers_fired_once()
        self.tasks_ended_once()
        self.failing_mail_was_set_aside_once()
        self.old_code_left_new_accounts_alone()

    def calls_took_effect_once(self):
        assert self.effects.keys() <= self.requests.keys()
        for id, request in self.requests.items():
            told = Counter(record["outcome"] for record in self.outcomes[id])
            is_denied = told["Unavailable"] + told["Forged"] == self.attempts[id]
            allowed = [1] if told["acknowledged"] else [0] if is_denied else [0, 1]
            assert len(self.effects.get(id, ())) in allowed, (request, told, self.effects.get(id))
        assert {record["account"] for record in self.records["opened"]} <= self.accounts.keys()

    def replies_tell_the_ledger(self):
        for record in self.records["outcome"]:
            if record["outcome"] == "acknowledged" and self.requests[record["id"]]["verb"] == "ask":
                [(name, place)] = self.effects[record["id"]]
                balance = OPENING_BALANCE + sum(entry["gain"] for entry in self.ledgers[name][: place + 1])
                assert record["reply"] == [place, balance], record

    def calls_kept_their_order(self):
        """That of one caller to one account. Wires have an order of their own, since they are deferred."""
        places = defaultdict(list)
        for record in self.records["outcome"]:
            request = self.requests[record["id"]]
            if record["outcome"] == "acknowledged" and record["teller"] != "auditor" and request["caller"]:
                places[request["caller"], request["account"], request["event"]] += self.effects[record["id"]]
        for pair, found in places.items():
            assert found == sorted(found), pair

    def mail_came_once_and_in_order(self):
        sent, received = defaultdict(list), defaultdict(list)
        for name, _, entry in self.entries("debit"):
            sent[name, entry["to"], entry["style"] == "delayed"].append((entry["id"], -entry["gain"]))
        for name, _, entry in self.entries("credit"):
            received[entry["sender"], name, entry["delayed"]].append((entry["id"], entry["gain"]))
        for pair in sent.keys() | received.keys():
            assert received[pair] == sent[pair], pair

    def balances_are_right(self):
        for name, ledger in self.ledgers.items():
            assert self.accounts[name].data.cents == OPENING_BALANCE + sum(entry["gain"] for entry in ledger), name
        total = sum(account.data.cents for account in self.accounts.values())
        assert total == len(self.accounts) * (OPENING_BALANCE + BEATS)

    def timers_fired_once(self):
        for name, ledger in self.ledgers.items():
            times = [entry["time"] for entry in ledger]
            assert times == sorted(times), name
            beats = [entry["time"] - times[0] for entry in ledger if entry["kind"] in ("opened", "interest")]
            assert beats == pytest.approx([BEAT * number for number in range(BEATS + 1)], abs=1e-5), name
            assert self.accounts[name].states == ["age/grown", "wires/ready"], name

    def tasks_ended_once(self):
        """Each wire is followed by the result of one of its own runs, before the next begins."""
        runs = [record["run"] for record in self.records["run"]]
        for name, ledger in self.ledgers.items():
            steps = [entry for entry in ledger if entry["kind"] == "wire" or "result" in entry]
            assert len(steps) % 2 == 0, name
            for start, end in zip(steps[::2], steps[1::2], strict=True):
                assert (start["kind"], end["result"][0]) == ("wire", start["id"]) and end["result"] in runs, name
        assert {id for id, _ in runs} == {entry["id"] for _, _, entry in self.entries("wire")}

    def failing_mail_was_set_aside_once(self):
        assert not list(self.entries("forgery"))
        expected = Counter()
        for name, _, entry in self.entries("debit"):
            if entry["style"] == "beside a forgery":
                expected[name, entry["to"], entry["id"], "Forged"] += 1
                expected[name, "no one", entry["id"], "UnknownName"] += 1
        found = [(item.sender, item.actor, item.event.id, item.error.partition(":")[0]) for item in self.set_aside]
        assert Counter(item for item in found if item[0]) == expected
        assert {(self.requests[id]["event"], error) for sender, _, id, error in found if not sender} <= {
            ("forgery", "Forged")
        }

    def old_code_left_new_accounts_alone(self):
        for name, ledger in self.ledgers.items():
            versions = [entry["version"] for entry in ledger]
            assert versions == sorted(versions) and self.accounts[name].data.audited == versions.count(2), name

    def tally(self):
        """How much happened, and how much of it was cut short."""
        tally = Counter(record["outcome"] for record in self.records["outcome"])
        for id in self.requests:
            if not self.outcomes[id]:
                tally["unanswered, with effect" if id in self.effects else "unanswered, without effect"] += 1
        tally["repeated calls"] = self.attempts.total() - len(self.attempts)
        tally["repeated tasks"] = len(self.records["run"]) - len(list(self.entries("wire")))
        tally["set aside"] = len(self.set_aside)
        versions = [{entry["version"] for entry in ledger} for ledger in self.ledgers.values()]
        tally["accounts of both versions"] = versions.count({1, 2})
        return tally

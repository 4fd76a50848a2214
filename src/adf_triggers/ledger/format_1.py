"""Ledger format 1, which had an entry for each object in Azure, and its migration to records."""

from collections.abc import Callable, Iterable
from datetime import datetime
from typing import Literal

from pydantic import BaseModel, Field

from adf_triggers.ledger import record as new
from adf_triggers.ledger.transitions import UNDER_WAY
from adf_triggers.model.names import ByName

BREAKER_HOLD = "adf-triggers-breaker-"


class _Debt(BaseModel):
    since: datetime | None = None


class _Halt(new.Halt):
    kind: Literal["stopped", "disabled", "paused", "tripped"]
    pending: bool = False


class _Gap(new.Span):
    waiting: bool = False


class _Hold(BaseModel):
    name: str
    scope: str
    since: datetime
    closed: datetime | None = None
    waiting: bool = False


class _Workflow(BaseModel):
    title: str
    enabled: bool
    debt: bool = False
    halt: _Halt | None = None


class _Entry(BaseModel):
    name: str
    title: str
    former: list[str] = []
    origin: str | None = None
    enabled: bool
    modified: datetime | None = None
    started: datetime | None = None
    debt: _Debt | None = None
    halt: _Halt | None = None
    gaps: list[_Gap] = []
    holds: list[_Hold] = []
    sent: list[new.Sent] = []
    filled: list[new.Filled] = []
    known_trips: list[str] = []
    follows: str | None = None
    retired: bool = False
    reborn: str | None = None
    verbatim: bool = False
    start: datetime | None = None
    until: datetime | None = None
    declared_start: datetime | None = None
    pinned: bool = False


class _Ledger(new.Ledger):
    entries: dict[str, _Entry] = Field(default_factory=dict)
    workflows: dict[str, _Workflow] = Field(default_factory=dict)
    pause: new.Halt | None = None


Context = Callable[[new.Record], new.Record]
"""Adds what format 1 left out: a record's policy, whether it is guarded, and the calls that it has sent."""


def migrate(content: bytes, now: datetime, context: Context) -> new.Ledger:
    old = _Ledger.model_validate_json(content)
    ledger = new.Ledger(freeze=old.pause, pipelines=old.pipelines, consents=old.consents, secrets=old.secrets)
    apps = {
        name: _Entry(name=name, started=now, **dict(app) | {"debt": _Debt() if app.debt else None})
        for name, app in old.workflows.items()
    }
    for entries in _families([*old.entries.values(), *apps.values()]):
        record = _record(entries, apps.keys(), now)
        while record.id in ledger.records:  # Two triggers could share their markers.
            record.id += "~"
        ledger.records[record.id] = context(record)
    return ledger


def _families(entries: list[_Entry]) -> Iterable[list[_Entry]]:
    """The entries of each trigger. They share a title, or one has taken over from another or is about to."""
    titles = ByName((entry.name, entry.title.lower()) for entry in entries)
    heirs = ByName((name, entry) for entry in entries if not entry.retired for name in entry.former)
    families: dict[str, list[_Entry]] = {}
    for entry in sorted(entries, key=lambda entry: (entry.until is None, entry.until, not entry.retired)):
        heir = heirs.get(entry.name) if entry.retired or entry.until else None
        title = titles.get(entry.follows) if entry.follows else heir and heir.title.lower()
        families.setdefault(title or entry.title.lower(), []).append(entry)
    return families.values()


def _record(entries: list[_Entry], apps: Iterable[str], now: datetime) -> new.Record:
    head = next((entry for entry in reversed(entries) if not entry.retired and not entry.follows), entries[-1])
    record = new.Record(
        id=(head.origin or head.title).lower(),
        title=head.title,
        enabled=head.enabled,
        overridden=not head.enabled and bool(head.debt or (head.halt and head.halt.kind in new.RESUMABLE)),
        generations=[_generation(entry, head, now, in_logic=entry.name in apps) for entry in entries],
        modified=head.modified,
        sent=[one for entry in entries for one in entry.sent],
        filled=[one for entry in entries for one in entry.filled],
        trips_after=head.started,
        former_titles=[name.lower() for name in head.former],
        former_names={name: now for name in head.former if all(name != entry.name for entry in entries)},
    )
    if (halt := head.halt) and halt.kind != "disabled":
        record.halts[halt.kind] = new.Halt(since=halt.since, reason=halt.reason, run=halt.run)
    if "tripped" not in record.halts:  # Otherwise those are the runs that `resume` must repeat.
        record.known_trips = dict.fromkeys(head.known_trips, now)
    if holds := [hold for entry in entries for hold in entry.holds]:
        record.journal = new.Journal(key="", holds={hold.name: "" if hold.closed else hold.scope for hold in holds})
    record.outages = _outages(head, holds, now)
    return record


def _generation(entry: _Entry, head: _Entry, now: datetime, *, in_logic: bool) -> new.Generation:
    phase: new.Phase = "remaking" if entry.reborn else "steady"
    if entry.follows or entry.retired or not (entry is head or entry.until):
        phase = "making" if entry.follows else "retiring"
    stopping = entry.halt is not None and entry.halt.pending
    windows = entry.start and new.Windows.model_validate(entry, from_attributes=True)
    return new.Generation(
        name=entry.name,
        runtime="logic" if in_logic else "factory",
        phase=phase,
        on=stopping or (entry.enabled and not (entry.halt or entry.debt or entry.follows or entry.retired)),
        starting=now if entry.debt else None,
        stopping=now if stopping else None,
        replaces=entry.reborn,
        started=entry.started,
        verbatim=entry.verbatim,
        windows=windows or None,
    )


def _outages(head: _Entry, holds: list[_Hold], now: datetime) -> list[new.Outage]:
    found = [
        new.Outage(cause="deploy", start=gap.start, end=gap.end, owed=True, looked=gap.waiting) for gap in head.gaps
    ]
    held_since = min((hold.since for hold in holds), default=None)
    going: new.Outage | None
    if head.halt:
        cause: new.Cause = "stopped" if head.halt.kind == "disabled" else head.halt.kind
        owed = cause == "tripped" or (cause == "paused" and bool(holds))
        going = new.Outage(cause=cause, start=head.halt.since, owed=owed)
    elif head.debt and head.debt.since:
        going = new.Outage(cause="deploy", start=head.debt.since, owed=True)
    else:
        going = None if head.enabled and not head.debt else new.Outage(cause="stopped", start=now)
    if held_since:
        end = going.start if going else now
        found.append(
            new.Outage(
                cause="deploy",
                start=min(held_since, end),
                end=end,
                stopped=end,
                since=held_since - UNDER_WAY,
                owed=True,
            )
        )
    return [*found, *([going] if going else [])]

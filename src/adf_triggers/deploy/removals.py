"""Deletions that need consent, and the `remove` patterns that give it."""

import json
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field
from datetime import timedelta

from adf_triggers.azure.errors import or_else
from adf_triggers.azure.service import RETENTION
from adf_triggers.azure.together import each
from adf_triggers.catchup import journal
from adf_triggers.catchup.reading import read
from adf_triggers.catchup.schedules import most_owed
from adf_triggers.kinds.specs import EventSpec, TumblingSpec
from adf_triggers.ledger.record import EVENT_KINDS, Generation, Outage, Record, Span
from adf_triggers.lifecycle.decisions import head_of
from adf_triggers.model.findings import Finding, Location
from adf_triggers.model.names import ByName, matches
from adf_triggers.planning.steps import Observed, Plan
from adf_triggers.runtimes.factory import QUERY_LAG
from adf_triggers.runtimes.interface import Live
from adf_triggers.runtimes.stack import Stack
from adf_triggers.runtimes.windows_run import history

RULE = "guarded-removal"
_FEW = 2
_SHOWN = 10


@dataclass(frozen=True)
class Consent:
    """A pattern in the settings serves one deletion. It is then kept with the names that it covered, until they go."""

    settings: Collection[str] = ()
    command: Collection[str] = ()
    """Given for this run alone."""
    used: Mapping[str, list[str]] = field(default_factory=dict)

    def covers(self, label: str) -> bool:
        return any(_fits(label, pattern) for pattern in self.command) or any(
            self._serves(pattern, label) for pattern in self.settings
        )

    def _serves(self, pattern: str, label: str) -> bool:
        return label.lower() in self.used[pattern] if pattern in self.used else _fits(label, pattern)

    def after(self, labels: Collection[str]) -> dict[str, list[str]]:
        """What `used` is to be once these are being deleted."""
        # One that names no deletion is spent too, or it would lie in wait for a dropped file.
        return {one: sorted(label.lower() for label in labels if self._serves(one, label)) for one in self.settings}

    def idle(self, labels: Collection[str], location: Location | None) -> list[Finding]:
        """A warning for each pattern that consents to none of these deletions."""
        return [
            Finding(RULE, "warning", f"`remove: {json.dumps([pattern])}` {why}. Take it out.", None, location)
            for pattern in self.settings
            if not any(self._serves(pattern, label) for label in labels)
            for why in ["has been used, and consents to nothing more" if pattern in self.used else "names no deletion"]
        ]


def _fits(label: str, pattern: str) -> bool:
    """All but triggers have labels such as `pipeline/load`, and may be named with or without the kind."""
    return matches(label, pattern) or matches(label.rpartition("/")[2], pattern)


def how_to_consent(labels: Iterable[str], verb: str) -> str:
    named = sorted(labels)
    patterns = named if len(named) <= _SHOWN else ["*"]
    return (
        f"To go ahead, set `adf-triggers:remove: {json.dumps(patterns)}` in the stack's settings, "
        f"or give `adf-triggers {verb}` --remove with a name or glob."
    )


def some_of(labels: Iterable[str]) -> str:
    named = sorted(labels)
    return ", ".join(named[:_SHOWN]) + (f" and {len(named) - _SHOWN:,} more" if named[_SHOWN:] else "")


def judge(deleted: Collection[str], total: int, waiting: Mapping[str, str], consent: Consent) -> list[Finding]:
    """`total` counts the stack's triggers before the deploy. `waiting` says what would be lost with each."""
    sweeping = len(deleted) == total or len(deleted) > max(_FEW, total / 2)
    unasked = [title for title in deleted if not consent.covers(title)]
    found = [
        Finding(RULE, "error", f"{verb} it would lose {what}. {how_to_consent([title], 'up')}", title)
        for title, what in waiting.items()
        if not consent.covers(title)
        for verb in ["deleting" if title in deleted else "this change of"]
    ]
    if sweeping and unasked:
        share = "every trigger" if len(deleted) == total else f"{len(deleted):,} of the {total:,} triggers"
        message = f"This would delete {share} of the stack: {some_of(unasked)}. Was a file dropped by mistake?"
        found.append(Finding(RULE, "error", f"{message} {how_to_consent(unasked, 'up')}"))
    return found


async def waiting_work(stack: Stack, deleted: list[Record], plan: Plan, observed: Observed) -> dict[str, str]:
    """In words, by title: what would be lost with these triggers, and with changes that leave no way to run it."""
    losing = {record.id: record for record in deleted}
    for record_id, declared in plan.declarations.items():
        old, new = observed.records.get(record_id), declared.policy
        is_other_kind = old and old.policy.kind != new.kind and not (old.takes_events and new.kind in EVENT_KINDS)
        if old and old.head and (is_other_kind or (new.catch_up == "none" != old.policy.catch_up)):
            losing[record_id] = old

    async def look(record_id: str) -> str:
        record, live = losing[record_id], observed.seen[record_id].live
        spans = [Span(start=one.start, end=one.end or stack.now) for one in _off(record)]
        kept = [one for one in record.generations if one.key in live and one.in_service and one.key not in plan.steps]
        facts = {
            "its held events": await _holds_events(stack, record, live),
            "the firings that it has missed": any(
                most_owed(record, one.spec, span) for one in live.values() for span in spans
            ),
            "windows that are due": any([await _has_due_windows(stack, record, one, live[one.key]) for one in kept]),
            "the record of its tripped breaker": "tripped" in record.halts and record_id not in plan.declarations,
        }
        return " and ".join(what for what, is_so in facts.items() if is_so)

    return {losing[record_id].title: what for record_id, what in (await each(losing, look)).items() if what}


async def holding_events(stack: Stack, plan: Plan, observed: Observed) -> list[str]:
    """The titles of the triggers whose held events would go with the whole stack."""
    records = observed.records
    going = [key for key, record in records.items() if not any(one.key in plan.released for one in record.generations)]
    holds = await each(going, lambda key: _holds_events(stack, records[key], observed.seen[key].live))
    return [records[key].title for key in going if holds[key]]


def _off(record: Record) -> list[Outage]:
    return [one for one in record.outages if one.owed or (one.cause == "paused" and not one.end)]


async def _holds_events(stack: Stack, record: Record, live: ByName[Live]) -> bool:
    """One that we may not count is taken to hold some."""
    return bool(await or_else(_keeps_events(stack, record, live), {403: bool(_off(record))}))


async def _keeps_events(stack: Stack, record: Record, live: ByName[Live]) -> bool:
    """Those that came late or were too large for a queue are owed too."""
    if await journal.pending(stack, record.journal):
        return True
    head = head_of(record, live)
    if not (head and isinstance(head.spec, EventSpec) and any(one.owed for one in record.outages)):
        return False
    reading = await read(stack, record, head.spec, wait=False)
    return bool(reading.that_are("due", "rejected", "unknown") or (record.outage and reading.that_are("coming")))


async def _has_due_windows(stack: Stack, record: Record, generation: Generation, live: Live) -> bool:
    if not isinstance(spec := live.spec, TumblingSpec):
        return False
    past = await history(stack.service, generation.runner)
    since = past.resume_at(spec.grid.start)
    if live.running and not past.reached:
        since = max(since, stack.now - RETENTION)  # The service has forgotten the runs of earlier ones.
    lag = timedelta(seconds=QUERY_LAG * live.running)
    return bool((past.reached or record.has_run) and spec.count_due(since, stack.now - lag))

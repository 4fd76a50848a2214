"""Where live triggers stand against their records: what a deploy repairs, and what it only reports."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from datetime import datetime

from adf_triggers import system
from adf_triggers.catchup.schedules import backfill_command, owed
from adf_triggers.kinds.schedule import UnknownFiringsError
from adf_triggers.ledger import events as e
from adf_triggers.ledger.record import Halt, Record
from adf_triggers.ledger.transitions import apply
from adf_triggers.lifecycle import decisions as d
from adf_triggers.model.findings import Finding
from adf_triggers.model.settings import is_check
from adf_triggers.model.times import format_time
from adf_triggers.planning.steps import Observed, Plan, Repair, Step

_HALTS = {"stopped": "stopped", "outside": "stopped", "paused": "paused", "tripped": "stopped by its breaker"}
_UPDATE = "update its record"


def strays(record: Record, plan: Plan, observed: Observed) -> list[str]:
    """The generations that leave the plan and that the engine does not know, so that deleting them falls to us."""
    return [
        one.key
        for one in record.generations
        if one.key not in plan.steps and one.key not in observed.managed and one.key not in plan.released
    ]


def mending(record: Record, plan: Plan, observed: Observed, now: datetime, freeze: Halt | None) -> list[e.Event]:
    """What to tell a record while none of its writes is under way."""
    steps, events = plan.by_record.get(record.id, []), list[e.Event]()
    for step in steps:
        generation = record.generation(step.name)
        # A new Logic App may not run before it has its grant, which only its own step knows.
        if not step.writes and not (step.runtime == "logic" and generation and generation.phase == "making"):
            events += plan.written(step, now, freeze)
    writing = {step.key for step in steps if step.writes}
    for one in record.generations:
        if one is record.head and writing and one.key not in plan.steps:  # It runs until its successor is there.
            events.append(e.Abandoned(now, one.name))
        elif one.key in strays(record, plan, observed):
            events.append(e.Retired(now, one.name))
        elif one.key in writing or one.key in plan.released:
            events.append(e.Abandoned(now, one.name))
    return events


def doomed(record: Record, plan: Plan, observed: Observed) -> list[str]:
    """The strays that have nothing left to run. A record with no head keeps them, or it would count as removed."""
    is_succeeded = any(step.writes for step in plan.by_record.get(record.id, []))
    return [
        key for key in strays(record, plan, observed) if not is_succeeded or (record.head and record.head.key != key)
    ]


def repairs(plan: Plan, observed: Observed) -> list[Repair]:
    stored, found = observed.ledger.records if observed.ledger else {}, []
    waits_for_a_write: set[str] = set()
    for key, needed in plan.in_order():
        if any(plan.steps[other].writes or other in waits_for_a_write for other in needed):
            waits_for_a_write.add(key)
    for record in observed.records.values():
        steps = plan.by_record.get(record.id, [])
        writes = any(step.writes for step in steps)
        record = steps[-1].record if steps else record
        after = apply(record, *mending(record, plan, observed, observed.now, observed.freeze))
        seen = replace(observed.seen[record.id], doomed=doomed(record, plan, observed))
        is_left_to_engine = not steps and record.generations and not seen.doomed
        todo = [] if is_left_to_engine else list(d.actions(after, seen))
        journaling = [
            one for one in todo if isinstance(one, d.Point) or (isinstance(one, d.CatchUp) and seen.events_wait)
        ]
        early: list[str | None] = [*_changes(stored.get(record.id), observed.records[record.id], after, plan)]
        early += [_in_words(one, record, after) for one in todo if one not in journaling]
        if steps and not writes:
            early += _unfinished_switches(stored.get(record.id), after, todo)
        late = [d.in_words(one) for one in journaling if not writes]
        if words := list(dict.fromkeys(filter(None, [*early, *late]))):
            what = ", ".join(one for one in words if one != _UPDATE) or _UPDATE
            follows = any(step.key in waits_for_a_write for step in steps) and not writes
            is_early = any(early) and (not follows or record.should_run)
            chores = (d.in_words(one) for one in todo if not isinstance(one, d.Switch | d.Delete))
            told = [one for one in dict.fromkeys(chores) if one and one in words]
            found.append(Repair(record.id, after.title, what, is_early, follows or bool(late), told))
    return found


def _in_words(action: d.Action, before: Record, after: Record) -> str | None:
    if not isinstance(action, d.Switch):
        return d.in_words(action)
    is_for_a_write = before.enabled == after.enabled and after.should_run and not action.on
    return None if is_for_a_write else f"{d.in_words(action)} ({why_switched(before, after)})"


def _unfinished_switches(stored: Record | None, after: Record, todo: list[d.Action]) -> Iterator[str]:
    """While a stop or start stays announced, one in the portal is taken for it, and undone."""
    for one in after.generations:
        if one.in_service and stored and (was := stored.generation(one.name)) and (was.stopping or was.starting):
            switches = [each.on for each in todo if isinstance(each, d.Switch) and each.name == one.name]
            restarts = after.wants_on(one) and switches == [False]
            yield "stop and start (owed by an earlier deploy)" if restarts else _UPDATE


def why_switched(before: Record, after: Record) -> str:
    if before.enabled != after.enabled:
        return f"enabled: {str(after.enabled).lower()}"
    return "owed by an earlier deploy" if after.should_run else "it is meant to be off"


def _changes(stored: Record | None, noted: Record, after: Record, plan: Plan) -> Iterator[str]:
    """A stop in the portal is worth no write: it shows as long as it lasts. A start ends what the record says."""
    if not stored:
        yield "begin its record"
    elif any(one.key in plan.released for one in after.generations):
        yield "release"
    elif noted.halts.keys() - {"outside"} - stored.halts.keys():
        yield "note that its breaker has tripped" if "tripped" in noted.halts else "note that it is paused"
    elif stored.halts.keys() - noted.halts.keys() or _were_on(noted) - _were_on(stored):
        yield "note that someone has started it"
    elif _kept_facts(after) != _kept_facts(noted) or _kept_facts(noted) != _kept_facts(stored):
        yield _UPDATE


def _were_on(record: Record) -> set[str]:
    return {one.key for one in record.generations if one.on}


def _kept_facts(record: Record) -> object:
    generations = [(one.key, one.phase, one.windows, one.verbatim) for one in record.generations]
    return record.title, record.enabled, record.policy, record.digest, record.guarded, record.journal, generations


def warnings(plan: Plan, observed: Observed) -> Iterator[Finding]:
    if not observed.ledger and (
        known := [key for key in plan.steps if key in observed.managed and key in observed.live]
    ):
        yield Finding(
            "ledger-lost",
            "warning",
            f"The stack's records are gone from the factory. They are made anew for {len(known)} triggers, and none is "
            "started or stopped on that account. Held events are found again. Other pauses, owed starts and missed "
            "firings are no longer known: run `adf-triggers doctor`.",
        )
    for *_, step in plan.by_record.values():
        for rule, message in () if is_check(step.name) else _remarks(step, plan, observed):
            yield step.wanted.finding(rule, message, severity="warning")


def _remarks(step: Step, plan: Plan, observed: Observed) -> Iterator[tuple[str, str]]:
    record, title, freeze = step.record, system.quoted(step.wanted.title), observed.freeze
    after = apply(record, *plan.declared(step, observed.now, freeze))
    if record.removed and record.last:
        yield (
            "returning",
            f"it was removed at {format_time(record.removed)}, and takes up its stops, markers and windows.",
        )
    if after.enabled and after.halt:
        kind, halt = after.halt
        when = "" if kind == "outside" else f" at {format_time(halt.since)}" + f" ({halt.reason})" * bool(halt.reason)
        advice = f"To run it: `adf-triggers {'resume' if after.resumable else 'start'} {title}`."
        yield "run-state", f"it was {_HALTS[kind]}{when} and stays Stopped, although `enabled` is true. {advice}"
    elif after.overridden and after.should_run:
        yield "run-state", "it was started by hand and stays Started, although `enabled` is false."
    elif "outside" in record.halts and after.should_run:
        yield "run-state", "it was stopped outside adf-triggers, and is started since `enabled` has become true."
    live = d.head_of(record, observed.live)
    for gap in (one for one in record.backlog if one.looked or not record.should_run):
        with suppress(UnknownFiringsError):  # This deploy mends that.
            if live and (missed := len(owed(record, live.spec, gap.span))):
                advice = f"Run `{backfill_command(step.wanted.title, gap.span)}`."
                yield "unfilled-gap", f"{missed} missed firings have not been run. {advice}"
    yield from (("unfilled-gap", message) for message in observed.leftovers.get(record.id, []))

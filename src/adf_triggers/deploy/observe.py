"""Looking at Azure for a plan, with as few calls as will do."""

import asyncio
from collections.abc import Collection, Mapping
from datetime import datetime

from adf_triggers.azure import resources
from adf_triggers.azure.errors import or_else
from adf_triggers.azure.together import each
from adf_triggers.catchup import events, journal
from adf_triggers.catchup.reading import read
from adf_triggers.catchup.verdicts import LETTERS_END
from adf_triggers.deploy import listeners
from adf_triggers.kinds.specs import EventSpec, TumblingSpec
from adf_triggers.ledger.events import Looked
from adf_triggers.ledger.format import JOURNAL_LIFE
from adf_triggers.ledger.record import Record, Runner
from adf_triggers.lifecycle import looking
from adf_triggers.lifecycle.decisions import Seen, head_of, noted
from adf_triggers.model.declared import Project
from adf_triggers.model.fields import Json
from adf_triggers.model.names import ByName
from adf_triggers.model.times import EPOCH
from adf_triggers.planning.checks import check_name
from adf_triggers.planning.hand_edits import hand_edits
from adf_triggers.planning.identity import neighbours_of, owned
from adf_triggers.planning.plan import plan
from adf_triggers.planning.steps import Observed, Plan
from adf_triggers.planning.wanted import Wanted, from_files
from adf_triggers.runtimes.factory import QUERY_LAG
from adf_triggers.runtimes.interface import Live
from adf_triggers.runtimes.stack import Notice, Stack
from adf_triggers.runtimes.windows_run import History, history


async def observe_and_plan(
    stack: Stack,
    project: Project,
    definitions: list[Wanted],
    live: ByName[Live],
    managed: Collection[str],
    *,
    preview: bool,
    lineages: Mapping[str, Json],
) -> tuple[Observed, Plan]:
    store, settings, listed = stack.store, project.settings, looking.listing(stack)
    late = await each(await stack.service.await_late_writes("triggers", forget=not preview), stack.factory.look)
    live |= {one.key: one for one in late.values() if one}
    if not stack.service.can.lists_all:
        live |= await _unlisted(stack, definitions, live)
    observed = Observed(
        stack.now, live, store.stored if store.exists else None, managed, lineages, can=stack.service.can
    )
    neighbours = neighbours_of(definitions, observed, store.stack)
    records = owned(definitions, observed, settings, neighbours, from_files(project, live))
    records = _without_deferred(records, project, observed, store.stack.stack)
    observed.records, observed.sourceless = dict(records), set()

    # A reader may preview, and may not query runs.
    barred: dict[int, None] = {403: None} if preview else {}

    async def look(record_id: str) -> None:
        record = records[record_id]
        if not (seen := await or_else(looking.survey(stack, record, live, listed), barred)):
            stack.say(record, "you may not read runs, so a stop by its breaker may be taken for another.", "warning")
            await looking.look_at_journal(stack, record, seen := Seen(stack.now, looking.own(record, live)), listed)
        observed.seen[record_id], observed.records[record_id] = seen, noted(record, seen)

    went = _when_gone(records.values(), live, stack.now)

    async def recall(runner: Runner) -> History:
        key = runner.name.lower()
        if not preview and (age := (stack.now - went.get(key, EPOCH)).total_seconds()) < 2 * QUERY_LAG:
            await asyncio.sleep(min(QUERY_LAG, 2 * QUERY_LAG - age))  # Its last windows may not show yet.
        ending = (record for record in records.values() if (one := record.generation(key)) and one.until)
        if found := await or_else(history(stack.service, runner, next(ending, None)), barred):
            return found
        stack.report(Notice(key, "you may not read runs, so its windows are taken to be up to date.", "warning"))
        return if_up_to_date(live[key], stack.now) if key in live else History(stack.now)

    _, deaf = await asyncio.gather(each(records, look), _deaf(stack, records.values(), live, listed, preview=preview))
    await _look_at_listeners(stack, observed, deaf, listed, preview=preview)
    while (made := plan(definitions, observed, settings, store.stack.stack, neighbours)).questions:
        observed.histories |= await each(made.questions, recall)
    return observed, made


def _when_gone(records: Collection[Record], live: ByName[Live], now: datetime) -> ByName[datetime]:
    """By name, when each deleted generation went. One whose deletion is not on record may have gone just now."""
    went = [(at, name) for record in records for name, at in record.former_names.items()]
    written = (one for record in records for one in record.generations if not one.draft)
    went += [(now, one.name) for one in written if one.key not in live]
    return ByName((name, at) for at, name in sorted(went))


def _without_deferred(
    records: dict[str, Record], project: Project, observed: Observed, stack: str
) -> dict[str, Record]:
    """The plan then takes them for someone else's, and leaves them alone."""
    titles = {*project.deferred, *(check_name(title, stack).lower() for title in project.deferred)}
    hidden = {key: record for key, record in records.items() if record.title.lower() in titles}
    observed.managed = {*observed.managed} - {one.key for record in hidden.values() for one in record.generations}
    return {key: record for key, record in records.items() if key not in hidden}


async def _unlisted(stack: Stack, definitions: list[Wanted], live: ByName[Live]) -> ByName[Live]:
    names = {name.lower() for one in definitions for name in (one.title, one.trigger.renamed_from) if name}
    found = await each((names | stack.store.ledger.owners().keys()) - live.keys(), stack.factory.look)
    return ByName((key, one) for key, one in found.items() if one)


async def _deaf(
    stack: Stack, records: Collection[Record], live: ByName[Live], listed: looking.Listing, *, preview: bool
) -> set[str]:
    """A namesake in another factory can hide a loss from the listings, so the update asks about each."""
    own = {key: one for record in records for key, one in looking.own(record, live).items()}
    runtimes = {one.key: stack.runtime(one) for record in records for one in record.generations}
    asked = {key for key, one in own.items() if one.running and one.spec.subscribes}
    if preview:
        native = {key: own[key] for key in asked if isinstance(own[key].spec, EventSpec)}
        asked -= native.keys() - await listeners.doubtful(native.values(), listed)
    # A reader may preview, and may not ask everything.
    answers = await each(asked, lambda key: or_else(runtimes[key].is_deaf(own[key]), {403: False, 404: False}))
    return {key for key, is_deaf in answers.items() if is_deaf}


async def _look_at_listeners(
    stack: Stack, observed: Observed, deaf: set[str], listed: looking.Listing, *, preview: bool
) -> None:
    heads = {key: head_of(record, observed.seen[key].live) for key, record in observed.records.items()}
    for record_id, head in heads.items():
        if head and head.running and head.key in deaf:
            observed.seen[record_id].subscribed[head.key] = False
    running = {key: one for key, one in heads.items() if one and one.running and isinstance(one.spec, EventSpec)}
    subscriptions = await listeners.subscriptions_to(running.values(), listed)

    async def look(record_id: str) -> None:
        record, live = observed.records[record_id], running[record_id]
        assert isinstance(live.spec, EventSpec)
        if edits := hand_edits(live.name, live.spec, subscriptions[live.key]):
            observed.hand_edits[live.key] = edits
        await _look_at_listener(stack, record, live, observed, is_deaf=live.key in deaf)
        await or_else(_look_for_events(stack, record, live.spec, observed, preview=preview), {403: None})

    await each(running, look)


async def _look_at_listener(stack: Stack, record: Record, live: Live, observed: Observed, *, is_deaf: bool) -> None:
    seen, spec = observed.seen[record.id], live.spec
    if is_deaf and not (spec.source and await resources.permissions(stack.client, spec.source) is not None):
        observed.sourceless = {*observed.sourceless, live.key}
    account = await or_else(stack.account(), {403: None}) if record.keeps_events else None
    if account and (why := await journal.obstacle(stack, spec.source)):
        seen.can_journal = False
        observed.leftovers[record.id] = [f"its events cannot be kept, so it cannot be edited or paused: {why}"]


async def _look_for_events(stack: Stack, record: Record, spec: EventSpec, observed: Observed, *, preview: bool) -> None:
    """Events may have come late since an outage. That makes work for a deploy only if some did."""
    if record.outage or record.unlooked or not record.backlog:
        return
    now, is_recent = stack.now, record.backlog[-1].span.end > stack.now - JOURNAL_LIFE - LETTERS_END
    if is_recent or await journal.pending(stack, record.journal):
        reading = await read(stack, record, spec, wait=False, hide=not preview)
        why = await events.needs_a_person(stack, record, spec, reading)
        is_untidy = any(one.held for one in reading.that_are("done", "unowed"))
        observed.seen[record.id].events_wait = is_untidy or bool(reading.that_are("due") and not why)
        if left := events.remarks_on(record, reading, why):
            observed.leftovers.setdefault(record.id, []).extend(left)
        if reading.that_are("due", "coming", "rejected", "unknown"):
            return
    if settled := [one.start for one in record.backlog if one.span.end < now - LETTERS_END and not preview]:
        stack.store.defer(record.id, Looked(now, settled))  # It rides on a write, if this deploy makes one.


def if_up_to_date(live: Live, now: datetime) -> History:
    """What its runs would tell if it had run each window that is due."""
    if not (live.running and isinstance(spec := live.spec, TumblingSpec)):
        return History()
    reached = spec.grid.floor(min(now - spec.delay, spec.end or now))
    return History(reached if reached > spec.grid.start else None)

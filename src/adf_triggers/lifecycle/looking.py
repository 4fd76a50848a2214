"""Looking at one trigger in Azure."""

import asyncio
import json
from collections.abc import Awaitable, Callable, Mapping

from adf_triggers.azure.errors import or_else
from adf_triggers.azure.subscriptions import subscriptions_of
from adf_triggers.catchup import journal
from adf_triggers.kinds.body import canonical
from adf_triggers.kinds.specs import EventSpec, HttpSpec
from adf_triggers.ledger.format import digest
from adf_triggers.ledger.record import Record
from adf_triggers.lifecycle import trips
from adf_triggers.lifecycle.decisions import Seen, head_of
from adf_triggers.model.fields import Json
from adf_triggers.model.names import ByName
from adf_triggers.runtimes.interface import Live
from adf_triggers.runtimes.logic_apps.runtime import title_of
from adf_triggers.runtimes.stack import Stack

Listing = Callable[[str], Awaitable[Mapping[str, Json] | None]]
"""Gives the subscriptions of a source by name, or None to a caller who may not list them."""


def listing(stack: Stack) -> Listing:
    """One that asks about each source once."""
    known: dict[str, Mapping[str, Json] | None] = {}

    async def listed(source: str) -> Mapping[str, Json] | None:
        async with stack.lock(source):
            if source not in known:
                known[source] = await or_else(subscriptions_of(stack.client, source), {403: None})
        return known[source]

    return listed


def own(record: Record, live: ByName[Live]) -> ByName[Live]:
    """After a create whose end we did not see, someone else may have taken the name."""
    found = ((one, live.get(one.key)) for one in record.generations)
    return ByName((one.key, there) for one, there in found if there and (not one.draft or one.draft == draft_of(there)))


def draft_of(live: Live) -> str:
    if isinstance(live.spec, HttpSpec):
        return "ours" if title_of(live) else ""
    return digest(json.dumps(canonical(live.spec.body), sort_keys=True))[:8]


async def generations(stack: Stack, record: Record) -> ByName[Live]:
    found = [await stack.runtime(one).look(one.name) for one in record.generations]
    return own(record, ByName((live.key, live) for live in found if live))


def is_running(record: Record, seen: Seen) -> bool:
    """In all its generations. A breaker may have stopped an older one just before we started the next."""
    older = (one for one in record.generations if record.is_on(one) and one.key in seen.live)
    return bool((live := head_of(record, seen.live)) and live.running and all(seen.live[g.key].running for g in older))


async def look_for_trips(stack: Stack, record: Record, seen: Seen) -> None:
    running = is_running(record, seen)
    going_on = [key for key, live in seen.live.items() if live.running] if not running else []
    found = await trips.look(stack, record, going_on, running=running) if record.guarded and record.head else []
    if found and running:  # One may have landed since we saw it running.
        seen.live = await generations(stack, record)
    seen.trips, seen.passed_trips = trips.sort_out(record, found, running=is_running(record, seen))


async def look_at_journal(stack: Stack, record: Record, seen: Seen, listed: Listing | None = None) -> None:
    """With no `listed`, a journal that the record knows is asked for by name."""
    seen.journal, seen.routes = record.journal, {}
    sources = {live.spec.source.lower() for live in seen.live.values() if isinstance(live.spec, EventSpec)} - {""}
    is_new = not any(one.started or one.verbatim for one in record.generations) and not record.journal
    for source in sorted({*sources, *(record.journal.sources if record.journal else [])}) if not is_new else []:
        if listed or not (record.journal and record.journal.key):
            stores = stack.stores.list_once() if listed and record.journal else asyncio.sleep(0)
            among, _ = await asyncio.gather((listed or listing(stack))(source), stores)
            seen.can_journal &= among is not None
            seen.journal = journal.found_among(
                stack, record.model_copy(update={"journal": seen.journal}), source, among or {}
            )
            found = seen.journal and (among or {}).get(journal.PREFIX + seen.journal.key)
        else:
            found = await or_else(stack.client.find(journal.address(stack, source, record.journal.key)), {403: None})
        if found:
            seen.routes[source] = journal.route_of(stack, source, record.title, found)
    seen.journal_key = (seen.journal and seen.journal.key) or journal.key_of(stack, record)


async def survey(stack: Stack, record: Record, live: ByName[Live], listed: Listing) -> Seen:
    """From listings that serve all the stack's triggers. Only a stopped or renamed one with a breaker costs calls."""
    seen = Seen(stack.now, own(record, live))
    await look_at_journal(stack, record, seen, listed)
    if "tripped" not in record.halts and (not is_running(record, seen) or trips.succeeded_at(stack, record)):
        await look_for_trips(stack, record, seen)
    return seen

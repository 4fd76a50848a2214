"""What to do next for one trigger. It calls nothing, so a preview and a deploy cannot disagree."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from datetime import datetime, timedelta

from adf_triggers.catchup.journal import NO_EMPTY_BLOBS, Route, filter_prints
from adf_triggers.catchup.schedules import most_owed
from adf_triggers.kinds.event_grid import covering
from adf_triggers.kinds.specs import BlobSpec, EventSpec, Spec, TumblingSpec
from adf_triggers.ledger import events as e
from adf_triggers.ledger.record import Generation, Halt, Journal, Record
from adf_triggers.ledger.transitions import apply
from adf_triggers.model.fields import Json
from adf_triggers.model.names import ByName
from adf_triggers.runtimes.interface import Live

LANDED = timedelta(minutes=15)
"""A call that has had no effect after this long will have none."""


@dataclass
class Seen:
    """Azure as we last found it, and what the caller wants beyond the record."""

    now: datetime
    live: ByName[Live] = field(default_factory=ByName)
    subscribed: ByName[bool] = field(default_factory=ByName)
    """Where it is known."""
    trips: list[Halt] = field(default_factory=list)
    """Those that nobody has dealt with, oldest first."""
    passed_trips: dict[str, datetime] | None = None
    """Those after which it was seen running. None unless we have looked."""
    journal: Journal | None = None
    """With what its sources show of it."""
    journal_key: str = ""
    routes: dict[str, Route] = field(default_factory=dict)
    """Of its journal, by source."""
    can_journal: bool = True
    events_wait: bool = False
    watched: bool = False
    caught_up: bool = False
    outwaited: set[datetime | None] = field(default_factory=set)
    """When the starts were announced for which we have waited in vain."""
    stranded: set[str] = field(default_factory=set)
    """Keys of generations whose upstream is being replaced. The deploy that moves them over starts them."""

    write_follows: bool = False
    becoming: Spec | None = None
    """What a deploy is about to write."""
    doomed: Collection[str] = ()
    """Generations that no engine will delete."""
    consent: bool = False
    """To run all that waits, however much."""


@dataclass(frozen=True)
class Note:
    event: e.Event


@dataclass(frozen=True)
class Switch:
    name: str
    on: bool


@dataclass(frozen=True)
class Outwait:
    """A start that is no longer wanted. For as long as it may land, a person's start would be taken for it."""

    name: str


@dataclass(frozen=True)
class Subscribe:
    name: str
    on: bool


@dataclass(frozen=True)
class SkipDoneWindows:
    name: str


@dataclass(frozen=True)
class Delete:
    name: str


@dataclass(frozen=True)
class Point:
    source: str
    route: Route


@dataclass(frozen=True)
class Shrink:
    to: Journal | None


@dataclass(frozen=True)
class Watch:
    """For a trip while it was off, which may show in the queries only after the start."""


@dataclass(frozen=True)
class CatchUp:
    pass


Action = Note | Switch | Outwait | Subscribe | SkipDoneWindows | Delete | Point | Shrink | Watch | CatchUp


def head_of(record: Record, live: ByName[Live]) -> Live | None:
    return live.get(record.head.key) if record.head else None


def next_action(record: Record, seen: Seen) -> Action | None:
    return next(actions(record, seen), None)


def noted(record: Record, seen: Seen) -> Record:
    """The record once it has taken in what others have done."""
    while event := next_note(record, seen):
        record = apply(record, event)
    return record


def next_note(record: Record, seen: Seen) -> e.Event | None:
    return next((event for event in _doings_of_others(record, seen) if apply(record, event) is not record), None)


def actions(record: Record, seen: Seen) -> Iterator[Action]:
    """All that is left to do, in order. Only the first is sure, since each changes what is known."""
    if event := next_note(record, seen):
        yield Note(event)
    present = [(one, seen.live[one.key]) for one in record.generations if one.key in seen.live]
    stopping = [one for one, live in present if one.stopping or ((live.running or one.on) and not record.wants_on(one))]
    if holding := _must_hold(record, seen, stopping):
        yield from _hold(record, seen, [live.spec for one, live in present if one.in_service or live.running])
    for one in stopping:
        yield from _switch(one, seen, on=False)
    for one, live in present:
        yield from _prepare(record, one, live, seen)
        if record.wants_on(one) and record.keeps_events and seen.can_journal and not (seen.routes or live.running):
            for source, event_filter in _filters([live.spec]).items():  # So that it has all the trigger's events.
                yield from _point(record, seen, source, Route(False, event_filter))
    for one, live in present:
        is_on = live.running and one.on and (one.phase == "editing" or not one.starting)
        if record.wants_on(one) and not is_on and one.key not in seen.stranded:
            yield from _switch(one, seen, on=True)
    yield from (Delete(one.name) for one in reversed(record.generations) if one.key in seen.doomed)
    head = head_of(record, seen.live)
    runs = bool(head and head.running and not record.outage)
    if head and runs and head.spec.subscribes and seen.subscribed.get(head.key) is False:
        yield Subscribe(head.name, on=True)
    if not holding:
        yield from _keep_journal(record, seen, head, runs=runs)
    if head and runs:
        yield from _catch_up(record, seen, head.spec)
    if not seen.write_follows:
        yield from (Outwait(one.name) for one, live in present if _unwanted_start(record, one, live))


def _unwanted_start(record: Record, generation: Generation, live: Live) -> datetime | None:
    """When it was announced. The write of a Logic App carries its state, and we cannot call that off."""
    is_at_rest = generation.in_service and generation.phase != "editing" and not live.running
    return generation.starting if is_at_rest and not record.should_run else None


def _doings_of_others(record: Record, seen: Seen) -> Iterator[e.Event]:
    now, head = seen.now, head_of(record, seen.live)
    if "tripped" not in record.halts:
        yield from (e.Tripped(now, trip) for trip in seen.trips)
    if seen.passed_trips is not None and (seen.passed_trips or record.outage or seen.write_follows):
        yield e.TripsPassed(now, seen.passed_trips)
    for one in record.generations:
        if not (live := seen.live.get(one.key)) or one.phase == "making":
            if live and live.running and one.starting:  # We start only what is written.
                yield e.Written(now, one.name, one.windows)
            continue
        if _is_remade(one, live):
            yield e.FoundRemade(now, one.name)
        if live.running != one.on and not (one.starting if live.running else one.stopping):
            yield e.SwitchedOutside(now, one.name, live.running, record.version)
        elif (since := _unwanted_start(record, one, live)) and (since < now - LANDED or since in seen.outwaited):
            yield e.Lapsed(now, one.name, True, since)
        elif one.stopping and one.stopping < now - LANDED and one.phase == "steady" and live.running and live.is_whole:
            yield e.Lapsed(now, one.name, False, one.stopping)  # A stop that landed in part has not lapsed.
    holds = any(route.held for route in seen.routes.values()) or any((seen.journal or Journal(key="")).holds.values())
    if seen.journal != record.journal:
        yield e.Journaled(now, seen.journal, found_holding=holds and not record.journal)
    if holds and head and head.running and seen.can_journal and not _explains_hold(record, seen):
        yield e.FoundHolding(now)


def _is_remade(generation: Generation, live: Live) -> bool:
    windows, spec = generation.next_windows, live.spec
    if not (windows and isinstance(spec, TumblingSpec) and live.etag != generation.replaces):
        return False
    return spec.grid.start == windows.start and (not windows.until or bool(spec.end and spec.end <= windows.until))


def _explains_hold(record: Record, seen: Seen) -> bool:
    """A hold outlasts its outage until we have looked. One that a later trip has made belongs to no such outage."""
    ended = max((one.span.end for one in record.unlooked), default=None)
    return bool(record.outage or (ended and all(at <= ended for at in (seen.passed_trips or {}).values())))


def _switch(generation: Generation, seen: Seen, *, on: bool) -> Iterator[Action]:
    """Recorded first, so that what the call does is never taken for someone else's doing."""
    if not (generation.starting if on else generation.stopping):
        yield Note(e.Switching(seen.now, generation.name, on))
    yield Switch(generation.name, on)


def _prepare(record: Record, generation: Generation, live: Live, seen: Seen) -> Iterator[Action]:
    """What must be done while it is off."""
    if generation.replaces and generation.phase == "steady":
        is_new = isinstance(live.spec, TumblingSpec) and not live.running and live.etag != generation.replaces
        yield SkipDoneWindows(generation.name) if is_new else Note(e.Remade(seen.now, generation.name))
    if live.spec.subscribes and not live.running and seen.subscribed.get(live.key, True):
        # Someone else's stop, or a start that was given up, may have left its subscription. Deliveries may then be
        # under way that we are about to replay.
        replays = record.outage and any(one.owed for one in record.outages)
        # Only by whoever writes or deletes it, since that one may be about to start it.
        is_in_hand = generation.phase != "steady" and (seen.write_follows or live.key in seen.doomed)
        if is_in_hand or (replays and record.wants_on(generation) and not generation.starting):
            yield Subscribe(generation.name, on=False)


def _must_hold(record: Record, seen: Seen, stopping: list[Generation]) -> bool:
    head, outage = record.head, record.outage
    if not (head and outage and record.keeps_events):
        return False
    may_be_a_trip = outage.cause == "outside" and record.guarded and any(one.held for one in seen.routes.values())
    return may_be_a_trip or (
        outage.owed and (not record.wants_on(head) or any(one.on or one.starting for one in stopping))
    )


def _filters(specs: list[Spec | None]) -> dict[str, Json]:
    found: dict[str, Json] = {}
    for spec in specs:
        if isinstance(spec, EventSpec) and (source := spec.source.lower()):
            found[source] = covering(found.get(source, spec.filter), spec.filter)
    return found


def _hold(record: Record, seen: Seen, present: list[Spec]) -> Iterator[Action]:
    """A held route only ever widens, since another process may be about to write another filter."""
    specs = [*present, seen.becoming]
    prints = {one for spec in specs if isinstance(spec, EventSpec) for one in filter_prints(spec.filter)}
    prints |= {NO_EMPTY_BLOBS for spec in present if isinstance(spec, BlobSpec) and spec.ignores_empty}
    if record.outage and not prints <= {*record.outage.filters}:
        yield Note(e.Filtered(seen.now, prints))
    # Only a stop or a write of ours fails for want of a journal.
    if seen.can_journal or seen.becoming or any(live.running for live in seen.live.values()):
        for source, needed in _filters(specs).items():
            route = seen.routes.get(source)
            wide = covering(route.filter, needed) if route and route.held is not False else needed
            yield from _point(record, seen, source, Route(True, wide))


def _point(record: Record, seen: Seen, source: str, route: Route) -> Iterator[Action]:
    if seen.routes.get(source) != route:
        journal = record.journal or Journal(key="")
        if source not in journal.sources:
            wider = Journal(key=seen.journal_key, sources=[*journal.sources, source], holds=journal.holds)
            yield Note(e.Journaled(seen.now, wider))
        yield Point(source, route)


def _keep_journal(record: Record, seen: Seen, head: Live | None, *, runs: bool) -> Iterator[Action]:
    journal = record.journal
    if not record.keeps_events:
        if journal and (record.removed or runs or record.halt or not record.enabled):
            yield Shrink(None)
        return
    if not head or not record.head or record.head.phase != "steady" or (record.should_run and not runs):
        return
    needed = _filters([head.spec])
    for source, event_filter in needed.items():
        if seen.can_journal and (runs or source in seen.routes):
            yield from _point(record, seen, source, Route(False, event_filter))
    if journal:
        sources = [source for source in journal.sources if source in needed]
        if (smaller := Journal(key=journal.key, sources=sources, holds=dict.fromkeys(journal.holds, ""))) != journal:
            yield Shrink(smaller)


def _catch_up(record: Record, seen: Seen, spec: Spec) -> Iterator[Action]:
    if record.guarded and record.unlooked and not seen.watched:
        yield Watch()
    outages = record.backlog if seen.consent else record.unlooked
    if record.keeps_events and isinstance(spec, EventSpec):
        waits = bool(outages or seen.events_wait or (seen.consent and record.journal))
    elif not (waits := any(most_owed(record, spec, one.span) for one in outages)):
        yield from (Note(e.MadeUp(seen.now, one.span)) for one in outages)
    if waits and not seen.caught_up:
        yield CatchUp()


def in_words(action: Action) -> str | None:
    """As preview shows it. None for what is not worth a write of its own."""
    match action:
        case Switch():
            return "start" if action.on else "stop"
        case Subscribe():
            return "restore its event subscription" if action.on else None
        case SkipDoneWindows() | Note(event=e.Remade()):
            return "finish replacing"
        case Delete():
            return "delete"
        case Point():
            return "hold its events" if action.route.held else "keep a journal of its events"
        case Shrink():
            return "tidy its journal"
        case Watch() | CatchUp() | Note(event=e.MadeUp()):
            return "run missed firings"
        case Note() | Outwait():
            return None

"""How a record changes. It calls nothing, and an event that no longer fits changes nothing."""

from collections.abc import Mapping
from datetime import datetime, timedelta
from typing import assert_never

from adf_triggers.ledger import events as e
from adf_triggers.ledger.acts import history_after
from adf_triggers.ledger.record import GONE, RESUMABLE, Cause, Generation, Halt, HaltKind, Outage, Record, Span
from adf_triggers.model.names import same_name
from adf_triggers.model.settings import is_check
from adf_triggers.model.times import EPOCH

UNDER_WAY = timedelta(minutes=30)
"""Events published this shortly before a stop are taken to have been cut off by it, if they got no run."""
_TRIP_MARGIN = timedelta(minutes=5)
_MOST_TRIPS, _MOST_TITLES, _MOST_PAST_STOPS = 300, 10, 20


def apply(record: Record, *events: e.Event, by: str | None = None) -> Record:
    """`by` is whom its history names for these events."""
    before = record
    for event in events:
        draft = Record.model_validate(record.model_dump())  # Several times faster than a deep copy.
        _change(draft, event)
        _follow_outages(draft, event.at.replace(microsecond=0))
        if draft != record:
            draft.version += 1
            record = draft
    if events and (history := history_after(before, record, events, by)) != record.history:
        record = record.model_copy(update={"history": history, "version": max(record.version, before.version + 1)})
    return record


def _change(record: Record, event: e.Event) -> None:
    match event:
        case e.Declared():
            _declare(record, event)
        case e.Claimed():
            _claim(record, event.generation)
        case e.Halted():
            halt = record.halts.get(event.kind, event.halt)
            record.halts[event.kind] = halt.model_copy(update={"reason": event.halt.reason or halt.reason})
        case e.Started():
            _start(record)
            _know_trips(record, event.trips, event.at)
        case e.Resumed():
            _resume(record, event)
        case e.Discarded():
            pass
        case e.Withdrawn():
            if record.halts == event.made:
                before = event.before.model_copy(deep=True)
                record.halts, record.overridden, record.history = before.halts, before.overridden, before.history
                record.trips_after, record.known_trips = before.trips_after, before.known_trips
                if outage := record.outage:
                    outage.owed = _is_owed(record, outage.cause)
        case e.Tripped(trip=trip):
            if trip.run not in record.known_trips and trip.since >= (record.trips_after or trip.since):
                record.guarded = True
                _explain_stop(record, "tripped", trip)
        case e.TripsPassed():
            _know_trips(record, event.trips, min([event.at, *(one.start for one in record.unwatched)]))
        case e.FoundHolding():
            began = (record.head and record.head.started) or event.at
            record.outages.append(Outage(cause="tripped", start=began, end=event.at, since=began, owed=True))
        case e.Journaled():
            record.journal = event.journal
            if event.found_holding and (stop := record.halts.get("outside")):
                _explain_stop(record, "paused", Halt(since=stop.since, reason="found with its events held"))
        case e.Filtered() | e.Looked() | e.MadeUp() | e.Swapped():
            _change_backlog(record, event)
        case _:
            if found := record.generation(event.name):
                _change_generation(record, found, event)


def _declare(record: Record, event: e.Declared) -> None:
    if not same_name(record.title, event.title):
        _add_title(record, record.title, event.title)
    if is_check(event.title):  # No command starts it, so nothing may keep it off.
        record.halts = {}
    elif event.enabled and event.freeze and (record.removed or not record.enabled):
        record.halts.setdefault("paused", event.freeze.model_copy(update={"since": event.at}))
    if event.enabled != record.enabled:
        record.overridden = False
        if event.enabled:
            record.halts.pop("outside", None)
    if record.has_run and record.policy.kind != event.policy.kind:
        made = EPOCH if record.former_names else min(one.made or EPOCH for one in record.generations)
        record.as_another_kind = Span(
            start=record.as_another_kind.start if record.as_another_kind else made, end=event.at
        )
        record.tumbled_until = event.at if record.policy.kind == "tumbling" else record.tumbled_until
    kept_events = record.takes_events
    record.title, record.enabled, record.policy = event.title, event.enabled, event.policy
    record.digest, record.timing = event.digest, event.timing
    record.guarded |= event.guarded
    # What it missed cannot be run any more. The plan has asked for consent to that.
    if kept_events != record.takes_events:
        record.outages = []
    elif event.policy.catch_up == "none":
        record.outages = [one for one in record.outages if not one.end]
        for outage in record.outages:
            outage.owed &= _is_owed(record, outage.cause)


def _claim(record: Record, generation: Generation) -> None:
    found, new = record.generation(generation.name), generation.model_copy(update={"phase": "making"}, deep=True)
    if found and (found.phase != "making" or found.on):
        return
    if found and _may_have_run(found):  # As before a rename that is being taken back. Those runs stay its own.
        new.made, new.started, new.stops = found.made, found.started, found.stops
    record.generations = [*(one for one in record.generations if one is not found), new]


def _may_have_run(generation: Generation) -> bool:
    """A crash may have kept its start from the record."""
    return bool(generation.started or generation.stops or (generation.starting and generation.was_written))


def _add_title(record: Record, title: str, present: str) -> None:
    others = [one for one in record.former_titles if one not in (title.lower(), present.lower())]
    record.former_titles = [*others, title.lower()][-_MOST_TITLES:]


def _explain_stop(record: Record, kind: HaltKind, halt: Halt) -> None:
    """What we took for a stop in the portal may have been this."""
    if (stop := record.halts.get("outside")) and stop.since >= halt.since:
        del record.halts["outside"]
        record.outages = [one for one in record.outages if one.end or one.cause != "outside"]
    record.halts.setdefault(kind, halt)
    _follow_outages(record, halt.since)


def _start(record: Record) -> None:
    """Whoever starts a tripped schedule goes on without what it missed. Held events are never dropped."""
    record.halts, record.overridden = {}, not record.enabled
    if (outage := record.outage) and outage.cause == "tripped" and not record.takes_events:
        outage.owed = False


def _resume(record: Record, event: e.Resumed) -> None:
    record.halts = {kind: halt for kind, halt in record.halts.items() if kind not in RESUMABLE}
    _know_trips(record, event.trips, event.at)
    going = record.outage
    if event.discard:
        fresh = going and Outage(cause=going.cause, start=event.at, owed=_is_owed(record, going.cause), since=event.at)
        for outage in record.outages:
            outage.owed, outage.looked, outage.end = False, False, outage.end or event.at
        record.outages += [fresh.model_copy(update={"stopped": going.stopped})] if fresh and going else []
    elif event.catch_up and going and going.cause == "paused":
        going.owed = record.policy.catch_up != "none"


def _know_trips(record: Record, trips: Mapping[str, datetime], now: datetime) -> None:
    """A trip can show in the queries after later ones, so the latest are kept by their runs."""
    if record.guarded:
        known = {**record.known_trips, **trips}
        crowded_out = (at + timedelta(seconds=1) for at in sorted(known.values())[:-_MOST_TRIPS])
        record.trips_after = after = max(filter(None, (now - _TRIP_MARGIN, record.trips_after, *crowded_out)))
        record.known_trips = {run: at for run, at in known.items() if at >= after}


def _change_generation(
    record: Record,
    generation: Generation,
    event: e.WriteBegun | e.Displaced | e.Written | e.Abandoned | e.Retired | e.Deleted
    | e.Switching | e.Switched | e.NotSwitched | e.Lapsed | e.SwitchedOutside | e.FoundRemade | e.Remade,
) -> None:  # fmt: skip
    match event:
        case e.WriteBegun():
            _begin_write(record, generation, event)
        case e.Displaced():
            generation.phase = "remaking" if generation.in_service else generation.phase
        case e.Written():
            _finish_write(record, generation, event)
        case e.Abandoned():
            if generation.in_service or (generation.phase == "retiring" and (generation.until or not record.head)):
                generation.phase = "making" if generation.draft else "steady"
        case e.Retired():
            generation.phase = "retiring"
        case e.Deleted():
            _drop(record, generation, event)
        case e.Switching() | e.NotSwitched():
            _mark(generation, event.at if isinstance(event, e.Switching) else None, on=event.on)
        case e.Lapsed(on=on):
            if event.since == (generation.starting if on else generation.stopping) and record.should_run != on:
                _mark(generation, None, on=on)
        case e.Switched():
            _switch(record, generation, event)
        case e.SwitchedOutside():
            if event.version == record.version:
                _heed_outsider(record, generation, event)
        case e.FoundRemade():
            generation.windows, generation.next_windows = generation.next_windows or generation.windows, None
        case e.Remade(start=start):
            generation.replaces = None
            if start and generation.windows:
                generation.windows.start, generation.verbatim = start, True
        case _:
            assert_never(event)


def _mark(generation: Generation, since: datetime | None, *, on: bool) -> None:
    setattr(generation, "starting" if on else "stopping", since)


def _doubt(generation: Generation, now: datetime) -> None:
    """A start and a stop have crossed, and either may have landed last. One more stop settles that."""
    generation.on, generation.stopping = True, now


def _begin_write(record: Record, generation: Generation, event: e.WriteBegun) -> None:
    record.modified = event.at
    if event.title and not same_name(event.title, record.title):
        _add_title(record, event.title, record.title)
    if event.disables and record.enabled:  # Already now, so that a failed write does not start it again.
        record.enabled = record.overridden = False
    if event.keeps_nothing:
        record.policy.catch_up = "none"
    if event.remakes:
        generation.next_windows = event.windows or generation.next_windows
    elif generation.windows and event.windows and event.windows.until:
        generation.windows.until = event.windows.until
    generation.replaces = event.remakes or generation.replaces
    generation.on &= event.remakes != GONE
    # Of the writes in place, only a Logic App's carries a state, and so may start it.
    # One that was never stopped for its rename would pass for written and started.
    still_runs = not generation.in_service and generation.on
    if generation.runtime == "logic" if event.in_place else (record.should_run and not still_runs):
        generation.starting = generation.starting or event.at  # Said now, so that the start waits for no other write.
    if generation.phase == "retiring" and record.head and not generation.until:
        generation.phase = "making"  # A rename is being taken back. Its successor runs until this one is ready.
    elif generation.phase != "making":
        generation.phase = "remaking" if event.remakes else "editing" if event.in_place else "writing"


def _finish_write(record: Record, generation: Generation, event: e.Written) -> None:
    # If it is steady already, someone may have started it since the write.
    if event.running is not None and (generation.phase != "steady" or generation.runtime == "logic"):
        was_switched = generation.runtime == "logic" and generation.on != event.running
        generation.on = event.running
        if event.running:  # Otherwise its start may be on its way before this is recorded.
            generation.starting = None
        if was_switched:
            _doubt(generation, event.at)
    if generation.phase == "making":
        record.modified = event.at
    generation.phase, generation.windows, generation.verbatim = "steady", event.windows, event.verbatim
    record.removed, record.tentative, generation.draft, generation.next_windows = None, False, None, None
    if event.is_old:
        record.ended = [one for one in record.ended if one.until != generation.until]
    else:  # It takes over all the windows from its start.
        start = generation.windows and generation.windows.start
        record.last, record.ended = None, [one for one in record.ended if start and one.until and one.until <= start]
        for other in record.generations:
            comes_first = other.until and (not start or other.until <= start)
            if other is not generation and other.in_service and not comes_first:
                other.phase = "retiring"
    record.generations.sort(key=lambda one: (one.until is None, one.until or event.at, one is generation))


def _drop(record: Record, generation: Generation, event: e.Deleted) -> None:
    now = event.at
    record.generations.remove(generation)
    if _may_have_run(generation):
        record.former_names[generation.name] = now
    # A successor that was never written goes when its cut-over is taken back, which is no removal.
    is_newest = not record.head or (generation.follows(record.head) and generation.was_written)
    if generation.phase != "making" and not generation.until and is_newest:
        record.last = generation
    if generation.was_written and generation.until and not (event.is_done or record.supersedes(generation)):
        record.ended.append(generation)
    if not record.generations:
        record.removed = record.removed or now
        record.outages = []


def _has_own_mark(generation: Generation, event: e.Switched) -> bool:
    """Someone else's call may still be on its way, so its mark must stand."""
    if not event.on:  # Each stop has a mark of its own, and an earlier one can be recorded later.
        return generation.stopping == event.began
    # The mark of a write that carries a state is not this start's.
    return bool(generation.starting and generation.starting <= event.began and generation.phase != "editing")


def _switch(record: Record, generation: Generation, event: e.Switched) -> None:
    if _has_own_mark(generation, event):
        _mark(generation, None, on=event.on)
    generation.on, generation.starts, generation.stops = (
        event.on,
        generation.starts + event.on,
        generation.stops + (not event.on),
    )
    if generation.contrary_to(on=event.on) != event.after:
        _doubt(generation, event.at)
    if event.on:
        generation.started = event.at
        if going := record.outage:
            going.deaf_until = event.deaf_until
    _follow_outages(record, event.at if event.on else event.began.replace(microsecond=0), restarting=event.began)
    if not event.on and (outage := record.outage):
        outage.stopped = max(outage.stopped or event.at, event.at) if record.should_run else outage.stopped or event.at
        if generation.runtime == "logic":  # The factory does not know its runs, so it counts as on until now.
            outage.start = event.at


def _heed_outsider(record: Record, generation: Generation, event: e.SwitchedOutside) -> None:
    """A person's start or stop of the trigger is the newest decision. That of an ending generation counts too."""
    generation.on = event.on
    if not generation.in_service:
        return
    if event.on:
        generation.started = event.at
        _start(record)
    elif "tripped" not in record.halts:
        record.halts.setdefault("outside", Halt(since=event.at))
        _follow_outages(record, generation.started or event.at)  # We do not know since when.


def _change_backlog(record: Record, event: e.Filtered | e.Looked | e.MadeUp | e.Swapped) -> None:
    match event:
        case e.Filtered():
            if going := record.outage:
                going.filters = sorted({*going.filters, *event.filters})
        case e.Looked():
            for outage in record.backlog:
                if outage.end and outage.end <= event.at:
                    outage.looked, outage.owed = True, outage.start not in event.settled
        case e.MadeUp(span=span, filled=filled):
            record.outages = [part for outage in record.outages for part in _without(outage, span.start, span.end)]
            if filled:
                others = [old for old in record.filled if not (filled.start <= old.start and old.end <= filled.end)]
                record.filled = [*others, filled]
        case e.Swapped(old=old, new=new):
            known = old or new
            found = next((one for one in record.sent if known and (one.key, one.slot) == (known.key, known.slot)), None)
            if found == old or (new and new.run and not (found and found.run)):
                record.sent = [one for one in record.sent if one is not found] + ([new] if new else [])


def _without(outage: Outage, start: datetime, end: datetime) -> list[Outage]:
    if not (outage.owed and outage.end) or end < outage.start or outage.end < start:
        return [outage]
    parts = ((outage.start, min(outage.end, start)), (max(outage.start, end), outage.end))
    return [outage.model_copy(update={"start": first, "end": last}) for first, last in parts if first < last]


def _cause(record: Record) -> Cause | None:
    if record.removed or not (record.enabled or record.overridden):
        return "stopped"
    if record.halt:
        return record.halt[0]
    return None if record.head and record.is_on(record.head) else "deploy"


def _is_owed(record: Record, cause: Cause) -> bool:
    """A guarded trigger always has something to look for: a trip while it was off."""
    kept = ("deploy", "tripped", "paused") if record.takes_events else ("deploy", "tripped")
    makes_up = record.policy.catch_up != "none" and record.policy.kind != "tumbling"
    return (makes_up and cause in kept) or (record.guarded and cause == "deploy")


def _took_over(record: Record, generation: Generation) -> bool:
    """Whether it outlived one that had run, as in a rename while it was off."""
    return any(generation.made and generation.made < went for went in record.former_names.values())


def _follow_outages(record: Record, at: datetime, restarting: datetime | None = None) -> None:
    """Keep one outage open for as long as the trigger is off, and begin another when the cause changes."""
    cause, going = _cause(record), record.outage
    never_ran = not any(one.started or _took_over(record, one) for one in record.generations)
    # Its cause stands until it really runs again, or may have and is to be stopped for a write, or waits to be remade.
    is_cut_off = not never_ran and any(
        g.phase == "remaking" or ((g.on or g.starting) and (g.stopping or not record.wants_on(g)))
        for g in record.generations
    )
    if not (going and (cause == going.cause or (cause == "deploy" and (going.owed or not is_cut_off)))):
        previous = record.outages[-1] if record.outages else None
        at = max(at, (previous.end or previous.start) if previous else at)
        if going:
            going.end, going.restarting = at, None if cause else restarting
        if cause and not record.removed:
            cause = "stopped" if cause == "deploy" and never_ran else cause
            dropped = [one.end for one in record.outages if one.end and not one.owed and not one.looked]
            record.outages.append(
                Outage(
                    cause=cause,
                    start=at,
                    owed=_is_owed(record, cause),
                    stopped=going and going.stopped,
                    since=max([at - UNDER_WAY, *dropped]) if record.takes_events else None,
                )
            )
    # Past stops tell which events were dropped on purpose.
    past = [one for one in record.outages if one.end and not one.owed]
    kept = [one for one in past if record.keeps_events and record.journal and not one.looked][-_MOST_PAST_STOPS:]
    record.outages = [one for one in record.outages if one.owed or not one.end or any(one is other for other in kept)]

"""Bringing one trigger into line with its record. Nothing else starts, stops or makes up for a trigger.

Hooks and commands pass in what they mean, as events. It is safe to call at any point after a crash, and again.
"""

import asyncio
import random
from collections.abc import Callable, Collection
from contextlib import AbstractContextManager, nullcontext, suppress
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from typing import assert_never

from adf_triggers.azure.budget import Allowance
from adf_triggers.azure.client import polls
from adf_triggers.azure.errors import AzureError, or_else
from adf_triggers.catchup import events as held_events
from adf_triggers.catchup import journal, schedules
from adf_triggers.catchup.turns import turn
from adf_triggers.catchup.waiting import Pacer
from adf_triggers.kinds.specs import EventSpec, ScheduleSpec, Spec, TumblingSpec
from adf_triggers.ledger import events as e
from adf_triggers.ledger.record import Generation, Record, Span
from adf_triggers.lifecycle import decisions as d
from adf_triggers.lifecycle import looking, trips
from adf_triggers.model.findings import UserError
from adf_triggers.model.names import ByName
from adf_triggers.runtimes.factory import QUERY_LAG
from adf_triggers.runtimes.interface import Live, Runtime
from adf_triggers.runtimes.stack import Stack
from adf_triggers.runtimes.windows_run import history

# Seconds. After a shorter time, a `stop` in between is caught by the ledger write that follows the start.
FRESH = 3
# Seconds after a start to wait for deliveries under way. Those that come later are found by the next look.
_UNDER_WAY = 5
# Seconds for which a deploy may have a trigger off.
_UPSTREAM_WRITE = 90
# Seconds. Whoever sends a start reads the ledger this often, so none lands much later than a halt is recorded.
_HEED, _LAST_START = 10, 60
_MOST_ROUNDS, _MOST_REFUSED_STARTS, _USUAL_SWITCHES = 200, 2, 4


@dataclass(frozen=True)
class Errand:
    """What a caller knows or wants, beyond its events."""

    known: ByName[Live] | None = None
    """Its generations as they were listed or written, which saves reading them."""
    becoming: Spec | None = None
    doomed: Collection[str] = ()
    deaf: bool = False
    events_wait: bool = False
    consent: Pacer | None = None
    tentative: bool = False
    """The events are dropped if they cannot be recorded."""
    write_follows: bool = False
    """So the last of what was done can be recorded with that."""
    allowance: Allowance | None = None
    stopping: Callable[[str], AbstractContextManager[None]] = nullcontext  # type: ignore[assignment]
    """Entered for as long as a stop is on its way."""
    catching_up: Callable[[], None] = lambda: None
    """Told once the trigger runs and its journal is in order, so that only what it missed is left."""


async def reconcile(stack: Stack, record_id: str, *events: e.Event, errand: Errand = Errand()) -> None:
    """Take in what others have done, then the events, and do all that is left. The caller holds the record's lock."""
    await stack.store.refresh(FRESH)
    await _Reconciler(stack, record_id, errand).run(events)


def upstreams_of(records: Collection[Record], live: ByName[Live]) -> dict[str, set[str]]:
    """By id, the others of these on which each depends. The service starts none before those."""
    ids = {one.key: record.id for record in records for one in record.generations}
    return {
        record.id: {
            ids[key]
            for one in record.generations
            if one.key in live
            for key in live[one.key].spec.upstreams
            if key in ids
        }
        for record in records
    }


class _Reconciler:
    def __init__(self, stack: Stack, record_id: str, errand: Errand) -> None:
        self._stack, self._store, self._id, self._errand = stack, stack.store, record_id, errand
        self._seen = d.Seen(stack.now, becoming=errand.becoming, doomed=errand.doomed, consent=bool(errand.consent))
        self._seen.events_wait, self._seen.write_follows = errand.events_wait, errand.write_follows
        self._basis: object = None
        """The part of the record that others' switches change, as it stood with what we have seen."""
        self._switched, self._switches, self._refused_starts = float("-inf"), 0, 0
        self._stops: dict[str, datetime | None] = {}
        self._is_fresh = self._acted = self._must_record = False

    @property
    def _record(self) -> Record:
        return self._store.record(self._id)

    def _is_overtaken(self) -> bool:
        return (self._record.generations, self._record.halts) != self._basis

    def _note(self, *events: e.Event) -> None:
        overtaken = self._is_overtaken()
        self._store.defer(self._id, *events)
        self._seen.journal = (
            self._record.journal if any(isinstance(one, e.Journaled) for one in events) else self._seen.journal
        )
        self._basis = None if overtaken else (self._record.generations, self._record.halts)

    async def _look(self, known: ByName[Live] | None = None) -> None:
        stack, seen, record = self._stack, self._seen, self._record
        self._basis, self._is_fresh = (record.generations, record.halts), known is None
        if known is None or not known.keys() >= {one.key for one in record.generations}:
            seen.live = await looking.generations(stack, record)
        else:
            seen.live = looking.own(record, known)
        await asyncio.gather(looking.look_for_trips(stack, record, seen), looking.look_at_journal(stack, record, seen))
        seen.now = stack.now

    async def _take_in(self) -> None:
        """Only a look that nothing of ours has crossed can tell that a switch was someone else's."""
        for _ in range(_MOST_ROUNDS):
            event = None if self._is_overtaken() else d.next_note(self._record, self._seen)
            if self._is_overtaken() or (isinstance(event, e.SwitchedOutside | e.Lapsed) and not self._is_fresh):
                await self._look()
            elif event:
                self._note(event)
                self._must_record |= not isinstance(event, e.TripsPassed)
            else:
                return

    async def run(self, events: tuple[e.Event, ...]) -> None:
        written = [one.name for one in events if isinstance(one, e.Written) and one.running is not None]
        if written:  # What is there now is no doing of others'.
            self._store.defer(self._id, *events)
            self._seen.subscribed = ByName(dict.fromkeys(written, False))
        await self._look(self._errand.known)
        await self._take_in()
        if self._errand.deaf and self._record.head:
            self._seen.subscribed[self._record.head.key] = False
        if written and not self._record.should_run:  # The start that the write announced will not be sent.
            self._note(*(e.NotSwitched(self._stack.now, name, on=True) for name in written))
        self._note(*() if written else events)
        self._must_record |= bool(events) and not written
        try:
            await self._act()
        except UserError:
            if self._errand.tentative and not self._acted:
                self._store.forget_deferred(self._id)
            with suppress(UserError):
                await self._store.commit(self._id)
            raise

    async def _act(self) -> None:
        for _ in range(_MOST_ROUNDS):
            await self._take_in()
            action = d.next_action(self._record, self._seen)
            if isinstance(action, d.Note):
                self._note(action.event)
                continue
            if isinstance(action, d.Switch) and not action.on and action.name not in self._stops:
                # A mark of our own, which the end of another process's stop does not take away.
                since = max(self._stack.now, self._generation(action.name).stopping or self._stack.now)
                self._stops[action.name] = mark = since + timedelta(microseconds=random.randrange(1, 1000))
                self._note(e.Switching(mark, action.name, on=False))
            if self._needs_record(action):
                await self._store.commit(self._id)
                await self._store.refresh(1 if self._acted and not action else FRESH)
                self._must_record = False
                if self._id not in self._store.ledger.records:  # It was removed, and nothing is left to remember.
                    return
                if self._is_overtaken() or action != d.next_action(self._record, self._seen):
                    continue
            if not action:
                return
            self._is_fresh, self._acted = False, True
            await self._perform(action)
            if isinstance(action, d.Switch):
                await self._give_way()
        raise UserError(f"{self._record.title} is being started and stopped by someone else. Try again.")

    async def _give_way(self) -> None:
        """Two processes that keep undoing each other's calls fall out of step by waiting at random."""
        self._switches += 1
        if (repeats := self._switches - _USUAL_SWITCHES * len(self._record.generations)) > 0:
            await self._store.commit(self._id)
            await asyncio.sleep(random.uniform(0, min(2**repeats, 30)))
            await self._store.refresh()

    def _needs_record(self, action: d.Action | None) -> bool:
        """A start that the ledger already expects waits for no write, so that the trigger is off no longer."""
        if self._must_record:
            return True
        if isinstance(action, d.Switch) and action.on:
            stored = self._store.stored.records.get(self._id)
            return not (stored and (found := stored.generation(action.name)) and found.starting)
        return bool(action) or not (self._errand.write_follows and self._acted)

    async def _perform(self, action: d.Action) -> None:
        stack, seen, record = self._stack, self._seen, self._record
        match action:
            case d.Switch(name=name, on=on):
                await self._switch(self._generation(name), seen.live[name], on=on)
            case d.Outwait(name=name):
                await self._outwait(self._generation(name))
            case d.Subscribe(name=name, on=on):
                call = stack.runtime(self._generation(name)).subscribe(seen.live[name], on=on)
                await or_else(call, {} if on else {404: None})  # The engine may be deleting it.
                seen.subscribed[name] = on
                if on and self._errand.deaf:
                    stack.say(record, "had lost its event subscription. Events until now did not reach it.", "warning")
            case d.SkipDoneWindows(name=name):
                await self._skip_done_windows(self._generation(name), seen.live[name])
            case d.Delete(name=name):
                if seen.live.pop(name, None):
                    await stack.runtime(self._generation(name)).delete(name)
                self._note(e.Deleted(stack.now, name))
            case d.Point():
                await self._point(action)
            case d.Shrink(to=smaller):
                assert record.journal
                await journal.shrink(stack, record.journal, smaller)
                seen.routes = {key: one for key, one in seen.routes.items() if smaller and key in smaller.sources}
                self._note(e.Journaled(stack.now, smaller))
            case d.Watch():
                await self._watch()
            case d.CatchUp():
                await self._catch_up()
            case d.Note(event=event):
                self._note(event)
            case _:
                assert_never(action)

    def _generation(self, name: str) -> Generation:
        found = self._record.generation(name)
        assert found
        return found

    async def _switch(self, generation: Generation, live: Live, *, on: bool) -> None:
        stack, runtime, allowance = self._stack, self._stack.runtime(generation), self._errand.allowance
        if not on and live.running:
            if allowance:
                await allowance.secure()
            if schedules.knocks(live.spec, Span(start=stack.now - schedules.PRECISION, end=stack.now)):
                await asyncio.sleep(schedules.PRECISION.total_seconds())  # The outage begins after that firing.
        if allowance:
            allowance.spend()
        mark = generation.starting if on else self._stops[generation.name] or generation.stopping
        began = mark or stack.now
        if not on:  # A second stop goes by whatever mark stands, or two processes would outbid each other.
            self._stops[generation.name] = None
        try:
            with nullcontext() if on else self._errand.stopping(live.name):
                deaf_until = await (self._start(runtime, live) if on else runtime.stop(live))
        except UserError as error:
            await self._store.refresh()
            found = await runtime.look(live.name)
            was_gone = isinstance(error, AzureError) and error.status == 404
            is_replaced = found and (
                found.spec.upstreams != live.spec.upstreams or (was_gone and found.etag != live.etag)
            )
            is_overruled = (on or self._is_overtaken()) and self._record.wants_on(generation) != on
            if not found or is_replaced or is_overruled:
                self._basis = None  # A deploy has deleted or replaced it, or someone has decided otherwise.
                return
            if on and await self._has_waited_for_upstreams(live):
                return
            if on and found.running and live.running and live.spec.upstreams:  # Refused for a stopped upstream.
                self._note(e.Switched(stack.now, live.name, on, began, generation.contrary_to(on=on)))
                return
            may_listen = on and isinstance(live.spec, EventSpec)  # Its subscription is made before the start.
            if found.running != on and isinstance(error, AzureError) and not (error.maybe_done or may_listen):
                self._note(e.NotSwitched(stack.now, live.name, on))
            if not on:
                raise
            message = f"{self._record.title} should be running and is OFF: {error} The next deploy tries again."
            raise UserError(message) from error
        self._seen.live[live.key], self._seen.subscribed[live.key] = replace(live, running=on), on
        self._seen.passed_trips, self._seen.now = None, stack.now
        self._note(e.Switched(stack.now, live.name, on, began, generation.contrary_to(on=on), deaf_until))
        self._switched = asyncio.get_running_loop().time()
        if on and self._record.guarded and sum(one.on for one in self._record.generations) > 1:
            self._basis = None  # An older one's run may have tripped the breaker just before this start.
        if allowance and on:
            allowance.close()

    async def _start(self, runtime: Runtime, live: Live) -> datetime | None:
        """It may wait long for its subscription or for ARM, and is called off if someone halts the trigger."""
        call, listened = None, await self._was_left_listening(runtime, live)
        try:
            while not (call and call.done()):
                with suppress(UserError):
                    await self._store.refresh(_HEED)
                if not self._record.should_run:
                    raise UserError("Someone has stopped it.")
                await asyncio.wait([call := call or asyncio.create_task(runtime.start(live))], timeout=_HEED)
            deaf_until = call.result()
            return None if listened else deaf_until
        finally:
            if call:
                call.cancel()

    async def _was_left_listening(self, runtime: Runtime, live: Live) -> bool:
        """A start that failed or was cut short may have made the subscription. Events since may yet be delivered."""
        is_owed = any(one.owed for one in self._record.outages)
        may_be = isinstance(live.spec, EventSpec) and self._seen.subscribed.get(live.key, True)
        return is_owed and may_be and not live.running and not await runtime.is_deaf(live)

    async def _outwait(self, generation: Generation) -> None:
        """A process that is still alive ends the wait, as soon as it reads of the halt."""
        async for _ in polls(_LAST_START):
            await self._store.refresh(1)
            if self._is_overtaken():
                return
            await self._look()
            if any(live.running for live in self._seen.live.values()):
                return
        self._seen.outwaited.add(generation.starting)

    async def _has_waited_for_upstreams(self, live: Live) -> bool:
        """A deploy may have an upstream off for a write. The service may then refuse the start."""
        if not live.spec.upstreams or self._refused_starts == _MOST_REFUSED_STARTS:
            return False
        self._refused_starts += 1
        phases: set[str] = set()
        async for _ in polls(_UPSTREAM_WRITE):
            await self._store.refresh(1)
            owners = self._store.ledger.owners()
            upstreams = [(owners[key], owners[key].generation(key)) for key in live.spec.upstreams if key in owners]
            if "retiring" in (phases := {one.phase for _, one in upstreams if one}):
                break
            off = [record for record, one in upstreams if one and not record.is_on(one)]
            if not (off and all(record.should_run for record in off)):
                return bool(upstreams) and not off
        if is_stranded := bool(phases & {"retiring", "remaking"}):  # Only a deploy brings that one, or its successor.
            self._seen.stranded.add(live.key)
        return is_stranded

    async def _point(self, action: d.Point) -> None:
        seen, running = self._seen, any(live.running for live in self._seen.live.values())
        try:
            await journal.point(self._stack, self._record, action.source, action.route, self._errand.allowance)
        except UserError as error:
            if action.route.held and (running or seen.becoming):
                raise
            seen.can_journal = False
            if not self._stack.roles_pending:  # Otherwise a later step of this deploy sees to it.
                self._stack.say(self._record, f"its journal is not as it should be: {error}", "warning")
            return
        seen.routes[action.source] = action.route
        if action.route.held and running:  # That took a while, and someone may have stopped it.
            seen.live = await looking.generations(self._stack, self._record)
            await looking.look_for_trips(self._stack, self._record, seen)

    async def _skip_done_windows(self, generation: Generation, live: Live) -> None:
        """A tumbling trigger that was made again would run from its start. Move that past the windows it has run."""
        stack, spec, stopped_by = self._stack, live.spec, self._stack.now
        assert isinstance(spec, TumblingSpec)
        async for _ in polls(QUERY_LAG):
            reached = (await history(stack.service, generation.runner)).resume_at(spec.grid.start)
            if not (generation.started and self._record.should_run and spec.count_due(reached, stopped_by)):
                break
        moved = reached if reached > spec.grid.start else None
        # A delete takes no condition. Without a turn, it could hit what another process has just moved and started.
        async with turn(stack, f"start/{live.key}") if moved else nullcontext():
            await self._store.refresh()
            if self._is_overtaken():
                return
            if moved:
                await stack.service.delete("triggers", live.name)
                await stack.service.put("triggers", live.name, spec.starting(moved).body)
                self._seen.live[live.key] = replace(live, spec=spec.starting(moved))
            self._note(e.Remade(stack.now, live.name, moved))
            await self._store.commit(self._id)

    async def _watch(self) -> None:
        """Wait for a trip to show, unless no run can have failed."""
        stack, seen, record = self._stack, self._seen, self._record
        seen.watched, since = True, record.unlooked[0].start
        lately = Span(start=since - timedelta(seconds=2 * QUERY_LAG), end=record.unlooked[0].stopped or since)
        guards = [one.id for one in self._store.ledger.records.values() if record.id in one.policy.stops]
        specs = [live.spec for live in seen.live.values()]
        is_idle = all(isinstance(spec, ScheduleSpec) and not schedules.knocks(spec, lately) for spec in specs)
        is_quiet = not guards or (guards == [record.id] and is_idle)
        is_quiet = is_quiet and not await trips.wrapper_runs(stack, lately.start, "Queued", "InProgress", "Failed")
        was_ours = any(one.cause == "deploy" for one in record.unlooked)
        async for _ in polls(QUERY_LAG if was_ours and not is_quiet else 0):
            await looking.look_for_trips(stack, record, seen)
            if seen.trips:
                stack.say(record, f"stays stopped: run {seen.trips[0].run} failed and tripped its breaker.", "warning")
                return

    async def _catch_up(self) -> None:
        stack, record, consent = self._stack, self._record, self._errand.consent
        assert record.head
        self._seen.caught_up, spec = True, self._seen.live[record.head.key].spec
        self._errand.catching_up()
        try:
            if isinstance(spec, EventSpec):
                await asyncio.sleep(max(0, self._switched + _UNDER_WAY - asyncio.get_running_loop().time()))
                await held_events.replay(stack, record, spec, consent)
            elif isinstance(spec, ScheduleSpec):
                await schedules.make_up(stack, record, spec, consent)
        except UserError as error:
            if consent:
                raise
            # It runs, and the record stands. Failing here would only keep the rest of the deploy from happening.
            stack.say(
                record, f"runs, but what it missed has not been run: {error} The next deploy tries again.", "warning"
            )
        self._seen.journal = self._record.journal

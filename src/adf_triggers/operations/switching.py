"""Start, stop, pause and resume. Each tells the records what is meant, and leaves the rest to the reconciler.

They take records as `noted` gives them, and the stack's listed triggers. They give the failures by title: one
trigger's failure does not hold up the others.
"""

from collections.abc import Awaitable, Callable, Collection, Mapping
from contextlib import suppress
from dataclasses import replace

from adf_triggers.azure.errors import AzureError
from adf_triggers.azure.together import each, in_order
from adf_triggers.catchup import events as held_events
from adf_triggers.catchup import journal
from adf_triggers.catchup.schedules import most_owed
from adf_triggers.catchup.sending import misreading
from adf_triggers.catchup.waiting import Pacer
from adf_triggers.kinds.specs import EventSpec, TumblingSpec
from adf_triggers.kinds.tumbling import FLOOD_LIMIT
from adf_triggers.ledger import events as e
from adf_triggers.ledger.record import Halt, HaltKind, Record, Span
from adf_triggers.ledger.transitions import apply
from adf_triggers.lifecycle import looking, trips
from adf_triggers.lifecycle.decisions import head_of
from adf_triggers.lifecycle.reconciler import Errand, reconcile, upstreams_of
from adf_triggers.model.findings import UserError
from adf_triggers.model.names import ByName
from adf_triggers.operations.breaker import Recovery
from adf_triggers.operations.consent import Confirm, counted, refuse
from adf_triggers.operations.manual_mends import ManualMends
from adf_triggers.runtimes.interface import Live
from adf_triggers.runtimes.stack import Stack
from adf_triggers.runtimes.windows_run import history

Listed = ByName[Live]
Failures = dict[str, UserError]
_STILL_RUNS = "it could not be stopped, and still runs"


async def halt(
    stack: Stack,
    records: Collection[Record],
    live: Listed,
    kind: HaltKind,
    reason: str | None = None,
    *,
    everything: bool = False,
) -> Failures:
    """A stop drops what they would have run, and a pause holds their events.

    A pause of `everything` also holds the triggers that are being made, or are deployed later.
    """
    decision = Halt(since=stack.now, by=stack.client.caller, reason=reason)
    if everything and kind == "paused":
        await stack.store.change(lambda ledger: setattr(ledger, "freeze", decision))
        listed = {one.id for one in records}
        new = (one for one in stack.store.ledger.of_users() if one.id not in listed and one.generations)
        records = [
            *records,
            *(one for one in new if one.should_run and not any(g.key in live for g in one.generations)),
        ]

    async def turn_off(record: Record) -> None:
        if kind == "paused" and record.keeps_events and (head := head_of(record, live)) and head.running:
            try:
                await journal.require_right_to_read(stack, record)
            except UserError as error:
                raise UserError(f"{_STILL_RUNS}. {error}") from error
        await _decide(stack, record, [e.Halted(stack.now, kind, decision)], Errand(live), on=False)

    failures = await _each(stack, records, live, turn_off, upstream_first=False)
    if stack.store.ledger.freeze == decision and len(failures) == len(records) > 0:  # It came to nothing.
        await _thaw(stack, everything=True)
    return failures


async def start(
    stack: Stack,
    records: Collection[Record],
    live: Listed,
    *,
    reason: str | None = None,
    everything: bool = False,
    confirm: Confirm = refuse,
) -> Failures:
    """Turn triggers on, whatever kept them off, and restore the event subscriptions of those that run."""
    _ask(await _floods(stack, records, live, lambda record: 0), confirm)

    async def turn_on(record: Record) -> None:
        if trip := record.halts.get("tripped"):
            advice = f"To do that: `adf-triggers rerun {trip.run}`."
            stack.say(record, f"its failed run is not run again. {advice}", "warning")
        head = head_of(record, live)
        runtime = stack.runtime(record.head) if record.head else stack.factory
        deaf = bool(head and head.running and head.spec.subscribes and await runtime.is_deaf(head))
        passed = await trips.find(stack, record, stack.now - trips.LATELY) if record.guarded else []
        started = e.Started(stack.now, {one.run: one.at for one in passed}, reason)
        await _decide(stack, record, [*_give_up_writes(stack, record), started], Errand(live, deaf=deaf), on=True)

    return await _turn_on(stack, records, live, turn_on, everything=everything)


async def resume(
    stack: Stack,
    records: Collection[Record],
    live: Listed,
    *,
    reason: str | None = None,
    discard: bool = False,
    catch_up: bool = False,
    everything: bool = False,
    at_once: int = 1,
    done: Mapping[str, str] = {},
    confirm: Confirm = refuse,
) -> Failures:
    """Undo a pause or a trip, and run what waits, `at_once` at a time. A trigger that was plainly stopped stays so."""
    by_id = {record.id: record for record in records if record.resumable}

    def firings(record: Record) -> int:
        missed = 0 if discard else missed_firings(apply(record, e.Resumed(stack.now, catch_up)), live, stack)
        return missed if record.policy.catch_up == "all" else min(missed, 1)

    async def misread(record_id: str) -> str | None:
        record = by_id[record_id]
        waits = firings(record) or (not discard and await journal.pending(stack, record.journal))
        head = head_of(record, live)
        return await misreading(stack, head.spec) if waits and head else None

    mends = ManualMends(stack, live, done)
    await mends.check(by_id.values())
    declined: Failures = {}
    for reasons in (await _floods(stack, by_id.values(), live, firings), await each(by_id, misread)):
        asked = {key: why for key, why in reasons.items() if why and key not in declined}
        try:
            _ask(asked, confirm)
        except UserError as error:
            if by_id.keys() <= {*declined, *asked}:
                raise
            declined |= dict.fromkeys(asked, error)
    declined |= await _ask_about_manual_runs(
        mends, {key: one for key, one in by_id.items() if key not in declined}, confirm
    )
    await mends.record()
    recovery = Recovery(stack, live, at_once)

    async def bring_back(record: Record) -> None:
        if record.id in declined:
            raise declined[record.id]
        if record.halts and record.keeps_events and record.journal and record.journal.key:
            try:
                await journal.require_right_to_read(stack, record)
            except UserError as error:
                way_out = "`adf-triggers start` starts it, and leaves its events to someone who has the roles."
                raise UserError(f"it stays off. {error} {way_out}") from error
        mended = await recovery.rerun_failures(record) if "tripped" in record.halts else {}
        if discard:
            head = live.get(record.head.key) if record.head and not record.halts else None
            if (
                head
                and isinstance(head.spec, EventSpec)
                and await held_events.discard_leftovers(stack, record, head.spec)
            ):
                await stack.store.commit(record.id, e.Discarded(stack.now, reason))
                return
            await held_events.discard(stack, record)
            if record.journal:  # That stands, even if the start fails.
                stack.say(record, "discarded its held events")
        pacer = Pacer(stack.service, at_once, lambda runs: recovery.watch(record, runs))
        resumed = [*_give_up_writes(stack, record), e.Resumed(stack.now, catch_up, discard, mended, reason)]
        await _decide(stack, record, resumed, Errand(None if mended else live, consent=pacer), on=True)
        await pacer.drain()
        if again := stack.store.record(record.id).halt:
            raise UserError(f"it was {again[0].replace('outside', 'stopped')} again meanwhile, and stays off.")

    return await _turn_on(stack, by_id.values(), live, bring_back, everything=everything)


def missed_firings(record: Record, live: Listed, stack: Stack) -> int:
    """Of a schedule, those that are owed."""
    head = head_of(record, live)
    spans = (Span(start=one.start, end=one.end or stack.now) for one in record.outages if one.owed)
    return sum(most_owed(record, head.spec, span) for span in spans) if head else 0


async def owed_windows(stack: Stack, record: Record, live: Listed) -> int:
    """The windows that a stopped tumbling trigger would run as soon as it was started."""
    total = 0
    for one in record.generations:
        if (
            (found := live.get(one.key))
            and one.in_service
            and not found.running
            and isinstance(found.spec, TumblingSpec)
        ):
            past = await history(stack.service, one.runner)
            forgotten = record.outage if past.reached is None and one.started else None
            total += found.spec.count_due(
                forgotten.start if forgotten else past.resume_at(found.spec.grid.start), stack.now
            )
    return total


def _give_up_writes(stack: Stack, record: Record) -> list[e.Event]:
    """Their deploy may be long dead. If it is not, it stops the trigger again."""
    return [e.Abandoned(stack.now, one.name) for one in record.generations if one.phase == "writing"]


async def _thaw(stack: Stack, *, everything: bool) -> None:
    if everything and stack.store.ledger.freeze:
        await stack.store.change(lambda ledger: setattr(ledger, "freeze", None))


async def _turn_on(
    stack: Stack,
    records: Collection[Record],
    live: Listed,
    act: Callable[[Record], Awaitable[None]],
    *,
    everything: bool,
) -> Failures:
    freeze = stack.store.ledger.freeze
    await _thaw(stack, everything=everything)
    failures = await _each(stack, records, live, act)
    if everything and freeze and failures and all(stack.store.record(one.id).halts for one in records):
        await stack.store.change(lambda ledger: setattr(ledger, "freeze", ledger.freeze or freeze))
    return failures


async def _decide(stack: Stack, record: Record, events: list[e.Event], errand: Errand, *, on: bool) -> None:
    """A decision that cannot be carried out is taken back, so that no later deploy acts on it."""
    try:
        await reconcile(stack, record.id, *events, errand=replace(errand, tentative=True))
    except UserError as error:
        now = stack.store.record(record.id)
        head = head_of(now, await looking.generations(stack, now))
        failed = bool(head and head.running != on and now.should_run == on)
        undone: list[e.Event] = [e.Withdrawn(stack.now, now.halts, record)]
        if head and isinstance(cause := error.__cause__, AzureError) and not cause.maybe_done:
            undone.append(e.NotSwitched(stack.now, head.name, on))
        with suppress(UserError):
            await reconcile(stack, record.id, *undone * failed)
        if not failed:
            raise
        outcome = "it could not be started, and stays off" if on else _STILL_RUNS
        raise UserError(f"{outcome}. {error.__cause__ if on and error.__cause__ else error}") from error
    if on and (now := stack.store.record(record.id)).should_run and not (now.head and now.head.on):
        stack.say(now, "a deploy is making it, and will start it. If none is running, deploy again.", "warning")


async def _ask_about_manual_runs(mends: ManualMends, by_id: dict[str, Record], confirm: Confirm) -> Failures:
    """By id, those that must stay off. The others go ahead."""
    declined: Failures = {}

    async def ask(record_id: str) -> None:
        try:
            if question := await mends.question(by_id[record_id]):
                confirm(question)
        except UserError as error:
            declined[record_id] = error

    await each(by_id, ask)
    return declined


def _ask(reasons: Mapping[str, str], confirm: Confirm) -> None:
    if reasons:
        confirm(f"{'; '.join(dict.fromkeys(reasons.values()))}.")


async def _floods(
    stack: Stack, records: Collection[Record], live: Listed, firings: Callable[[Record], int]
) -> dict[str, str]:
    """By id, what each would run that is too much to run unasked."""
    by_id = {record.id: record for record in records}
    windows = await each(by_id, lambda record_id: owed_windows(stack, by_id[record_id], live))
    return {
        record.id: f"{record.title} would run {counted(count, noun)}"
        for record in records
        for count, noun in ((windows[record.id], "past window"), (firings(record), "missed firing"))
        if count > FLOOD_LIMIT
    }


async def _each(
    stack: Stack,
    records: Collection[Record],
    live: Listed,
    act: Callable[[Record], Awaitable[None]],
    *,
    upstream_first: bool = True,
) -> Failures:
    by_id = {record.id: record for record in records}

    async def locked(record_id: str) -> None:
        async with stack.lock(record_id):
            await act(by_id[record_id])

    failures = await in_order(upstreams_of(records, live), locked, upstream_first=upstream_first)
    return {by_id[record_id].title: error for record_id, error in failures.items()}

"""Start, stop, pause and resume as they are typed: choosing the triggers, and saying what will happen."""

from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Literal

from adf_triggers.azure.locks import locks_at
from adf_triggers.azure.together import each
from adf_triggers.catchup.schedules import due
from adf_triggers.kinds.schedule import UnknownFiringsError
from adf_triggers.kinds.specs import EventSpec, HttpSpec
from adf_triggers.ledger.events import Resumed, Started
from adf_triggers.ledger.record import Span
from adf_triggers.ledger.transitions import apply
from adf_triggers.lifecycle import looking
from adf_triggers.model.fields import suggestion
from adf_triggers.model.findings import UserError
from adf_triggers.model.names import ByName, is_among, matches
from adf_triggers.operations import switching
from adf_triggers.operations.breaker import count_failures
from adf_triggers.operations.consent import Confirm, counted
from adf_triggers.operations.deployed import Deployed, Known
from adf_triggers.operations.manual_mends import ManualMends
from adf_triggers.operations.status import Status
from adf_triggers.planning.hand_edits import hand_edits

_PAUSE_LOSES = {
    "schedule": "Firings that fall in the pause are not run afterwards.",
    "poll": "Nothing is polled in the pause; what the endpoint no longer offers afterwards is lost.",
    "webhook": "The pause unsubscribes it, so events in the pause are lost unless the sender keeps them.",
    "request": "Requests in the pause are refused and not kept; callers must send them again.",
    "blob": "The pause unsubscribes it, so blobs that arrive in the pause start nothing.",
    "event": "The pause unsubscribes it, so events in the pause are lost.",
}


@dataclass(frozen=True)
class Order:
    verb: Literal["start", "stop", "pause", "resume"]
    patterns: Sequence[str] = ()
    pipeline: str | None = None
    everything: bool = False
    reason: str | None = None
    discard: bool = False
    catch_up: bool = False
    at_once: int = 1
    done: Mapping[str, str] = field(default_factory=dict)
    """By the id of a failed run, that of the manual run which did its work."""


def select(deployed: Deployed, order: Order) -> list[Known]:
    """The stack's own triggers that fit a name or glob, and run the pipeline."""
    deployed.require_ledger()
    owned = deployed.owned
    chosen = ByName[Known]() if order.patterns else owned
    for pattern in order.patterns:
        exact = pattern in owned  # A name may hold brackets, and is then no glob.
        if not (fitting := [pattern] if exact else [key for key in owned if matches(key, pattern)]):
            raise deployed.unknown(pattern, deployed.titles)
        chosen |= {key: owned[key] for key in fitting}
    if pipeline := order.pipeline:
        known = sorted({name for one in chosen.values() for name in one.pipelines})
        if not (chosen := ByName((key, one) for key, one in chosen.items() if is_among(pipeline, one.pipelines))):
            raise UserError(f"None of these triggers runs {pipeline!r}; {suggestion(pipeline, known)}")
    return list(chosen.values())


def left_alone(order: Order, status: Status) -> str | None:
    """Why an order does not change a trigger, if it does not."""
    record, by_name = status.record, is_among(status.name, order.patterns)
    assert record
    match order.verb:
        case "start" if not (record.enabled or record.overridden or by_name):
            return "`enabled` is false, so it is started only by name"
        case "pause" if not (status.running or record.should_run or any(one.stopping for one in record.generations)):
            return f"already off ({status.reason})"
        case "resume" if not record.resumable:
            return f"not paused ({status.reason or 'a stop was cut short'}); `adf-triggers start` starts it"
        case "resume" if status.running and not (status.pending or record.outages or record.halts):
            return "already running"
    return None


async def pending(deployed: Deployed, order: Order, chosen: Iterable[Status]) -> dict[str, str]:
    """By name and in words, what waits for triggers that are about to be turned on, and what would become of it."""
    by_name = {one.name: one for one in chosen}
    return await each(by_name, lambda name: _pending(deployed, order, by_name[name]))


async def _pending(deployed: Deployed, order: Order, status: Status) -> str:
    known, stack, record = deployed.owned[status.name], deployed.stack, status.record
    if order.verb not in ("start", "resume") or not record:
        return ""
    if known.is_app:
        return "a Logic App keeps nothing, so there is nothing to catch up or discard" * (
            order.discard or order.catch_up
        )
    after = apply(record, Resumed(stack.now, order.catch_up) if order.verb == "resume" else Started(stack.now))
    off, mode = after.outage, record.policy.catch_up
    skipped = []
    with suppress(UnknownFiringsError):
        skipped = due(known.spec, Span(start=off.start, end=stack.now)) if off and not off.owed and record.halts else []
    fate = ("to discard" if order.discard else "to run") + f" (catchUp: {mode})" * (mode != "all")
    failures = await count_failures(stack, record) if order.verb == "resume" else 0
    parts = [
        (failures, "failed run", "to run again first" + " unless named in --done" * bool(order.done)),
        (status.pending or 0, "held event", fate),
        (switching.missed_firings(after, deployed.live, stack), "missed firing", fate),
        (len(skipped), "missed firing", "to skip; `backfill` can run them"),
        (await switching.owed_windows(stack, record, deployed.live), "past window", "to run"),
    ]
    return ", ".join(f"{counted(count, noun)} {what}" for count, noun, what in parts if count)


async def questions(deployed: Deployed, order: Order, chosen: Iterable[Status]) -> dict[str, str | None]:
    """By name, what `resume` would ask about manual runs."""
    records = {one.name: one.record for one in chosen if one.record and order.verb == "resume"}
    mends = ManualMends(deployed.stack, deployed.live, order.done)
    await mends.check(records.values())
    return await each(records, lambda name: mends.question(records[name]))


async def carry_out(deployed: Deployed, order: Order, chosen: list[Status], confirm: Confirm) -> switching.Failures:
    stack, live, everything = deployed.stack, deployed.live, order.everything
    running = [deployed.owned[one.name] for one in chosen if one.running and order.verb in ("stop", "pause")]
    failures = await _locked(deployed, running)
    records = [one.record for one in chosen if one.record and one.name not in failures]
    match order.verb:
        case "start":
            work = switching.start(stack, records, live, reason=order.reason, everything=everything, confirm=confirm)
        case "stop":
            work = switching.halt(stack, records, live, "stopped", order.reason)
        case "pause":
            await _ask_about_losses(deployed, running, confirm)
            work = switching.halt(stack, records, live, "paused", order.reason, everything=everything)
        case "resume":
            options = {"discard": order.discard, "catch_up": order.catch_up, "everything": everything}
            work = switching.resume(
                stack,
                records,
                live,
                reason=order.reason,
                at_once=order.at_once,
                done=order.done,
                confirm=confirm,
                **options,
            )
    return failures | await work


async def _ask_about_losses(deployed: Deployed, running: list[Known], confirm: Confirm) -> None:
    apps = [(one, one.spec.form) for one in running if isinstance(one.spec, HttpSpec) and one.spec.form]
    losses, listed = (
        [f"{one.title}: {_PAUSE_LOSES[form]}" for one, form in apps if form != "schedule"],
        looking.listing(deployed.stack),
    )
    for one in running:
        if isinstance(one.spec, EventSpec) and one.spec.source:
            edits = hand_edits(one.name, one.spec, (await listed(one.spec.source) or {}).values())
            loss = (
                f"The pause loses the edit of its event subscription ({edits}), and events that only it lets through."
            )
            losses += [f"{one.title}: {loss}"] if edits else []
    if losses:
        confirm(" ".join(losses))
    for one, form in apps:
        assert one.record
        deployed.stack.say(one.record, _PAUSE_LOSES[form], "warning")


async def _locked(deployed: Deployed, running: list[Known]) -> switching.Failures:
    """Found first, since the stop would fail half way."""
    sources = {one.title: one.spec.source for one in running if one.spec.source}
    locks = await each({*sources.values()}, lambda source: locks_at(deployed.stack.client, source))
    return {
        name: UserError(f"it still runs: {lock} bars stopping it. Lift that with `{lock.lift}`.")
        for name, source in sources.items()
        for lock in locks[source][:1]
    }

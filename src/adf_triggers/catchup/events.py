"""Replaying a journal's events: each once, and only those that the trigger did not get itself."""

from datetime import timedelta
from functools import partial

from adf_triggers import system
from adf_triggers.azure.service import RETENTION
from adf_triggers.azure.together import each
from adf_triggers.catchup import claims, journal
from adf_triggers.catchup.pacing import paced
from adf_triggers.catchup.reading import Reading, read
from adf_triggers.catchup.sending import misreading, send
from adf_triggers.catchup.verdicts import LETTERS_END, Kept
from adf_triggers.catchup.waiting import Pacer
from adf_triggers.kinds.specs import EventSpec
from adf_triggers.kinds.tumbling import FLOOD_LIMIT
from adf_triggers.ledger.events import Journaled, Looked
from adf_triggers.ledger.record import Record
from adf_triggers.runtimes.stack import Stack

# What piles up in a shorter time would have run by now anyway, so it is no flood.
_BRIEF = timedelta(hours=1)
_LOOKS = 3


async def needs_a_person(stack: Stack, record: Record, spec: EventSpec, reading: Reading) -> str | None:
    """Why the events that are due may not run unasked, if they may not."""
    due = reading.that_are("due")[0 if record.policy.catch_up == "all" else -1 :]
    long = [one for one in record.backlog if one.span.end - one.start > _BRIEF]
    if sum(any(map(kept.in_outage, long)) for kept in due) > FLOOD_LIMIT:
        return f"{len(due)} events were held, too many to run unasked."
    why = await misreading(stack, spec) if due else None
    return why and f"{len(due)} events were held, and {why}."


def leftovers(record: Record, reading: Reading) -> list[str]:
    """In words, what stays in the journal until a person discards it."""
    rejected = reading.that_are("rejected")
    faults = [one.fault for one in rejected if one.fault]
    unknown = 0 if record.outage else len(reading.that_are("unknown"))  # Its start shows that it was off all along.
    fates = {
        "do not match the trigger as it is now.": len(rejected) - len(faults),
        f"cannot be run, since the parameters cannot be worked out: {''.join(faults[:1])} "
        "A deploy that mends `run` runs them.": len(faults),
        "may have run, or come in a stop (`backfill --unknown` runs them).": unknown,
    }
    advice = f"They are kept until `adf-triggers resume {system.quoted(record.title)} --discard`."
    if record.outage:
        advice = "They are kept. Start it before you discard them: while it is off, --discard drops all its events."
    return [f"{count} held events {fate} {advice}" for fate, count in fates.items() if count]


def remarks_on(record: Record, reading: Reading, why_not_run: str | None) -> list[str]:
    remarks = leftovers(record, reading)
    if why_not_run:
        remarks.append(
            f"{why_not_run} Run `adf-triggers resume {system.quoted(record.title)}`, with --discard to drop them."
        )
    if coming := len(reading.that_are("coming")):
        remarks.append(f"{coming} events may still be on their way to it. A later deploy runs those that never came.")
    return remarks


async def replay(stack: Stack, record: Record, spec: EventSpec, consent: Pacer | None) -> None:
    """Look at the journal of a trigger that runs again, and send what it is owed."""
    if not (record.journal and await stack.storage()):
        return stack.store.defer(record.id, Looked(stack.now, [one.start for one in record.backlog]))
    ran = 0
    for _ in range(_LOOKS):
        late, sent, remarks = await _look(stack, stack.store.record(record.id), spec, consent)
        ran += sent
        if remarks or not late:
            break
    if ran:
        stack.say(record, f"replayed {ran} held event{'s' * (ran > 1)}")
    for remark in remarks:
        stack.say(record, remark, "warning")
    return None


async def _look(stack: Stack, record: Record, spec: EventSpec, consent: Pacer | None) -> tuple[bool, int, list[str]]:
    """Whether the stop had cut deliveries off, so that more may be coming; how many events ran; and what is left."""
    storage = await stack.storage()
    assert storage
    assert record.journal
    began, reading = stack.now, await read(stack, record, spec, wait=True)
    if reading.guessed:
        ids = ", ".join(kept.id for kept in reading.guessed[:10])
        doubt = f"cannot tell whether it ran for event {ids}: runs with the same parameters exist"
        stack.say(record, f"{doubt}, but do not name their events. These are not run again.", "uncertain")
    due, ran = reading.that_are("due"), 0
    for kept in due[:-1] if record.policy.catch_up == "latest" else []:
        kept.verdict = "done"
        await storage.remove(kept.messages)
    why = None if consent else await needs_a_person(stack, record, spec, reading)
    due, in_ledger = [] if why else reading.that_are("due"), {sent.key for sent in record.sent}
    for kept in due:
        # A hold of format 1 can be resumed before a deploy has given anyone the right to write blobs.
        is_old = kept.key in in_ledger or any(one.queue in record.journal.holds for one in kept.messages)
        where = None if is_old else claims.InJournal(storage, record.journal.key, kept.event)
        runs = await paced(stack, spec, partial(send, stack, record, kept.firing(spec), where))
        if runs is not None:
            kept.verdict, ran = "done", ran + 1
            await _remove(stack, record, [kept])
            if consent:
                await consent(runs)
    await _tidy(stack, record, reading)
    waiting = reading.that_are("due", "coming", "rejected", "unknown")
    over = began - (timedelta() if ran and record.policy.catch_up == "latest" else LETTERS_END)
    settled = [] if waiting else [one.start for one in record.backlog if one.span.end <= over]
    stack.store.defer(record.id, Looked(began, settled))
    late = any(one.verdict == "done" and not one.fell_while_off(record.outages) for one in due)
    return late and record.policy.catch_up == "all", ran, remarks_on(record, reading, why)


async def _remove(stack: Stack, record: Record, events: list[Kept]) -> None:
    """Their copies in `recent` are left to expire."""
    storage, held = await stack.storage(), journal.held_queues(record.journal)
    assert storage
    await storage.remove([one for kept in events for one in kept.messages if one.queue in held])
    for kept in events:
        kept.messages = []


async def _tidy(stack: Stack, record: Record, reading: Reading) -> None:
    """Delete what has run or was never owed, the records that the service has outlived, and empty holds of format 1."""
    storage, kept_journal = await stack.storage(), stack.store.record(record.id).journal
    assert storage
    assert kept_journal
    await _remove(stack, record, reading.that_are("done", "unowed"))
    # A dead letter does not say whether it was held, so it stays for as long as we can tell that it had no run.
    old = [one for one in reading.that_are("unowed") if one.arrived < stack.now - RETENTION]
    spent = {id(one) for one in (*reading.that_are("done"), *old)}
    blobs = {name for one in reading.events for name in one.blobs}
    blobs -= {name for one in reading.events if id(one) not in spent for name in one.blobs}
    blobs |= {claims.blob_name(one) for one in reading.sent[len(record.sent) :] if one.at < stack.now - RETENTION}
    await each(blobs, lambda name: storage.discard(kept_journal.key, name))
    holds = {name: source for name, source in kept_journal.holds.items() if source or await storage.count(name)}
    if holds != kept_journal.holds:
        await journal.shrink(stack, kept_journal, smaller := kept_journal.model_copy(update={"holds": holds}))
        stack.store.defer(record.id, Journaled(stack.now, smaller))


async def discard_leftovers(stack: Stack, record: Record, spec: EventSpec) -> bool:
    """Drop only what we have advised discarding, since owed events may have come meanwhile. Say if there was any."""
    reading, storage = await read(stack, record, spec, wait=False), await stack.storage()
    if not (storage and (found := reading.that_are("rejected", "unknown"))):
        return False
    await storage.remove([one for kept in found for one in kept.messages])
    for kept in found:
        kept.verdict, kept.messages = "done", []
    await _tidy(stack, record, reading)
    await stack.store.commit(record.id)
    stack.say(record, f"discarded {len(found)} events that it could not run")
    if waiting := len(reading.that_are("due", "coming")):
        stack.say(
            record, f"{waiting} others are still owed. `resume` runs them, and --discard again drops them.", "warning"
        )
    return True


async def discard(stack: Stack, record: Record) -> None:
    if record.journal and (storage := await stack.storage()):
        await each(journal.held_queues(record.journal), storage.clear)
        key = record.journal.key
        letters = (
            [one.name for one in await storage.listing(key) if not one.name.startswith(claims.FOLDER)] if key else []
        )
        await each(letters, lambda name: storage.discard(key, name))

"""Reading a journal, and finding out which of its events have had a run."""

import asyncio
from collections import Counter, defaultdict
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from typing import TYPE_CHECKING

from adf_triggers.azure.client import polls
from adf_triggers.azure.errors import AzureError
from adf_triggers.azure.service import RETENTION
from adf_triggers.azure.together import each
from adf_triggers.catchup import claims
from adf_triggers.catchup.firings import event_key, is_custom
from adf_triggers.catchup.journal import held_queues, roles_to_read
from adf_triggers.catchup.likeness import has_parameters
from adf_triggers.catchup.verdicts import RETRIES_END, Kept, Pace, Verdict, judge, takes, was_dropped
from adf_triggers.expressions.syntax import ExpressionError
from adf_triggers.kinds.body import bindings
from adf_triggers.kinds.specs import EventSpec
from adf_triggers.ledger.format import digest
from adf_triggers.ledger.record import Record, Sent
from adf_triggers.model.fields import Json
from adf_triggers.model.times import EPOCH, parse_time
from adf_triggers.runtimes.factory import QUERY_LAG, run_event
from adf_triggers.runtimes.stack import Stack

if TYPE_CHECKING:
    from adf_triggers.azure.storage import Blob, Storage

_SLACK = timedelta(seconds=5)
_DEAD_LETTER_FIELDS = (
    "deadLetterReason", "deliveryAttempts", "lastDeliveryOutcome", "lastHttpStatusCode", "publishTime",
    "lastDeliveryAttemptTime",
)  # fmt: skip


@dataclass
class Reading:
    events: list[Kept] = field(default_factory=list)
    """Oldest first."""
    sent: list[Sent] = field(default_factory=list)
    forgotten: datetime = EPOCH
    """The service has no runs from before this."""
    guessed: list[Kept] = field(default_factory=list)
    """Taken for done since as many runs are there, which do not name their events."""

    def that_are(self, *verdicts: Verdict) -> list[Kept]:
        return [one for one in self.events if one.verdict in verdicts]

    def unrun(self, record: Record, spec: EventSpec) -> list[Kept]:
        """Those that it takes and that got no run, though no outage of ours and no `stop` is to blame."""
        meant = record.model_copy(update={"outages": [one for one in record.outages if one.cause != "outside"]})
        last = max((one.at for one in self.sent), default=EPOCH) if record.policy.catch_up == "latest" else EPOCH
        unowed = (one for one in self.that_are("unowed") if one.published > max(last, self.forgotten))
        return [one for one in unowed if takes(spec, one.event) and not was_dropped(one, meant)]


def _published(event: Json, arrived: datetime) -> datetime:
    """A publisher may give any time. Only one that Event Grid's retries could explain is believed."""
    with suppress(ValueError, TypeError):
        said = parse_time(event.get("publishTime") or event.get("eventTime") or "").replace(microsecond=0)
        if arrived - RETRIES_END <= said <= arrived:
            return said
    return arrived


async def _gather(storage: "Storage", record: Record, since: datetime, *, hide: bool) -> Reading:
    assert record.journal
    key, found, in_ledger = record.journal.key, dict[str, Kept](), {sent.key for sent in record.sent}

    def add(event: Json, arrived: datetime) -> Kept:
        own = {name: value for name, value in event.items() if name not in _DEAD_LETTER_FIELDS}
        own_key = old if (old := digest(str(own.get("id")))) in in_ledger else event_key(own)  # Format 1 went by ids.
        kept = found.setdefault(own_key, Kept(own_key, own, _published(event, arrived), arrived))
        kept.arrived = min(kept.arrived, arrived)
        return kept

    queues = dict.fromkeys(held_queues(record.journal), EPOCH) | ({f"{key}-recent": since} if key else {})
    read_queues, blobs = await asyncio.gather(
        each(queues, lambda queue: storage.read(queue, queues[queue], hide=hide)),
        storage.listing(key) if key else asyncio.sleep(0, list["Blob"]()),
    )
    for queue, messages in read_queues.items():
        for message in (one for one in messages if one.inserted >= queues[queue]):
            (kept := add(message.event, message.inserted)).messages.append(message)
            if queue != f"{key}-recent":
                kept.held_at = min(kept.held_at or message.inserted, message.inserted)
    letters = [blob.name for blob in blobs if not blob.name.startswith(claims.FOLDER)]
    for name, events in (await each(letters, lambda name: storage.download(key, name))).items():
        for event in events or []:
            add(event, parse_time(event["lastDeliveryAttemptTime"]).replace(microsecond=0)).blobs.append(name)
    ordered = sorted(found.values(), key=lambda one: (one.published, str(one.event.get("eventTime"))))
    return Reading(ordered, record.sent + claims.among(blobs))


async def read(
    stack: Stack, record: Record, spec: EventSpec, *, since: datetime | None = None, wait: bool, hide: bool = True
) -> Reading:
    """The held events, and the others from `since` or around its outages, each with its verdict.

    With `wait`, a run that the trigger may just have made is given time to show.
    """
    if not (record.journal and (storage := await stack.storage())):
        return Reading()
    whole = since is not None
    since = since or min((one.since or one.start for one in record.outages if one.owed), default=stack.now)
    try:
        reading = await _gather(storage, record, since, hide=hide)
    except AzureError as error:
        if error.status != 403:
            raise
        detail = f"{error.detail} Reading events {roles_to_read(stack)}"
        raise AzureError(f"the journal of {record.title}", 403, error.code, detail) from error
    reading.forgotten = stack.now - RETENTION
    claimed, finished = {sent.key for sent in reading.sent}, claims.finished(reading.sent, spec)
    open_events = []
    for kept in reading.events:
        if kept.key in finished:
            kept.verdict = "done"
        elif kept.key not in claimed or not takes(spec, kept.event):  # Otherwise it was due, and still is.
            open_events.append(kept)
    async for _ in polls(QUERY_LAG if wait else 0):
        if not open_events:
            break
        reading.guessed = await _judge_all(stack, record, spec, open_events, reading.events)
        doubtful = reading.that_are("due", "coming") + (reading.unrun(record, spec) if whole else [])
        if all(one.fell_while_off(record.outages) for one in doubtful):
            break
    for kept in reading.that_are("due"):
        kept.fault = kept.fault_under(spec)
        kept.verdict = "rejected" if kept.fault else "due"
    return reading


async def _judge_all(
    stack: Stack, record: Record, spec: EventSpec, events: list[Kept], every: list[Kept]
) -> list[Kept]:
    since = events[0].published
    runs = [run for run in await stack.trigger_runs(record, since - _SLACK) if run["triggerType"] == spec.arm_type]
    uses, naming = Counter(one.id for one in every), defaultdict(list)

    def mark(event: Json) -> str:
        """The service may respell an event's content, so that counts only where the id does not tell."""
        return event_key(event) if uses[str(event.get("id"))] > 1 else str(event.get("id"))

    for run in runs:
        if event := run_event(run):
            naming[mark(event)].append((event, parse_time(run["triggerRunTimestamp"])))
    ran = {one.key: at for one in every for event, at in naming[mark(one.event)] if not _are_apart(event, one.event)}
    delays = [at - one.published for one in every for at in (one.arrived, ran.get(one.key)) if at]
    pace = Pace(max(delays), len(delays))
    for kept in events:
        kept.verdict = "done" if kept.key in ran else judge(kept, record, spec, stack.now, pace)
    blind = [run for run in runs if not run_event(run) and parse_time(run["triggerRunTimestamp"]) >= since]
    possible = [one for one in events if one.verdict != "done" and not one.fell_while_off(record.outages)]
    return await _match_by_parameters(stack, spec, possible, blind, since) if blind and possible else []


def _are_apart(first: Json, second: Json) -> bool:
    """An id may be used again by an event that is not in the journal yet. Its time then tells."""
    if is_custom(first) and (times := [one.get("eventTime") or "" for one in (first, second)])[0] != times[1]:
        with suppress(ValueError, TypeError):
            return abs(parse_time(times[0]) - parse_time(times[1])) >= timedelta(seconds=1)
    return False


async def _match_by_parameters(
    stack: Stack, spec: EventSpec, events: list[Kept], blind: list[Json], since: datetime
) -> list[Kept]:
    """Where trigger runs do not name their event, each stands for one: that whose parameters it has, if any."""
    started = [pair for run in blind for pair in list((run.get("triggeredPipelines") or {}).items())[:1]]
    listed = await stack.service.pipeline_runs(since - _SLACK, PipelineName=sorted({name for name, _ in started}))
    by_id = {run["runId"]: run for run in listed}
    telling = {key for _, given in bindings(spec.body) for key, value in given.items() if "body" in str(value).lower()}
    unmatched: dict[str, Json] = {run_id: by_id.get(run_id, {}) for _, run_id in started}
    rest = []
    for kept in events:
        given: Json = {}
        with suppress(ExpressionError, IndexError):
            given = {key: value for key, value in kept.firing(spec).stable()[0][1].items() if key in telling}
        fitting = (key for key, run in unmatched.items() if given.keys() <= {*(run.get("parameters") or ())})
        if given and (run_id := next((key for key in fitting if has_parameters(unmatched[key], given)), None)):
            kept.verdict = "done"
            del unmatched[run_id]
        else:
            rest.append(kept)
    # A run that shows the telling parameters, and fits none of these, was for another event.
    untold = sum(not telling or not telling <= {*(run.get("parameters") or ())} for run in unmatched.values())
    guessed = [kept for kept in rest[:untold] if kept.verdict in ("due", "coming")]
    for kept in rest[:untold]:
        kept.verdict = "done"
    return guessed

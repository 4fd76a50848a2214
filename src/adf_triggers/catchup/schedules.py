"""Making up the firings that a schedule missed while it was off."""

from bisect import bisect_left
from datetime import datetime, timedelta
from functools import partial
from itertools import islice, takewhile
from typing import TypeVar

from adf_triggers import system
from adf_triggers.azure.client import polls
from adf_triggers.azure.service import RETENTION
from adf_triggers.catchup.firings import scheduled_firing
from adf_triggers.catchup.pacing import paced
from adf_triggers.catchup.sending import misreading, send
from adf_triggers.catchup.waiting import Pacer
from adf_triggers.kinds.schedule import UnknownFiringsError
from adf_triggers.kinds.specs import ScheduleSpec, Spec
from adf_triggers.kinds.tumbling import FLOOD_LIMIT
from adf_triggers.ledger.events import Looked, MadeUp
from adf_triggers.ledger.record import Filled, Outage, Record, Span
from adf_triggers.model.times import format_time
from adf_triggers.runtimes.factory import QUERY_LAG, run_time
from adf_triggers.runtimes.stack import Stack

S = TypeVar("S", bound=Spec)
PRECISION = timedelta(seconds=2)
"""The service fires about a second early or late."""


def as_deployed(record: Record | None, spec: S) -> S:
    """A trigger from Azure with its real firings, which a gate may have made fewer than its recurrence's."""
    return spec.following(record.policy.schedule) if record and isinstance(spec, ScheduleSpec) else spec


def knocks(spec: Spec, span: Span) -> bool:
    """Whether the service calls a schedule's pipelines, or its gate, in that time."""
    return isinstance(spec, ScheduleSpec) and any(at in span for at in islice(spec.knocks(span.start), 1))


def due(spec: Spec, span: Span) -> list[datetime]:
    return spec.between(span.start, span.end) if isinstance(spec, ScheduleSpec) else []


def owed(record: Record, spec: Spec, span: Span) -> list[datetime]:
    """The firings of a span that the record does not know to be made up."""
    times = due(as_deployed(record, spec), span) if record.policy.catch_up != "none" else []
    return [moment for moment in times if not any(moment in done for done in record.filled)]


def most_owed(record: Record, spec: Spec, span: Span) -> int:
    """How many may be owed. Where a gate's firings are not known, nothing is dropped and nothing is held up."""
    try:
        return len(owed(record, spec, span))
    except UnknownFiringsError:
        assert isinstance(spec, ScheduleSpec)
        return sum(1 for _ in takewhile(span.__contains__, spec.knocks(span.start)))


def backfill_command(title: str, span: Span) -> str:
    first, last = span.start + timedelta(seconds=1), span.end + timedelta(seconds=1)
    return f"adf-triggers backfill {system.quoted(title)} --from {format_time(first)} --to {format_time(last)}"


def _was_surely_off(outage: Outage, moment: datetime) -> bool:
    stopped, restarting = outage.stopped, outage.restarting
    return bool(stopped and restarting and stopped + PRECISION < moment <= restarting - PRECISION)


async def doubtful(stack: Stack, record: Record, times: list[datetime]) -> set[datetime]:
    """Those that may have had a run which the service has forgotten."""
    span = await stack.forgotten(record)
    return {at for at in times if at in span and not any(_was_surely_off(one, at) for one in record.outages)}


async def _missed(stack: Stack, record: Record, spec: ScheduleSpec, outages: list[Outage]) -> list[datetime]:
    """The firings that the service did not make. Where it may just have, the query is given time to show it."""
    times = sorted({moment for one in outages for moment in owed(record, spec, one.span)})
    ours = {sent.key for sent in record.sent}

    def is_sure(at: datetime) -> bool:
        return format_time(at) in ours or any(_was_surely_off(one, at) for one in outages)

    if record.head and not all(map(is_sure, times)):
        await stack.service.await_due_firing(record.head.name)
    async for _ in polls(QUERY_LAG):
        runs = await stack.trigger_runs(record, times[0] - PRECISION) if times else []
        made = sorted(moment for run in runs if (moment := run_time(run, "ScheduleTime")))
        times = [moment for moment in times if not near(made, moment)]
        if all(map(is_sure, times)):
            break
    return times


def near(times: list[datetime], moment: datetime) -> bool:
    at = bisect_left(times, moment - PRECISION)
    return at < len(times) and times[at] <= moment + PRECISION


async def make_up(stack: Stack, record: Record, spec: ScheduleSpec, consent: Pacer | None) -> None:
    """Send what its outages owe, oldest first. Without consent, never more than a few."""
    spec = as_deployed(record, spec)
    outages, everything = record.backlog if consent else record.unlooked, record.policy.catch_up == "all"
    times = (await _missed(stack, record, spec, outages))[0 if everything else -1 :]
    forgotten = bool(times) and times[0] < stack.now - RETENTION
    unfit = "too many or too old to run unasked" if len(times) > FLOOD_LIMIT or forgotten else None
    if times and await doubtful(stack, record, times):
        unfit, consent = "or so it seems, since the service no longer has all its runs of that time", None
    if times and not consent and (why := unfit or await misreading(stack, spec)):
        stack.store.defer(record.id, Looked(outages[-1].span.end))
        command = backfill_command(record.title, Span(start=outages[0].start, end=outages[-1].span.end))
        stack.say(record, f"missed {len(times)} firings, {'' if unfit else 'and '}{why}. Run `{command}`.", "warning")
        return
    certain = True
    for moment in times:
        runs = await paced(stack, spec, partial(send, stack, record, scheduled_firing(spec, moment)))
        certain &= runs is not None
        if runs and consent:
            await consent(runs)
    if certain:
        for span in (one.span for one in outages):
            filled = Filled(start=span.start, end=span.end, at=stack.now) if times and everything else None
            stack.store.defer(record.id, MadeUp(stack.now, span, filled))
        if times:
            stack.say(record, f"ran {len(times)} missed firing{'s' * (len(times) > 1)}")

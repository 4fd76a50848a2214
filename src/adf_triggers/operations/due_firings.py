"""What a trigger should have run in a range of time, and what has become of each of those."""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace
from datetime import datetime, timedelta
from itertools import count, islice, pairwise, takewhile
from typing import Literal

from adf_triggers.azure.service import RETENTION
from adf_triggers.catchup.claims import Claims, InJournal, finished, of_records
from adf_triggers.catchup.firings import Firing, event_firing, scheduled_firing, unwrapped, window_firing
from adf_triggers.catchup.likeness import has_parameters
from adf_triggers.catchup.reading import read
from adf_triggers.catchup.schedules import PRECISION, doubtful
from adf_triggers.catchup.verdicts import Kept, takes
from adf_triggers.expressions.syntax import ExpressionError
from adf_triggers.kinds.blob import BLOB_CREATED
from adf_triggers.kinds.body import bindings
from adf_triggers.kinds.grid import Window
from adf_triggers.kinds.specs import BlobSpec, EventSpec, ScheduleSpec, Spec, TumblingSpec
from adf_triggers.ledger.record import Record, Sent, Span
from adf_triggers.model.fields import Json
from adf_triggers.model.findings import UserError
from adf_triggers.model.times import EPOCH, format_time, parse_time
from adf_triggers.operations.blobs import matching_blobs, signature, telling_parameters
from adf_triggers.operations.deployed import Deployed, Known
from adf_triggers.operations.runs import MADE_UP, Run, factory_runs
from adf_triggers.operations.turned_away import is_rescheduled_since
from adf_triggers.runtimes.factory import run_time
from adf_triggers.runtimes.windows_run import WAITING
from adf_triggers.runtimes.wrapper.binding import pipelines_behind, user_bindings

MOST = 100_000
State = Literal["missing", "ran", "coming", "unknown"]
_DAY, _TICK = timedelta(days=1), timedelta(microseconds=1)
_ALL_FIELDS_DIFFER = timedelta(days=500, hours=13, minutes=1, seconds=1)
# Days between firings, and what names the stretch of the calendar that has one such firing.
_UNITS = (0.95, 6, "%F"), (6, 8, "%G-%V"), (21, 32, "%Y-%m")


@dataclass
class DueFiring:
    """A schedule's firing, a window, a blob or an event."""

    at: datetime
    """The scheduled time, the window's end, or when the blob was written or the event published."""
    firing: Firing
    state: State = "missing"
    """`coming`: the service or `resume` will run it. `unknown`: it may have run."""
    runs: list[Run] = field(default_factory=list)
    claims: Claims | None = None
    window_start: datetime | None = None

    @property
    def after(self) -> datetime:
        """It stands for the time after this, up to `at`."""
        return self.window_start or self.at - _TICK

    def overlaps(self, span: Span | None) -> bool:
        return bool(span and span.start < self.at and self.after < span.end)


async def due_firings(deployed: Deployed, known: Known, record: Record, span: Span) -> list[DueFiring]:
    """Those of a span, oldest first, each with the runs that were made for it."""
    now, spec = deployed.stack.now, known.spec
    since, replayed = max(span.start - PRECISION, now - RETENTION), []
    if isinstance(spec, ScheduleSpec):
        found = _limited(
            DueFiring(at, scheduled_firing(spec, at)) for at in takewhile(span.__contains__, spec.firings(span.start))
        )
        period = next(spec.firings(found[0].at), found[0].at) - found[0].at if found else _DAY
        since = max(since - max(period, _DAY), now - RETENTION)
        runs = await factory_runs(deployed, [known], since, manual=False, by_hand=True)
        runs = [run for run in runs if not _was_not_let_through(spec, record, run)]
        _attach(found, runs, PRECISION)
        _heed_earlier_definitions(spec, record, found, runs)
    elif isinstance(spec, TumblingSpec):
        runs = await factory_runs(deployed, [known], since, manual=False, by_hand=True)
        found = _windows(known, record, span, runs, now)
    elif isinstance(spec, BlobSpec) and spec.takes_new_blobs:
        found = await _blobs(deployed, known, record, spec, span, since)
    elif isinstance(spec, EventSpec) and record.journal:
        found = [one for _, one in await _journaled(deployed, record, spec, span.start) if one.at in span]
        runs = await factory_runs(deployed, [known], since, manual=False)
        _attach(found, runs)
        replayed = [one for one in _replayed(spec, runs, {one.firing.key for one in found}) if one.at in span]
    else:
        raise UserError(f"{known.title} cannot be backfilled: nothing keeps a record of the events that it missed.")
    _heed_ledger(record, spec, (await of_records(deployed.stack, [record]))[record.id], found, now)
    if isinstance(spec, ScheduleSpec | TumblingSpec):
        _heed_unrecorded_runs(spec, record, found, runs)
    unsure = await doubtful(deployed.stack, record, [one.at for one in found if one.state == "missing"])
    for one in (one for one in found if one.at in unsure):
        one.state = "unknown"
    return sorted([*found, *replayed], key=lambda one: one.at) if replayed else found


def _replayed(spec: EventSpec, runs: list[Run], kept: set[str]) -> list[DueFiring]:
    """A held event leaves its queue once it has a run, which may yet fail. The record of that run still has it."""
    found = {}
    for run in runs:
        if run.type == MADE_UP and isinstance(event := run.payload, dict) and takes(spec, event):
            at = run.time
            with suppress(ValueError, TypeError):
                at = min(at, parse_time(event.get("eventTime") or ""))
            if (firing := event_firing(spec, event, run.time)).key == run.key and run.key not in kept:
                found[run.key] = DueFiring(at, firing, "ran")
    _attach(listed := list(found.values()), runs)
    return listed


def _was_not_let_through(spec: ScheduleSpec, record: Record, run: Run) -> bool:
    """As on a day that was closed then. An earlier wrapper may have run pipelines that were not asked about."""
    if run.status != "Skipped" or not is_rescheduled_since(record, run.time):
        return False
    asked = {name.lower() for name, _ in user_bindings(spec.body)}
    return all(set() < pipelines_behind(one) <= asked for one in run.started)


def _heed_earlier_definitions(spec: ScheduleSpec, record: Record, found: list[DueFiring], runs: list[Run]) -> None:
    """A run at a time that it no longer has stands for the firing of its day, week or month, or else the nearest."""
    by_time: dict[datetime, list[Run]] = {parse_time(one.key): [] for one in record.sent if one.key.endswith("Z")}
    for run in runs:
        if run.key and run.key.endswith("Z"):
            by_time.setdefault(parse_time(run.key), []).append(run)
    others = [at for at in sorted(by_time) if not spec.between(at - PRECISION - _TICK, at + PRECISION)]
    if not (others and found):
        return
    zone, modified = spec.recurrence.zone, record.modified or found[-1].at
    period = min((b - a for a, b in pairwise(islice(spec.firings(found[0].at - _TICK), 8))), default=_DAY)
    unit = next((form for low, high, form in _UNITS if low * _DAY <= period < high * _DAY), None)
    alike = defaultdict(list)
    for at in others:
        alike[at.astimezone(zone).strftime(unit or "%F")].append(at)
    # A change of calendar moves firings with no write of the trigger.
    shifts = spec.timetable and (spec.timetable.schedule.moves or spec.timetable.schedule.working_days)
    for one in found:
        if one.runs or (not shifts and one.at > modified + _DAY):
            continue
        same, place = alike[one.at.astimezone(zone).strftime(unit or "%F")], bisect_right(others, one.at)
        near = [at for at in others[max(0, place - 1) : place + 1] if abs(at - one.at) <= period / 2]
        if stand_ins := same if unit else near:
            one.state, one.runs = "ran", [run for at in stand_ins for run in by_time[at]]
        elif same and one.at <= modified:
            one.state = "unknown"


async def _journaled(
    deployed: Deployed, record: Record, spec: EventSpec, since: datetime
) -> list[tuple[Kept, DueFiring]]:
    """The events that its journal still has."""
    storage = await deployed.stack.storage() if record.journal else None
    if not (storage and record.journal):
        return []
    key, reading = record.journal.key, await read(deployed.stack, record, spec, since=since, wait=True)
    states: dict[str, State] = {"done": "ran", "unowed": "missing", "unknown": "unknown"}
    return [
        (
            one,
            DueFiring(
                one.published,
                one.firing(spec),
                states.get(one.verdict, "coming"),
                [],
                InJournal(storage, key, one.event),
            ),
        )
        for one in reading.events
        if takes(spec, one.event)
    ]


def _limited(found: Iterator[DueFiring]) -> list[DueFiring]:
    if len(listed := list(islice(found, MOST + 1))) > MOST:
        raise UserError(f"That range holds over {MOST:,} firings. Backfill it in parts.")
    return listed


def _attach(found: list[DueFiring], runs: list[Run], slack: timedelta = timedelta()) -> None:
    """Give each firing the runs that have its key. The service's own time may be a little off."""
    by_key = defaultdict(list)
    for run in runs:
        by_key[run.key].append(run)
    offsets = [timedelta(seconds=step) for step in range(-slack.seconds, slack.seconds + 1) if step]
    for one in found if runs else []:
        keys = [one.firing.key, *(format_time(one.at + offset) for offset in offsets)]
        one.runs += [run for key in keys for run in by_key.get(key, [])]


def _heed_ledger(record: Record, spec: Spec, ours: list[Sent], found: list[DueFiring], now: datetime) -> None:
    slots: dict[str, list[Sent]] = defaultdict(list)
    for sent in ours:
        slots[sent.key].append(sent)
    whole = finished(ours, spec)
    for one in found:
        if made := slots.get(one.firing.key):
            if not all(sent.run for sent in made):
                one.state = "missing"
            elif one.firing.key in whole or one.state == "ran" or any(one.at in span for span in record.filled):
                one.state = "ran"
            elif not made[-1].pipeline and record.modified and record.modified > made[-1].at:
                one.state = "unknown"  # The trigger may have had fewer pipelines then.
            else:
                one.state = "missing"  # It was cut short, and `send` knows which of its pipelines are left.
        elif one.runs:
            one.state = "ran"
        elif one.state != "missing":
            continue
        elif filled := [span for span in record.filled if one.overlaps(span)]:
            is_sure = any(one.at in span and span.at >= (record.modified or span.at) for span in filled)
            one.state = "ran" if is_sure else "unknown"
        elif one.at < now - RETENTION or one.overlaps(record.as_another_kind):
            one.state = "missing" if any(one.at in gap.span for gap in record.backlog) else "unknown"


def _heed_unrecorded_runs(
    spec: ScheduleSpec | TumblingSpec, record: Record, found: list[DueFiring], runs: list[Run]
) -> None:
    """Runs by hand, and ours once the ledger is lost, say only by their parameters which time they were for."""
    if not (found and (runs := [run for run in runs if not run.key and not run.trigger_run])):
        return
    samples = [
        scheduled_firing(spec, at) if isinstance(spec, ScheduleSpec) else window_firing(spec, Window(at - _DAY, at, at))
        for at in (found[0].at, found[0].at + _ALL_FIELDS_DIFFER)
    ]
    ours = {sent.key for sent in record.sent}
    for way in _ways(spec, runs):
        with suppress(ExpressionError, IndexError):
            first, second = (way.view(one).stable()[0][1] for one in samples)
            constant = {name: value for name, value in first.items() if second.get(name) == value}
            fitting = replace(way, runs=[run for run in way.runs if has_parameters(run.started[0], constant)])
            telling = [name for name in first if name not in constant]
            _match_by_parameters(fitting, telling, [one for one in found if one.firing.key not in ours])


def _windows(known: Known, record: Record, span: Span, runs: list[Run], now: datetime) -> list[DueFiring]:
    """The windows that begin in a span and are due. Those since the trigger's start are the service's to run."""
    fired = [
        (run, run_time(run.trigger_run or {}, "windowStartTime"), run_time(run.trigger_run or {}, "windowEndTime"))
        for run in runs
    ]
    reached = max((end for _, _, end in fired if end), default=None)
    specs = [one.spec for one in known.lives if isinstance(one.spec, TumblingSpec)]

    def of_generation(spec: TumblingSpec, *, first: bool) -> Iterator[DueFiring]:
        grid = spec.grid
        lowest, due = grid.index(span.start) + 1, spec.count_due(grid.start, now)
        for number in count(lowest if first else max(lowest, 0)):
            start, end = grid.boundary(number), grid.boundary(number + 1)
            if start > span.end or number >= due or end > now:
                return
            one = DueFiring(end, window_firing(specs[-1], Window(start, end, end)), window_start=start)
            forgotten = end < now - RETENTION and (
                end <= reached if reached else bool(record.head and record.head.started)
            )
            if number >= 0 and not forgotten:
                one.state = "coming"
            yield one

    found = _limited(one for number, spec in enumerate(specs) for one in of_generation(spec, first=not number))
    begin = specs[0].grid.start + PRECISION
    # Before then they were a deleted trigger's, whose windows may have had another size, and wait no more.
    fired = [(run, start, end) for run, start, end in fired if not (end and end < begin and run.status in WAITING)]
    earlier = {Window(start, end, end) for run, start, end in fired if start and end and end < begin and run.started}
    found = _with_earlier_windows(found, earlier, span, specs[-1])
    _attach(found, [run for run, _, end in fired if not end])
    ends = [one.at for one in found]
    for run, start, end in fired:  # An earlier generation's windows may have had another size.
        number = bisect_right(ends, start + PRECISION) if start else len(found)
        while end and number < len(found) and found[number].after < end - PRECISION:
            found[number].runs.append(run)
            number += 1
    return found


def _with_earlier_windows(found: list[DueFiring], ran: set[Window], span: Span, spec: TumblingSpec) -> list[DueFiring]:
    """Those that ran stand as they were, so that a failed one is repeated at its own size. The others fill the rest."""
    windows = sorted(ran, key=lambda one: one.end)
    ends = [one.end for one in windows]

    def due(start: datetime, end: datetime) -> DueFiring:
        return DueFiring(end, window_firing(spec, Window(start, end, end)), window_start=start)

    def rest_of(one: DueFiring) -> Iterator[DueFiring]:
        start, number = one.after, bisect_right(ends, one.after + PRECISION)
        while number < len(windows) and windows[number].start < one.at - PRECISION:
            if windows[number].start - start > PRECISION:
                yield due(start, windows[number].start)
            start, number = ends[number], number + 1
        if one.at - start > PRECISION:
            yield one if start == one.after else due(start, one.at)

    own = (due(one.start, one.end) for one in windows if one.start in span)
    return sorted([*own, *(part for one in found for part in rest_of(one))], key=lambda one: one.at)


async def _blobs(
    deployed: Deployed, known: Known, record: Record, spec: BlobSpec, span: Span, since: datetime
) -> list[DueFiring]:
    by_subject = {}
    async for blob in matching_blobs(deployed.stack.client, spec, span):
        firing = replace(event_firing(spec, blob.event, blob.written), label=blob.path)
        by_subject[blob.event["subject"]] = DueFiring(blob.written, firing)
        if len(by_subject) > MOST:
            break
    found = sorted(_limited(iter(by_subject.values())), key=lambda one: (one.at, one.firing.label))

    ours = {sent.key for sent in record.sent}
    for kept, journaled in reversed(await _journaled(deployed, record, spec, span.start)):
        one = by_subject.get(kept.event["subject"]) if kept.event["eventType"] == BLOB_CREATED else None
        if one and kept.arrived >= one.at - PRECISION and not one.claims:  # Its real event stands for it.
            if one.firing.key not in ours:
                one.firing, one.state = replace(journaled.firing, label=one.firing.label), journaled.state
                one.claims = journaled.claims
        elif journaled.state == "missing" and journaled.at in span:  # A deletion, or a blob that has changed since.
            found.append(journaled)
    found.sort(key=lambda one: one.at)
    runs = await factory_runs(deployed, [known], since, manual=True)
    _attach(found, runs)
    for run in runs:
        event = run.payload if isinstance(run.payload, dict) else {}
        one = by_subject.get(event.get("subject")) if event.get("eventType") == BLOB_CREATED else None
        if one and run.time >= one.at - PRECISION:
            one.runs += [run] * (run not in one.runs)
    ours = {one.firing.key for one in found}
    unnamed = [run for run in runs if not run.payload and run.key not in ours]
    for way in _ways(spec, unnamed):
        _match_by_parameters(way, telling_parameters(spec, way.view), found)
    return found


@dataclass(frozen=True)
class _Way:
    """A way to run a trigger's firings, and the runs that may have taken it."""

    calls: list[tuple[str, Json]]
    view: Callable[[Firing], Firing]
    runs: list[Run]


def _ways(spec: Spec, runs: list[Run]) -> Iterator[_Way]:
    """We call a trigger's wrapper, but people run the pipeline behind it."""
    yield _Way(bindings(spec.body), lambda firing: firing, runs)
    if (behind := user_bindings(spec.body)) != bindings(spec.body):
        yield _Way(behind, unwrapped, [run for run in runs if not run.trigger])


def _match_by_parameters(way: _Way, telling: list[str], found: list[DueFiring]) -> None:
    """Replayed and manual runs name no firing, so tell them by the `telling` parameters of the first pipeline."""
    pipelines = [name.lower() for name, _ in way.calls]
    made: dict[tuple[str, ...], list[Run]] = defaultdict(list)
    untold = []  # Made under an earlier definition, whose parameters tell us nothing.
    for run in way.runs:
        for started in run.started:
            if started["pipelineName"].lower() in pipelines[:1] and (telling or run.trigger):
                made[signature(started.get("parameters") or {}, telling)].append(run)
            elif run.trigger and started["pipelineName"].lower() not in pipelines:
                untold.append(run.time)
    alike = defaultdict(list)
    for one in found if made or untold else []:
        with suppress(ExpressionError):  # One that `where` turns away may lack what the parameters read.
            alike[signature(way.view(one.firing).evaluate()[0][1], telling)].append(one)
    last_untold, tells = max(untold, default=EPOCH), bool(telling) and len(pipelines) == 1
    for key, (first, *rest) in alike.items():
        if tells and first.runs and not rest:  # A failure may have been mended by hand.
            first.runs += [run for run in made[key] if run.time >= first.at - PRECISION and run not in first.runs]
        group = [one for one in (first, *rest) if not one.runs and one.state == "missing"]
        latest = max((run.time for run in made[key]), default=EPOCH)
        for one in group:
            if tells and len(made[key]) >= len(group) and latest >= one.at - PRECISION:
                one.state, one.runs = "ran", [run for run in made[key] if run.time >= one.at - PRECISION]
            elif max(latest, last_untold) >= one.at - PRECISION:
                one.state = "unknown"

"""A new calendar or new holidays that carry a firing across the present, so that it comes twice or not at all."""

from collections.abc import Iterator
from datetime import datetime, timedelta
from itertools import groupby, takewhile

from adf_triggers.catchup.schedules import as_deployed, backfill_command
from adf_triggers.kinds.body import bindings
from adf_triggers.kinds.specs import ScheduleSpec
from adf_triggers.ledger.record import Span
from adf_triggers.lifecycle.decisions import head_of
from adf_triggers.model.definitions import Schedule
from adf_triggers.model.fields import Json
from adf_triggers.model.findings import Finding
from adf_triggers.model.times import format_time
from adf_triggers.planning.steps import Observed, Plan, Step

_REACH = timedelta(days=132)
"""The longest move, and a month."""
_GATE = {"calendar": None, "on_closed": "skip"}


def findings(plan: Plan, observed: Observed) -> Iterator[Finding]:
    for *_, step in plan.by_record.values():
        old, new = step.record.policy.schedule, step.wanted.trigger.schedule
        live = head_of(step.record, observed.live)
        if not (new and live and (live.running or step.record.resumable) and (_shifts(old) or _shifts(new))):
            continue
        before, after = as_deployed(step.record, live.spec), step.spec
        if isinstance(before, ScheduleSpec) and isinstance(after, ScheduleSpec) and _differ_in_days(before, after):
            pipelines = (observed.pipelines.get(name, {}) for name, _ in bindings(live.spec.body))
            wrapper = next(pipelines, {}).get("properties", {})
            yield from _crossing(step, _by_purpose(before, observed.now, wrapper), after, observed.now)


def _shifts(schedule: Schedule | None) -> bool:
    return bool(schedule and (schedule.moves or schedule.working_days))


def _differ_in_days(before: ScheduleSpec, after: ScheduleSpec) -> bool:
    """And in nothing else. Other times make other firings, as with any schedule."""
    if before.timetable and after.timetable:
        old, new = (spec.timetable.schedule.model_copy(update=_GATE) for spec in (before, after) if spec.timetable)
        return old == new
    return not (before.is_gated and not before.timetable) and before.stated == after.stated


def _crossing(step: Step, old: dict[object, datetime], after: ScheduleSpec, now: datetime) -> Iterator[Finding]:
    new, off = _by_purpose(after, now, {}), step.record.outage
    made = [] if step.record.former_names else [one.made for one in step.record.generations if one.made]
    since = min(made, default=now - _REACH)
    pairs = [(old[key], new[key]) for key in old.keys() & new.keys() if old[key] > since]
    if twice := sorted((was, due) for was, due in pairs if was <= (off.start if off else now) and now < due):
        (was, due), last = twice[0], twice[-1][1]
        message = (
            f"its firing of {format_time(was)} would come again at {format_time(due)} under the new calendar. "
            f"Deploy this after {format_time(last)}, or `stop` the trigger until then."
        )
        yield step.wanted.finding("moved-twice", message, "schedule", "calendar")
    if lost := sorted((due, was) for was, due in pairs if due <= now < was):
        (due, was), last = lost[0], lost[-1][0]
        command = backfill_command(step.wanted.title, Span(start=due - timedelta(seconds=1), end=last))
        message = (
            f"the new calendar moves its firing of {format_time(was)} to {format_time(due)}, which has passed. "
            f"{'After this deploy,' if off else 'So that it is not lost, `pause` the trigger, deploy, `resume`, and'} "
            f"run `{command}`."
        )
        yield step.wanted.finding("moved-past", message, "schedule", "calendar", severity="warning" if off else "error")


def _by_purpose(spec: ScheduleSpec, now: datetime, wrapper: Json) -> dict[object, datetime]:
    """When each firing is due, by what stays the same under any calendar. A wrapper has the holidays of its day."""
    from adf_triggers.runtimes.wrapper.calendar_gate import listed_firings

    if not (timetable := spec.timetable):
        return {at: at for at in spec.between(now - _REACH, now + _REACH)}
    first = (now - _REACH).replace(day=1)
    listed = listed_firings(wrapper, timetable, first.date(), (now + _REACH).date()) if timetable.minutes else None
    firings = takewhile(lambda one: one.due <= now + _REACH, timetable.firings(first) if listed is None else listed)
    if not timetable.schedule.working_days:
        return {one.nominal: one.due for one in firings}
    months = groupby((one.due for one in firings), lambda due: f"{due.astimezone(spec.recurrence.zone):%Y-%m}")
    return {(month, place): due for month, times in months for place, due in enumerate(times)}

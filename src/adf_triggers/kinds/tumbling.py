"""Triggers that fire once for each window of time."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from copy import deepcopy
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from functools import cached_property
from graphlib import CycleError, TopologicalSorter
from itertools import count
from typing import Any, Self

from adf_triggers.kinds.base import NativeSpec, Runs, Spec, trigger_context
from adf_triggers.kinds.body import whole_floats
from adf_triggers.kinds.grid import Grid, Window
from adf_triggers.kinds.words import every
from adf_triggers.model import definitions
from adf_triggers.model.definitions import Trigger, Tumbling
from adf_triggers.model.fields import Json, filled
from adf_triggers.model.names import ByName
from adf_triggers.model.times import (
    EPOCH,
    Period,
    as_utc,
    format_moment,
    format_time,
    format_timespan,
    parse_time,
    parse_timespan,
)

SELF_DEPENDENCY = "SelfDependencyTumblingWindowTriggerReference"
TRIGGER_DEPENDENCY = "TumblingWindowTriggerDependencyReference"
FLOOD_LIMIT = 25  # more past windows or missed firings than this run only with consent


@dataclass(frozen=True)
class Dependency:
    upstream: str | None
    """In lower case. None for the trigger's own earlier windows."""
    offset: timedelta
    size: timedelta | None
    """None for that of the waiting window."""
    name: str = field(default="", compare=False)
    """The upstream's, as it is spelled."""
    written: Json = field(default_factory=dict, compare=False)

    @classmethod
    def of(cls, entry: Json) -> Self:
        name = (entry.get("referenceTrigger") or {}).get("referenceName", "")
        size = parse_timespan(entry["size"]) if entry.get("size") else None
        return cls(name.lower() or None, parse_timespan(entry.get("offset") or "00:00:00"), size, name, entry)


class TumblingSpec(NativeSpec):
    kind = "tumbling"
    arm_type = "TumblingWindowTrigger"

    @classmethod
    def of(cls, trigger: Trigger, tumbling: Tumbling, start: datetime | None = None) -> Self:
        size, retry, start = _in_service_units(tumbling.every), tumbling.retry, start or tumbling.start
        seconds = retry.every.total_seconds() if retry and retry.every is not None else 30
        settings = {
            "frequency": size.unit,
            "interval": size.count,
            "startTime": start and format_moment(as_utc(start)),
            "endTime": tumbling.end and format_moment(as_utc(tumbling.end)),
            "delay": format_timespan(tumbling.delay) if tumbling.delay else None,
            "maxConcurrency": tumbling.max_concurrency,
            "retryPolicy": retry and {"count": retry.count, "intervalInSeconds": whole_floats(seconds)},
            "dependsOn": [_dependency(dependency) for dependency in tumbling.depends_on],
        }
        return cls._of(trigger, filled(settings))

    @cached_property
    def grid(self) -> Grid:
        return Grid.of(self.settings)

    @property
    def every(self) -> Period | None:
        """Unlike `grid`, it may be one that the service refuses."""
        known = "interval" in self.settings and "frequency" in self.settings
        return Period(self.settings["interval"], self.settings["frequency"].capitalize()) if known else None

    @cached_property
    def start(self) -> datetime | None:
        """None until it is given a default one."""
        return parse_time(self.settings["startTime"]) if self.settings.get("startTime") else None

    @cached_property
    def end(self) -> datetime | None:
        return parse_time(self.settings["endTime"]) if self.settings.get("endTime") else None

    @cached_property
    def delay(self) -> timedelta:
        return parse_timespan(self.settings.get("delay") or "00:00:00")

    @cached_property
    def dependencies(self) -> list[Dependency]:
        return [Dependency.of(entry) for entry in self.settings.get("dependsOn") or []]

    @property
    def upstreams(self) -> list[str]:
        return [one.upstream for one in self.dependencies if one.upstream]

    def is_readable(self) -> bool:
        return bool((self.grid, self.end, self.dependencies))

    def describe(self) -> str:
        words = f"a window {every(self.grid.interval, self.grid.frequency)} from {self.grid.start:%Y-%m-%d %H:%M} UTC"
        return words + (f", run {self.settings['delay']} after its end" if self.delay else "")

    def windows(self, ending_after: datetime) -> Iterator[Window]:
        """The windows that end strictly after a time. One that straddles `endTime` is left out."""
        grid, delay = self.grid, self.delay
        for number in count(max(0, grid.index(ending_after))):
            try:
                end = grid.boundary(number + 1)
                window = Window(grid.boundary(number), end, end + delay)
            except (OverflowError, ValueError):  # the calendar ends with the year 9999
                return
            if self.end and end > self.end:
                return
            yield window

    def windows_due_after(self, time: datetime) -> Iterator[Window]:
        return self.windows(time - self.delay)

    def firings(self, after: datetime) -> Iterator[datetime]:
        return (window.due for window in self.windows_due_after(after))

    def count_due(self, since: datetime, now: datetime) -> int:
        """How many of the windows that end after `since` are due by `now`."""
        limit = now - self.delay
        return max(0, self.grid.index(min(limit, self.end or limit)) - max(0, self.grid.index(since)))

    def parameters(self, window: Window, now: datetime | None = None) -> Runs:
        outputs = {"windowStartTime": format_time(window.start), "windowEndTime": format_time(window.end)}
        return self._runs(trigger_context(now or window.due, scheduled=window.due, outputs=outputs))

    def start_after_upstreams(self, starts: Mapping[str, datetime]) -> datetime:
        """A default start, put after the windows that would wait for time before an upstream began, and so never run.

        `starts` has the starts of the tumbling triggers that are known, by lower-case name.
        """
        return max([self.grid.start, *map(self.grid.ceil, self.first_met(starts))])

    def first_met(self, starts: Mapping[str, datetime]) -> list[datetime]:
        """For each dependency on these upstreams, from when a window needs no time before that one's start."""
        return [start - one.offset for one in self.dependencies if (start := starts.get(one.upstream or ""))]

    def can_become(self, other: Spec) -> bool:
        return isinstance(other, TumblingSpec) and self.grid == other.grid

    def on(self, grid: Grid) -> Self:
        return self._with(frequency=grid.frequency, interval=grid.interval, startTime=format_moment(grid.start))

    def starting(self, start: datetime) -> Self:
        return self._with(startTime=format_moment(start))

    def ending(self, end: datetime) -> Self:
        """No later than it does."""
        return self if self.end and self.end <= end else self.ending_at(end)

    def ending_at(self, end: datetime) -> Self:
        return self if self.end == end else self._with(endTime=format_moment(end))

    def without_waiting_for_itself(self) -> Self:
        return self._with(dependsOn=[one for one in self.settings.get("dependsOn", []) if "referenceTrigger" in one])

    def without_dependencies(self) -> Self:
        return self._with(dependsOn=[])

    def with_upstreams(self, names: Mapping[str, str]) -> Self:
        """`names` has the new name of each upstream that has one, by its present name in lower case."""
        listed = deepcopy(self.settings.get("dependsOn") or [])
        for reference in filter(None, (one.get("referenceTrigger") for one in listed)):
            reference["referenceName"] = names.get(reference["referenceName"].lower(), reference["referenceName"])
        return self._with(dependsOn=listed) if listed else self

    def _with(self, **settings: Any) -> Self:
        merged = {key: value for key, value in (self.settings | settings).items() if value != []}
        return type(self)(self.body | {"typeProperties": merged})


def _in_service_units(size: Period) -> Period:
    if size.unit == "Second" and size.count % 60 == 0:
        return Period(size.count // 60, "Minute")
    factor, unit = {"Day": (24, "Hour"), "Week": (168, "Hour"), "Year": (12, "Month")}.get(size.unit, (1, size.unit))
    return Period(size.count * factor, unit)


def _dependency(dependency: definitions.Dependency) -> Json:
    spans = {"offset": dependency.offset, "size": dependency.size}
    entry: Json = {key: format_timespan(span) for key, span in spans.items() if span is not None}
    if dependency.trigger == "self":
        return {"type": SELF_DEPENDENCY} | entry
    reference = {"type": "TriggerReference", "referenceName": dependency.trigger}
    return {"type": TRIGGER_DEPENDENCY, "referenceTrigger": reference} | entry


def default_start(tumbling: Tumbling, now: datetime) -> datetime:
    """The start of the window in progress, for a trigger that names no start of its own."""
    origin = datetime.combine(EPOCH, tumbling.at or EPOCH.time(), UTC)
    size = _in_service_units(tumbling.every)
    return Grid(size.unit, size.count, origin).floor(now)


def first_starts(triggers: Mapping[str, Trigger], now: datetime) -> dict[str, datetime]:
    """By lower-case name, the starts that tumbling triggers would get if all were first deployed now."""
    tumbling = ByName((name, trigger.tumbling) for name, trigger in triggers.items() if trigger.tumbling)
    upstreams = {name: {entry.trigger.lower() for entry in own.depends_on} - {name} for name, own in tumbling.items()}
    try:
        order = [name for name in TopologicalSorter(upstreams).static_order() if name in tumbling]
    except CycleError:  # The rules report it, like a window of no valid length below.
        order = list(tumbling)
    starts = {name: as_utc(own.start) for name, own in tumbling.items() if own.start}
    for name in [name for name in order if name not in starts]:
        with suppress(ValueError, OverflowError):
            spec = TumblingSpec.of(Trigger(tumbling=tumbling[name]), tumbling[name], default_start(tumbling[name], now))
            starts[name] = spec.start_after_upstreams(starts)
    return starts


def flood_refusal(count: int, stack: str | None) -> str:
    return (
        f"starting it would run {count:,} past windows at once, and more than {FLOOD_LIMIT} need consent; "
        f"move `start` later or remove it, or consent with `backfill: [{stack or 'STACK'}]`"
    )

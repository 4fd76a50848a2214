"""A definition, and how two of them differ, under the names that trigger files use. No secret is ever shown."""

import json
import re
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from adf_triggers.expressions.evaluation import unwrap
from adf_triggers.kinds.after import AfterSpec
from adf_triggers.kinds.body import canonical, whole_floats
from adf_triggers.kinds.specs import BlobSpec, EventSpec, HttpSpec, ScheduleSpec, Spec, TumblingSpec
from adf_triggers.kinds.words import every, listed
from adf_triggers.ledger.secret_uses import of_parameter
from adf_triggers.model.calendars import Calendar
from adf_triggers.model.definitions import Trigger
from adf_triggers.model.fields import Json
from adf_triggers.model.findings import UserError
from adf_triggers.model.names import ByName, same_name
from adf_triggers.model.resource_id import ResourceId
from adf_triggers.model.secrecy import MASK
from adf_triggers.model.times import format_timespan
from adf_triggers.model.zones import windows_id
from adf_triggers.planning.callers import Calls, workflow_calls
from adf_triggers.planning.identity import family
from adf_triggers.reporting.plan import wrappers
from adf_triggers.runtimes.logic_apps import actions
from adf_triggers.runtimes.logic_apps.values import SECRETS
from adf_triggers.runtimes.wrapper.binding import user_bindings

_LONGEST = 60
_WHEN = "when it fires"
# These are compiled, bulky or apt to hold credentials.
_UNSHOWN = {"where", "auth", "headers", "body", "schema", "subscribe", "unsubscribe"}
_APP_KEYS = {"uri": "url", "authentication": "auth", "queries": "path", "host": "connection"}


@dataclass(frozen=True)
class Version:
    """A trigger before or after the deploy."""

    spec: Spec
    wrapper: Json | None = None
    """The properties of the pipeline that we generate for it."""


def readable(spec: Spec, now: datetime) -> Spec:
    """The service stores triggers that it cannot start. A deploy that mends one must not fail for our words."""
    try:
        spec.describe(), next(spec.firings(now), None)
    except (UserError, ValueError, LookupError, TypeError, AttributeError, OverflowError):
        return Spec(spec.body | {"type": "a trigger with unreadable times"})
    return spec


@dataclass(frozen=True)
class Teller:
    """Puts one trigger into words."""

    trigger: Trigger | None
    """As the files have it."""
    service_id: str
    mask: Callable[[str], str]
    secret_parameters: Collection[str]
    is_discreet: bool
    """Other parts of it are or were secret, so no value is shown."""

    def describe(self, spec: Spec) -> str:
        when = (
            f"a {spec.form if isinstance(spec, HttpSpec) else spec.kind} trigger"
            if self.is_discreet
            else self._when(spec)
        )
        names = list(dict.fromkeys(name for name, _ in self._calls(spec)))
        return f"{when}, runs {listed(names)}"

    def zone(self, spec: ScheduleSpec) -> str:
        """As the files spell it, if they name the same one."""
        sent, schedule = spec.stated.get("timeZone") or "UTC", self.trigger and self.trigger.schedule
        if schedule and windows_id(schedule.time_zone) == windows_id(sent):
            return schedule.time_zone
        is_iana = not schedule or windows_id(schedule.time_zone) != schedule.time_zone or schedule.time_zone == "UTC"
        return str(spec.recurrence.zone) if is_iana and sent != "UTC" else sent

    def differences(self, old: Version, new: Version) -> list[str]:
        before, after = self._facts(old), self._facts(new)
        if type(old.spec) is not type(new.spec):  # Each setting of one kind is missing from the other.
            before, after = ({key: side.get(key) for key in before.keys() & after.keys()} for side in (before, after))
        changed = [key for key in {_WHEN: None, **before, **after} if _text(before.get(key)) != _text(after.get(key))]
        found = [self._difference(key, before.get(key), after.get(key)) for key in changed]
        return [*found, *self._parameters(self._calls(old.spec), self._calls(new.spec))]

    def _difference(self, key: str, old: Any, new: Any) -> str:
        if key == _WHEN and not self.is_discreet:
            return _shortened(old, new)
        if key == "where" and self.trigger and self.trigger.where and not self.is_discreet:
            return f"where is now {self._shown(self.trigger.where)}"
        return self._changed(key, old, new, hidden=key in _UNSHOWN)

    def _changed(self, label: str, old: Any, new: Any, *, hidden: bool) -> str:
        before, after = self._shown(old), self._shown(new)
        is_secret = any(mark in _text([old, new]) for mark in (MASK, f"parameters('{SECRETS}')"))
        if hidden or self.is_discreet or is_secret or before == after:
            return f"{label} {'is added' if old is None else 'is taken out' if new is None else 'changes'}"
        return f"{label}: {before} -> {after}"

    def _shown(self, value: Any) -> str:
        text = self.mask("none" if value is None else value if value and isinstance(value, str) else _text(value))
        return text if len(text) <= _LONGEST else f"{text[: _LONGEST - 3]}..."

    def _calls(self, spec: Spec) -> Calls:
        if not isinstance(spec, HttpSpec):
            return user_bindings(spec.body)
        spelled = ByName((name, name) for name in actions.pipelines(spec.body))
        return [(spelled.get(name, name), given) for name, given in workflow_calls(spec.body, self.service_id)]

    def _parameters(self, old: Calls, new: Calls) -> Iterator[str]:
        left = list(old)
        for pipeline, given in new:
            if not (same := [call for call in left if same_name(call[0], pipeline)]):
                continue
            left.remove(call := next((call for call in same if call[1] == given), same[0]))
            for name in call[1] | given:
                before, after = unwrap(call[1].get(name)), unwrap(given.get(name))
                if _text(before) != _text(after):
                    hidden = of_parameter(pipeline, name) in self.secret_parameters
                    yield self._changed(f"{pipeline}.{name}", before, after, hidden=hidden)

    def _when(self, spec: Spec) -> str:
        if isinstance(spec, TumblingSpec):
            return f"a window {every(spec.grid.interval, spec.grid.frequency)}"
        if isinstance(spec, ScheduleSpec):
            sent = spec.stated.get("timeZone") or "UTC"
            return spec.describe().partition(", until")[0].replace(f"({sent})", f"({self.zone(spec)})")
        return spec.describe()

    def _facts(self, version: Version) -> Json:
        spec = version.spec
        notes = (spec.body.get("metadata") or {}) if isinstance(spec, HttpSpec) else spec.body
        notes = notes | {"annotations": spec.form.get("annotations")} if isinstance(spec, AfterSpec) else notes
        names = sorted((name for name, _ in self._calls(spec)), key=str.lower)
        found: Json = {_WHEN: self._when(spec), "run": ", ".join(names) or None}
        found |= {key: notes.get(key) or None for key in ("description", "annotations")}
        if isinstance(spec, HttpSpec):
            return found | _app_facts(spec)
        settings = canonical(spec.body).get("typeProperties") or {}
        if isinstance(spec, ScheduleSpec):
            times = canonical({"recurrence": spec.stated})["recurrence"]
            if spec.timetable and isinstance(calendar := spec.timetable.schedule.calendar, Calendar):
                days = {"calendar.closed": calendar.closed, "calendar.open": calendar.open}
                found |= {key: ", ".join(map(str, listing)) or None for key, listing in days.items()}
            found |= {"start": times.get("startTime"), "end": times.get("endTime")}
            return found | ({"timeZone": self.zone(spec)} if spec.recurrence.step else {})
        if isinstance(spec, TumblingSpec):
            found |= {"end": settings.get("endTime"), "delay": settings.get("delay")}
            retry = settings.get("retryPolicy") or wrappers.retry_of(version.wrapper)
            found |= {"retry.count": retry.get("count"), "retry.every": f"{retry.get('intervalInSeconds', 30)} seconds"}
            return found | {"maxConcurrency": settings.get("maxConcurrency"), "dependsOn": _dependencies(spec)}
        if isinstance(spec, EventSpec):
            found["storage" if isinstance(spec, BlobSpec) else "topic"] = ResourceId(spec.source).name.lower() or None
            found["where"] = wrappers.condition_of(spec, version.wrapper)
        return found | ({"ignoreEmpty": spec.ignores_empty} if isinstance(spec, BlobSpec) else {})


def _text(value: Any) -> str:
    return json.dumps(whole_floats(value), sort_keys=True, ensure_ascii=False, default=str)


def _shortened(old: str, new: str) -> str:
    """What the two share is said once, where that still reads well."""
    before, after = old.split(" "), new.split(" ")
    if len(before) == len(after) and sum(one != other for one, other in zip(before, after, strict=True)) == 1:
        return " ".join(one if one == other else f"{one} -> {other}" for one, other in zip(before, after, strict=True))
    shared = re.match(r"a window |.* at ", old)
    if not (shared and new.startswith(shared[0])):
        return f"{old} -> {new}"
    zone = re.search(r" \([^()]*\)$", new)
    return f"{old.removesuffix(zone[0] if zone else '')} -> {new.removeprefix(shared[0])}"


def _dependencies(spec: TumblingSpec) -> str | None:
    found = []
    for one in spec.dependencies:
        spans = (f"{key} {format_timespan(span)}" for key, span in (("offset", one.offset), ("size", one.size)) if span)
        found.append(" ".join([one.name[: len(family(one.name))] or "self", *spans]))
    return ", ".join(sorted(found)) or None


def _app_facts(spec: HttpSpec) -> Json:
    fires, steps = spec.settings, spec.body.get("actions") or {}
    inputs = fires["inputs"] if isinstance(fires.get("inputs"), dict) else {}
    found = {_APP_KEYS.get(key, key): value or None for key, value in inputs.items()}
    limit = (fires.get("runtimeConfiguration") or {}).get("concurrency") or {}
    found |= {"splitOn": fires.get("splitOn"), "maxConcurrency": limit.get("runs")}
    found |= spec.listens.settings if spec.listens else {}
    tests = [(steps.get(name) or {}).get(key) for name, key in (("where", "expression"), ("tests", "inputs"))]
    return found | {"where": tests if any(tests) else None, "start": (fires.get("recurrence") or {}).get("startTime")}

"""What triggers would do, from their files alone. `next`, `match` and `adf_triggers.testing` share it."""

import json
from collections.abc import Iterator
from datetime import datetime
from typing import Any

from adf_triggers.expressions.where_reasons import failed_tests
from adf_triggers.kinds.base import Runs
from adf_triggers.kinds.blob import blob_event
from adf_triggers.kinds.specs import EventSpec, ScheduleSpec, Spec, spec_of
from adf_triggers.kinds.tumbling import default_start
from adf_triggers.kinds.words import listed
from adf_triggers.model.declared import Declared, Project
from adf_triggers.model.definitions import Trigger
from adf_triggers.model.fields import Json
from adf_triggers.model.findings import Finding, UserError
from adf_triggers.model.names import ByName
from adf_triggers.model.resource_id import ResourceId
from adf_triggers.model.secrecy import MASK
from adf_triggers.rules import schedule
from adf_triggers.rules.subjects import Factory, Subject
from adf_triggers.runtimes.wrapper.once import entity_of

_FIELDS = ByName((name, name) for name in ("id", "topic", "subject", "eventType", "eventTime", "data", "dataVersion"))
_FILTERS = {"where", "prefix", "suffix", "subject_prefix", "subject_suffix"}


def without_errors(project: Project, findings: list[Finding]) -> Iterator[Declared]:
    """An error in reading that names no trigger puts its whole file in doubt, or, in the stack's file, all."""
    faulty = {finding.trigger for finding in findings if finding.severity == "error"}
    general = (each for each in project.findings if each.severity == "error" and not each.trigger)
    files = {each.location.file for each in general if each.location}
    if (settings := project.locate_setting()) and settings.file in files:
        return
    for declared in project.triggers.values():
        if declared.name not in faulty and not (files and (place := declared.locate()) and place.file in files):
            yield declared


def shown_runs(declared: Declared, runs: Runs) -> list[Json]:
    """With no secret in them, nor anything that is made from one."""
    return [
        {
            "pipeline": pipeline,
            "parameters": given | {key: MASK for key in given if (pipeline, key) in declared.secret_parameters},
        }
        for pipeline, given in runs
    ]


def timed(trigger: Trigger, start: datetime | None, now: datetime) -> Spec:
    spec = spec_of(trigger, start=(start or default_start(trigger.tumbling, now)) if trigger.tumbling else None)
    # Even where its error is lowered, times that ignore a field, such as a daily schedule's weekDays, would mislead.
    if isinstance(spec, ScheduleSpec):
        for check in (schedule.fields, schedule.ranges):
            for problem in check(Subject("", spec, []), Factory([], now)):
                raise ValueError(problem.message.partition(";")[0])
    return spec


def for_event(trigger: Trigger, spec: EventSpec, event: Json, now: datetime, entities: set[str]) -> Runs | str:
    """The runs, or why an event that reaches the trigger makes none. `entities` is what its gate remembers."""
    body = spec.trigger_body(event)
    if why := rejection(trigger, body if trigger.blob else event):
        return why
    if trigger.once:
        if (entity := entity_of(trigger, body)) in entities:
            return f"{entity!r} has run once"
        entities.add(entity)
    if trigger.all:
        if body["fileName"] not in trigger.all:
            return f"its name is not {listed(trigger.all, 'or')}"
        paths = {name: f"{body['folderPath']}/{name}" for name in trigger.all}
        entities.add(paths[body["fileName"]])
        if missing := [name for name, path in paths.items() if path not in entities]:
            return f"it counts, and {body['folderPath']} still waits for {listed(missing)}"
        entities.difference_update(paths.values())
    return spec.parameters(event, now)


def rejection(trigger: Trigger, subject: Any) -> str | None:
    failed = "; ".join(failed_tests(trigger.where or {}, subject))
    return f"its where rejects it: {failed}" if failed else None


def doubt(trigger: Trigger, project: Project) -> str | None:
    filters = json.dumps(trigger.fired_by.model_dump(mode="json", include=_FILTERS))
    if MASK in project.secrets and MASK in filters:
        return "its filter holds a secret, which is not decrypted here, so Azure's answer may differ"
    if project.stack is None and "${" in filters:
        return "its filter holds a variable, which has no value here, so Azure's answer may differ"
    return None


def source_names(declared: Declared, project: Project) -> set[str]:
    """Its source's key in the stack, name in Azure and id, in lower case."""
    scope = declared.trigger.source and project.scope(declared.trigger)
    return set(map(str.lower, (declared.trigger.source or "", scope, ResourceId(scope).name))) if scope else set()


def sample_blob(path: str, now: datetime, *, deleted: bool, empty: bool) -> Json:
    container, _, name = path.lstrip("/").partition("/")
    if not name or ":" in container:
        raise UserError(f"{path!r} is not CONTAINER/NAME, such as raw/sales/a.csv")
    return blob_event("", container, name, deleted=deleted, size=0 if empty else 1, now=now)


def sample_event(given: object) -> Json:
    fields = given.items() if isinstance(given, dict) else ()
    event = {_FIELDS.get(str(key), str(key)): value for key, value in fields}
    if not isinstance(event.get("eventType"), str):
        raise UserError(
            "an event needs an eventType; triggers take Event Grid's schema, not CloudEvents: "
            '{"eventType": "Item.Created", "subject": "items/1", "data": {}}'
        )
    return event

"""What the ARM bodies of all kinds share: their pipelines, comparing them, and the provider's flattened form."""

import json
from contextlib import suppress
from datetime import timedelta
from typing import Any

from adf_triggers.model.fields import Json, filled
from adf_triggers.model.times import format_moment, format_timespan, parse_moment, parse_timespan

# Exports and samples put these in `properties`, where they say nothing of what the trigger does.
BOOKKEEPING = ("name", "id", "etag", "lastPublishTime", "provisioningState")
# The keys of `properties` that the provider does not move into `typeProperties`.
_OUTER = ("type", "description", "annotations", "pipelines", "pipeline", "runtimeState")
AFTER_NOTE = "adf-triggers after "
"""Begins the annotation that keeps the names in `after`, so that commands can say them with no files."""


def link(pipeline: str, parameters: Json) -> Json:
    return {
        "pipelineReference": {"type": "PipelineReference", "referenceName": pipeline},
        "parameters": dict(parameters),
    }


def bindings(properties: Json) -> list[tuple[str, Json]]:
    """The pipelines that a body starts, with their parameters. Entries that name no pipeline are left out."""
    listed = properties.get("pipelines")
    found = []
    for entry in [*(listed if isinstance(listed, list) else []), properties.get("pipeline")]:
        match entry:
            case {"pipelineReference": {"referenceName": str(name)}, **rest}:
                parameters = rest.get("parameters")
                found.append((name, parameters if isinstance(parameters, dict) else {}))
    return found


def to_inputs(properties: Json) -> Json:
    """The provider's `properties` input, in which `typeProperties` is flattened."""
    outer = {key: value for key, value in properties.items() if key not in ("typeProperties", "runtimeState")}
    return outer | dict(properties.get("typeProperties") or {})


def from_inputs(inputs: Json) -> Json:
    """ARM's `properties` for the provider's. The engine sends every number as a float."""
    flat = whole_floats({key: value for key, value in inputs.items() if key != "revision"})
    details = {key: value for key, value in flat.items() if key not in _OUTER}
    return {key: value for key, value in flat.items() if key in _OUTER} | {"typeProperties": details}


def whole_floats(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: whole_floats(item) for key, item in value.items()}
    if isinstance(value, list):
        return [whole_floats(item) for item in value]
    return int(value) if isinstance(value, float) and value.is_integer() else value


_CASELESS = {"type", "frequency", "timeZone", "scope", "events", "referenceName", "weekDays", "day"}
_NUMBERS = {"interval", "maxConcurrency", "count", "intervalInSeconds", "hours", "minutes", "monthDays", "occurrence"}
_DEFAULTS: Json = {"interval": 1, "count": 0, "intervalInSeconds": 30, "ignoreEmptyBlobs": True}
_DEFAULTS |= dict.fromkeys(("delay", "offset"), format_timespan(timedelta()))


def canonical(properties: Json) -> Json:
    """A form that is equal for two bodies exactly when they mean the same. It is for comparing, not for sending."""
    apart = ("runtimeState", "pipeline", "pipelines", *BOOKKEEPING)
    rest = {key: value for key, value in properties.items() if key not in apart}
    runs = [
        {"pipeline": name.lower(), "parameters": {key: _parameter(value) for key, value in parameters.items()}}
        for name, parameters in bindings(properties)
    ]
    return filled(_normal("", rest) | {"pipelines": sorted(runs, key=_as_text)})


def _as_text(value: object) -> str:
    return json.dumps(value, sort_keys=True, default=str)


def _parameter(value: object) -> str:
    """As text, since Python holds True equal to 1."""
    match value:
        case {"type": "Expression", "value": str(text)}:
            return _as_text(text)
    return _as_text(whole_floats(value))


def _normal(key: str, value: Any) -> Any:
    if isinstance(value, dict):
        fields = filled({name: _normal(name, item) for name, item in value.items()})
        if "referenceName" in fields:
            fields.pop("type", None)
        if key == "recurrence":
            fields.setdefault("timeZone", "utc")  # Terraform sends an empty one for UTC.
        if key == "typeProperties" or fields.get("timeZone") == "utc":
            fields |= {name: f"{fields[name]}".rstrip("Z") + "Z" for name in ("startTime", "endTime") if name in fields}
        return {name: item for name, item in fields.items() if item != _DEFAULTS.get(name)}
    if isinstance(value, list):
        items = {_as_text(item): item for item in (_normal(key, item) for item in value)}
        return [items[text] for text in sorted(items)]
    if not isinstance(value, str):
        return whole_floats(value)
    with suppress(ValueError):
        if key in ("startTime", "endTime"):
            return format_moment(parse_moment(value))
        if key in ("delay", "offset", "size"):
            return format_timespan(parse_timespan(value))
        if key in _NUMBERS:
            return int(value)
    if key == "blobPathBeginsWith" and value.count("/") == 2 and value[0] == value[-1] == "/":
        return f"{value}blobs/"
    is_caseless = key in _CASELESS or (key == "annotations" and value.startswith(AFTER_NOTE))
    return value.lower() if is_caseless else value

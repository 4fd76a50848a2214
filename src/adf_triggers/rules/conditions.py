"""The fields and values in `where` and `once`. A wrong one fails nothing: the trigger just never runs."""

import re
from collections.abc import Iterator
from typing import Any

from adf_triggers.model.conditions import COMPARISONS, SIGNS
from adf_triggers.model.fields import Json, as_list, suggestion
from adf_triggers.model.names import is_among
from adf_triggers.model.spelling import closest
from adf_triggers.model.variables import Path
from adf_triggers.rules.events import BLOB_FIELDS, EVENT_FIELDS
from adf_triggers.rules.registry import Problem, Problems, rule
from adf_triggers.rules.subjects import Factory, Subject

_NUMBER = re.compile(r"[-+]?(\.?\d[\d_,]*|\d[\d_,]*\.\d*)(e[-+]?\d+)?", re.I)
_SIGNED = re.compile(rf"({'|'.join(SIGNS)}) ?([-\d.]+)")


def field_tests(where: Json, *path: str | int) -> Iterator[tuple[str, Json, Path]]:
    """Each field with its operators, and where it is written."""
    for field, test in where.items():
        if field in ("$and", "$or"):
            for index, branch in enumerate(test):
                yield from field_tests(branch, *path, field, index)
        else:
            yield field, test if isinstance(test, dict) else {"$eq": test}, (*path, field)


def _written(trigger: Subject) -> Iterator[tuple[str, Json, Path]]:
    return field_tests(trigger.where, trigger.kind, "where")


@rule("event-field", "error", "blob", "event")
def known_fields(trigger: Subject, _: Factory) -> Problems:
    """`where` and `once` name fields that the trigger's events have.

    A blob has `fileName` and `folderPath`. A custom event has `subject`, `eventType` and the rest of its envelope;
    what the sender adds lies under `data`.
    """
    if (definition := trigger.definition) is None:
        return
    used = [(field, path) for field, _, path in _written(trigger)]
    if isinstance(definition.once, str):
        used.append((definition.once, ("once",)))
    known = BLOB_FIELDS if trigger.kind == "blob" else EVENT_FIELDS
    for field, path in used:
        if is_among(field, known) or (definition.event and field.lower().startswith("data.")):
            continue
        fix = suggestion(field, known) if definition.blob else _event_field(field)
        yield Problem(f"{'a blob' if definition.blob else 'an event'} has no field {field!r}; {fix}", *path)


def _event_field(field: str) -> str:
    first, _, rest = re.sub(r"^(body\.)?(event\.)?", "", field, flags=re.I).partition(".")
    if (close := closest(first, EVENT_FIELDS, completing=False)) and (close == "data" or not rest):
        return f"did you mean {close + f'.{rest}' * bool(rest)!r}?"
    return f"it has {', '.join(EVENT_FIELDS)}, and what the sender adds lies under data, as {f'data.{field}'!r}"


@rule("where-value", "warning", "blob", "event", "poll", "webhook", "request")
def values(trigger: Subject, _: Factory) -> Problems:
    """A value in `where` is one that its field can have.

    Types are never converted, so text is not compared with a number, and names and subjects are always text. A
    `folderPath` begins with the container and has no slash at either end.
    """
    for field, test, path in _written(trigger):
        operands = ((name, value) for name in test.keys() - {"$exists", "$ignoreCase"} for value in as_list(test[name]))
        if doubts := sorted(filter(None, (_doubt(trigger, field, name, value) for name, value in operands))):
            yield Problem(doubts[0], *path)


def _doubt(trigger: Subject, field: str, operator: str, value: Any) -> str | None:
    always_text = is_among(field, {"blob": BLOB_FIELDS, "event": EVENT_FIELDS}.get(trigger.kind, ()))
    always_text &= field.lower() != "data"
    if not isinstance(value, str):
        return f"{field} is text, so it is never {value}; put the value in quotes" if always_text and value else None
    if operator in COMPARISONS:
        numeric = not always_text and _NUMBER.fullmatch(value[:100])
        return f"{value!r} is text, so no number passes {operator}; write a bare 1000 or 0.5" if numeric else None
    if signed := _SIGNED.fullmatch(value):
        return f"{value!r} is compared as text; write {{{SIGNS[signed[1]]}: {signed[2]}}}"
    blob = trigger.definition and trigger.definition.blob
    if blob and field.lower() == "folderpath" and "${" not in value:
        begins, wildcard, _ = value.lower().partition("*")
        top = f"{blob.container}/" if blob.container else ""
        inside = f"{begins}/".startswith(top) or (wildcard and top.startswith(begins))
        if not inside or value.startswith("/") or value.endswith("/"):
            return f"no folderPath is {value!r}; write it as {top or 'container/'}folder, with no slash at the ends"
    return None

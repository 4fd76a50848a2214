"""The expressions in a trigger's parameters."""

import re
from collections.abc import Iterator
from typing import Any

from adf_triggers.expressions.dates import CLOCK_FUNCTIONS, DATE_FUNCTIONS
from adf_triggers.expressions.evaluation import SIGNATURES, VARIABLES, Uses, uses
from adf_triggers.expressions.syntax import ExpressionError
from adf_triggers.model.names import ByName, same_name
from adf_triggers.model.spelling import closest
from adf_triggers.model.zones import zone_refusal
from adf_triggers.rules.events import BLOB_FIELDS, EVENT_FIELDS
from adf_triggers.rules.registry import Problem, Problems, rule
from adf_triggers.rules.subjects import Factory, Subject

# A tree of the fields that can be read. None is a plain value, and ... holds whatever the sender put there.
_Tree = Any


def _tree(*, scheduled: bool = False, outputs: _Tree = None) -> _Tree:
    trigger = {"startTime": None} | ({"scheduledTime": None} if scheduled else {})
    if outputs is None:
        return {"trigger": trigger}
    body = {"triggerBody": outputs["body"]} if "body" in outputs else {}
    return {"triggerOutputs": outputs, "trigger": trigger | {"outputs": outputs}} | body


_TREES = {
    "schedule": _tree(scheduled=True),
    "tumbling": _tree(scheduled=True, outputs={"windowStartTime": None, "windowEndTime": None}),
    "blob": _tree(outputs={"body": dict.fromkeys(BLOB_FIELDS)}),
    "after": _tree(),
    "event": _tree(outputs={"body": {"event": dict.fromkeys(EVENT_FIELDS) | {"data": ...}}}),
}
_WORKFLOW_TREE = dict.fromkeys(("trigger", "triggerBody", "triggerOutputs"), ...)
_FUNCTIONS = ByName((name, name) for name in SIGNATURES)
_VARIABLES = {name.lower() for name in VARIABLES}
_ZONE_POSITIONS = {"convertfromutc": (1,), "converttoutc": (1,), "converttimezone": (1, 2)}
# Where a date function takes a format, that is its last argument.
FORMAT_POSITIONS = ByName((name, most - 1) for name, (_, most, _) in (DATE_FUNCTIONS | CLOCK_FUNCTIONS).items())
_FORMAT_SLIPS = {r"YY": "yyyy is the year", r"DD": "dd is the day"}
_FORMAT_SLIPS[r"yy\W?mm|(?<![Hh])(?<![Hh]\W)mm\W?dd|dd\W?mm"] = "MM is the month"
_OTHER_WAYS = {f"add{unit.lower()}s": f"use addToTime(time, count, '{unit}')" for unit in ("Week", "Month", "Year")}
_OTHER_WAYS |= dict.fromkeys(("now", "today", "getdate"), "use utcNow()")
_UNMARKED = re.compile(r"(\w+\()*(trigger|triggerBody|triggerOutputs|utcNow)\(\)", re.I)


def _read(trigger: Subject) -> Iterator[tuple[str, str, Uses | ExpressionError]]:
    """Each parameter that may hold an expression, by pipeline and name."""
    for pipeline, parameters in trigger.runs:
        for name, value in parameters.items():
            if isinstance(value, dict | list) or (isinstance(value, str) and "@" in value):
                try:
                    yield pipeline, name, uses(value)
                except ExpressionError as error:
                    yield pipeline, name, error


def _problem(trigger: Subject, pipeline: str, name: str, cause: str, *, unsure: bool = False) -> Problem:
    if (pipeline, name) in trigger.secret_parameters:
        cause = "the expression around its secret is not a valid one"
    return Problem(f"parameter {name!r} of {pipeline!r}: {cause}", "run", pipeline, name, unsure=unsure)


@rule("expression-syntax", "error")
def syntax(trigger: Subject, _: Factory) -> Problems:
    """Each expression can be read, and is at most 8,192 characters long and 100 deep.

    A string that starts with `@`, or holds `@{`, is an expression; `@@` stands for the character itself. The service
    saves a broken one, and fails each time the trigger fires.
    """
    for pipeline, name, found in _read(trigger):
        if isinstance(found, ExpressionError):
            yield _problem(trigger, pipeline, name, str(found))


@rule("expression-function", "error")
def functions(trigger: Subject, factory: Factory) -> Problems:
    """Each function in an expression exists, and gets the right number of arguments.

    Names ignore case. Logic Apps has more functions than Data Factory, so there an unknown one is a warning.
    """
    for pipeline, name, found in _read(trigger):
        for function, count in dict.fromkeys(found.calls if isinstance(found, Uses) else ()):
            known = _FUNCTIONS.get(function)
            fewest, most = SIGNATURES[known] if known else (0, 0)
            if not known and function.lower() not in _VARIABLES:
                fix = _OTHER_WAYS.get(function.lower()) or factory.nearest(function, (*VARIABLES[:3], *SIGNATURES))
                cause = f"there is no function {function}(); {fix}"
            elif (known or function.lower().startswith("trigger")) and not fewest <= count <= most:
                wanted = fewest if fewest == most else f"at least {fewest}" if count < fewest else f"at most {most}"
                cause = f"{function}() is given {count} argument{'s' * (count != 1)}; it takes {wanted}"
            else:
                continue
            yield _problem(trigger, pipeline, name, cause, unsure=trigger.is_workflow)


@rule("expression-variable", "error")
def variables(trigger: Subject, _: Factory) -> Problems:
    """An expression reads only what its type of trigger supplies.

    All have `trigger().startTime`. Schedules and windows add `trigger().scheduledTime`, and windows
    `trigger().outputs.windowStartTime` and `windowEndTime`. Blobs have `triggerBody().fileName` and `folderPath`, and
    custom events `triggerBody().event`. `pipeline()`, `activity()` and their kin exist only inside a pipeline.
    """
    tree = _TREES.get(trigger.kind, _WORKFLOW_TREE)
    if trigger.schedule and trigger.schedule.moves:  # What `${nominalTime}` has become.
        tree = {"trigger": tree["trigger"] | {"nominalTime": None}}
    for pipeline, name, found in _read(trigger):
        for path in dict.fromkeys(found.paths if isinstance(found, Uses) else ()):
            if not _holds(tree, path):
                cause = f"this {trigger.kind} trigger has no {_spelled(path)}; {_instead(trigger.kind, path)}"
                yield _problem(trigger, pipeline, name, cause)


def _instead(kind: str, path: tuple[str, ...]) -> str:
    if not path[0].lower().startswith("trigger"):
        return f"{path[0]}() exists only inside a pipeline"
    keys = [key.lower() for key in path]
    if kind == "event" and "data" in keys:
        return f"did you mean {_spelled(('triggerBody', 'event', 'data', *path[keys.index('data') + 1 :]))!r}?"
    # Of the ways to a field, the last is the one that Microsoft documents.
    fields = {each: {leaf[-1]: _spelled(leaf) for leaf in _leaves(tree)} for each, tree in _TREES.items()}
    if close := closest(path[-1], fields[kind]):
        return f"did you mean {fields[kind][close]!r}?"
    if kind == "event" and "event" in keys[:-1]:
        meant = _spelled(("triggerBody", "event", "data", *path[keys.index("event") + 1 :]))
        return f"what the sender adds lies under data, as {meant}"
    owners = [each for each in _TREES if closest(path[-1], fields[each])]
    if owners == ["tumbling"]:
        return "only tumbling triggers have windows"
    return f"only {' and '.join(owners)} triggers have that" if owners else f"it has {', '.join(fields[kind].values())}"


@rule("expression-zone", "error")
def zones(trigger: Subject, _: Factory) -> Problems:
    """A time zone inside an expression is a Windows id.

    `convertFromUtc` and its kin know no IANA names, and an expression is sent as it is written.
    """
    for pipeline, name, function, position, text in _texts(trigger):
        if position in _ZONE_POSITIONS.get(function, ()) and (refusal := zone_refusal(text)):
            yield _problem(trigger, pipeline, name, refusal)


@rule("expression-slip", "warning")
def slips(trigger: Subject, _: Factory) -> Problems:
    """An expression begins with `@`, and its date formats use .NET's letters.

    Without the `@` the pipeline gets the expression's text. In a format `YYYY` and `DD` stand for themselves, and
    `mm` for minutes. None of these fails the trigger, so the pipeline runs with a wrong value.
    """
    for pipeline, parameters in trigger.runs:
        for name, value in parameters.items():
            if isinstance(value, str) and _UNMARKED.match(value) and (pipeline, name) not in trigger.secret_parameters:
                yield _problem(trigger, pipeline, name, "this is passed as text; put '@' before it, inside quotes")
    for pipeline, name, function, position, text in _texts(trigger):
        fixes = [fix for slip, fix in _FORMAT_SLIPS.items() if re.search(slip, format_letters(text))]
        if fixes and position == FORMAT_POSITIONS.get(function):
            yield _problem(trigger, pipeline, name, f"the format {text!r} gives no date; {', and '.join(fixes)}")


def format_letters(style: str) -> str:
    """A date format without its quoted text."""
    return re.sub(r"""'[^']*'|"[^"]*"|\\.""", "__", style)


def _texts(trigger: Subject) -> Iterator[tuple[str, str, str, int, str]]:
    """The strings that functions are given, but for those that may stand for a secret or an open variable."""
    for pipeline, name, found in _read(trigger):
        if isinstance(found, Uses) and (pipeline, name) not in trigger.secret_parameters:
            for function, position, text in found.texts:
                if "${" not in text:
                    yield pipeline, name, function.lower(), position, text


def _holds(tree: _Tree, path: tuple[str, ...]) -> bool:
    if not path or tree is ...:
        return True
    return any(same_name(key, path[0]) and _holds(branch, path[1:]) for key, branch in (tree or {}).items())


def _leaves(tree: _Tree) -> list[tuple[str, ...]]:
    return (
        [(key, *rest) for key, branch in tree.items() for rest in _leaves(branch)] if isinstance(tree, dict) else [()]
    )


def _spelled(path: tuple[str, ...]) -> str:
    return ".".join((f"{path[0]}()", *path[1:]))

"""How a user's parameters travel through a wrapper, and how to read them back from the trigger alone.

Each stays in the trigger, as one parameter of the wrapper. One that reads the event is evaluated only after the
gates, since a rejected event may lack what it reads: the wrapper then holds the shape of the expression, and the
trigger holds its text and its constants, any of which may be a secret.
"""

import hashlib
import json
import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from adf_triggers.expressions.evaluation import Context, evaluate, leading_keys, unwrap, uses
from adf_triggers.expressions.syntax import (
    Call,
    Constant,
    ExpressionError,
    Interpolation,
    Node,
    Select,
    escape,
    parse,
    unparse,
)
from adf_triggers.kinds.base import trigger_context
from adf_triggers.kinds.body import bindings
from adf_triggers.model.fields import Json
from adf_triggers.model.names import ByName, same_name
from adf_triggers.model.settings import GENERATED_PREFIX
from adf_triggers.model.times import EPOCH, format_time
from adf_triggers.runtimes.wrapper.activities import expression
from adf_triggers.runtimes.wrapper.body import BodyField, inside_body, whole_body

CONDITION = "accepted"
MAKER = "madeBy"
"""Set only by our commands: `backfill`, `rerun` for a firing that its gate has answered, or `repeat` for a success."""
HASH_LENGTH = 10
_MANIFEST = "runs"
_DEFERRED = "e"
_START_TIME = "startTime"
_TYPES = {str: "String", int: "Int", float: "Float", bool: "Bool", list: "Array", dict: "Object"}
_DECLARED_TYPES = ByName((name, name) for name in (*_TYPES.values(), "SecureString"))


def short_name(name: str, *salt: object) -> str:
    """A name that is safe in any address, with a hash that keeps it apart from all others."""
    digest = hashlib.sha256(json.dumps([name.lower(), *salt], sort_keys=True).encode()).hexdigest()
    return _stem(name) + digest[:HASH_LENGTH]


def _stem(name: str) -> str:
    return f"{re.sub(r'[^A-Za-z0-9_-]', '_', name)[:100]}-"


def wrapper_stem(title: str) -> str:
    """What the names of all a trigger's wrappers have before their hash."""
    return GENERATED_PREFIX + _stem(title.lower())


def is_wrapper(pipeline: str) -> bool:
    return re.fullmatch(rf"{GENERATED_PREFIX}[\w-]+-[0-9a-f]{{10}}", pipeline, re.IGNORECASE) is not None


@dataclass(slots=True)
class Binding:
    values: Json = field(default_factory=dict, repr=False)
    """What the trigger passes to the wrapper."""
    types: dict[str, str] = field(default_factory=dict)
    runs: list[tuple[str, Json]] = field(default_factory=list)
    """What the wrapper passes to each of the user's pipelines."""
    times: Mapping[str, str] = field(default_factory=dict, repr=False)
    """What stands in the wrapper for fields of `trigger()`, in lower case, where only it knows the nominal time."""

    def add(self, name: str, kind: str, value: Any) -> None:
        self.values[name], self.types[name] = value, kind


def bind(
    runs: list[tuple[str, Json]], pipelines: Mapping[str, Json], body: tuple[BodyField, ...], times: Mapping[str, str]
) -> Binding:
    """`pipelines` has the properties of those that are known, for the types of their parameters."""
    binding, manifest, needs_start_time = Binding(times=times), [], False
    known = ByName(pipelines)
    for pipeline, parameters in runs:
        declared = known.get(pipeline, {}).get("parameters") or {}
        types = ByName((name, _DECLARED_TYPES.get(str(spec.get("type")))) for name, spec in declared.items())
        carriers, forwarded = {}, {}
        for name, value in sorted(parameters.items()):
            if value is None:  # never reaches the service, so the pipeline's default applies
                continue
            kind, deferred = (
                types.get(name),
                _reads_event(value) if body else bool(times) and _reads_nominal(value),
            )
            carrier = f"{_DEFERRED if deferred else 'p'}{len(binding.values) + 1}_{re.sub(r'[^A-Za-z0-9]', '_', name)}"
            carriers[name] = carrier = carrier[:60]
            if deferred:
                forwarded[name] = _defer(binding, carrier, value, body, secure=kind == "SecureString")
                needs_start_time |= any(map(_is_start_time, uses(value).paths))
            else:
                binding.add(carrier, kind or _type_of(value), value)
                forwarded[name] = expression(f"pipeline().parameters.{carrier}")
        binding.runs.append((pipeline, forwarded))
        manifest.append([pipeline, carriers])
    binding.add(_MANIFEST, "String", escape(json.dumps(manifest)))
    for part in body:
        binding.add(part.parameter, part.type, f"@{part.in_trigger}")
    if needs_start_time:
        binding.add(_START_TIME, "String", "@trigger().startTime")
    return binding


def _type_of(value: Any) -> str:
    """The type that a value has in a sample firing."""
    outputs = dict.fromkeys(("windowStartTime", "windowEndTime"), format_time(EPOCH))
    with suppress(ExpressionError):
        return _TYPES.get(type(evaluate(value, trigger_context(EPOCH, scheduled=EPOCH, outputs=outputs))), "String")
    return "String"


def _is_start_time(path: tuple[str, ...]) -> bool:
    return [key.lower() for key in path[:2]] == ["trigger", "starttime"]


def _reads_event(value: Any) -> bool:
    """And nothing that a wrapper lacks."""
    paths = [path for path in uses(value).paths if not _is_start_time(path)]
    return bool(paths) and all(inside_body(path) is not None for path in paths)


def _reads_nominal(value: Any) -> bool:
    return any([key.lower() for key in path] == ["trigger", "nominaltime"] for path in uses(value).paths)


def _in_wrapper(path: tuple[str, ...], body: tuple[BodyField, ...], times: Mapping[str, str]) -> tuple[str, int] | None:
    """What stands in a wrapper for the start of a trigger's path, and for how many of its keys."""
    if path[0].lower() == "trigger" and path[1:] and path[1].lower() in times:
        return times[path[1].lower()], 1
    if _is_start_time(path):
        return f"pipeline().parameters.{_START_TIME}", 1
    if (keys := inside_body(path)) is None:
        return None
    to_body = len(path) - 1 - len(keys)
    part = next((part for part in body if keys and same_name(part.name, keys[0])), None)
    return (part.in_wrapper, to_body + 1) if part else (whole_body(body), to_body)


def _defer(binding: Binding, carrier: str, value: Any, body: tuple[BodyField, ...], *, secure: bool) -> Any:
    """Put a value's text and constants into the binding, and give what evaluates it inside the wrapper."""
    constants: list[Any] = []
    text = f"pipeline().parameters.{carrier}"
    if secure:  # inside an expression, a SecureString may show itself as {type, value}
        text = f"coalesce(json(string({text}))?.value,string({text}))"
    store = Select(Call("json", (parse(f"@{text}"),)), ((Constant("constants"), False),))

    def moved(node: Node) -> Node:
        match node:
            case Constant(constant):
                constants.append(constant)
                return Select(store, ((Constant(len(constants) - 1), False),))
            case Interpolation(parts):
                return Interpolation(tuple(map(moved, parts)))
            case Call(name, arguments):
                is_body = inside_body((name,)) is not None
                return moved(Select(node, ())) if is_body else Call(name, tuple(map(moved, arguments)))
            case Select(target, steps):
                path = (target.name, *leading_keys(steps)) if isinstance(target, Call) else None
                start = _in_wrapper(path, body, binding.times) if path else None
                rest = steps[start[1] :] if start else steps
                keys = tuple((key if isinstance(key, Constant) else moved(key), optional) for key, optional in rest)
                return Select(parse(f"@{start[0]}") if start else moved(target), keys)

    def shape(part: Any) -> Any:
        if isinstance(part := unwrap(part), dict):
            return {key: shape(item) for key, item in sorted(part.items())}
        if isinstance(part, list):
            return [shape(item) for item in part]
        return expression(unparse(moved(parse(part) if isinstance(part, str) else Constant(part))))

    forwarded = shape(value)
    carried = escape(json.dumps({"source": value, "constants": constants}, sort_keys=True))
    binding.add(carrier, "SecureString" if secure else "String", carried)
    return forwarded


def _unpacked(text: str) -> Any:
    return json.loads(evaluate(text, Context(EPOCH)))


def _manifest(pipeline: str, values: Json) -> list[tuple[str, dict[str, str]]]:
    """Empty unless this is a wrapper's binding, whole."""
    if is_wrapper(pipeline):
        with suppress(ExpressionError, ValueError, TypeError, LookupError, AttributeError):
            manifest = [(name, carriers) for name, carriers in _unpacked(values[_MANIFEST])]
            if all(carrier in values for _, carriers in manifest for carrier in carriers.values()):
                return manifest
    return []


def _original(carrier: str, value: Any) -> Any:
    if carrier.startswith(_DEFERRED):
        with suppress(ExpressionError, ValueError, TypeError, LookupError):  # masked, or not known in a preview
            return _unpacked(value)["source"]
    return value


def user_bindings(properties: Json) -> list[tuple[str, Json]]:
    """The user's pipelines and parameters, as they were written, whether or not the trigger has a wrapper."""
    found = []
    for pipeline, values in bindings(properties):
        found += [
            (inner, {name: _original(carrier, values[carrier]) for name, carrier in carriers.items()})
            for inner, carriers in _manifest(pipeline, values)
        ] or [(pipeline, values)]
    return found


def pipelines_behind(run: Json) -> set[str]:
    """Those that a run of a wrapper is to start, in lower case."""
    return {inner.lower() for inner, _ in _manifest(run["pipelineName"], run.get("parameters") or {})}


def parameter_origins(properties: Json) -> dict[str, tuple[str, str]]:
    """For each of a wrapper's parameters that carries one of the user's, that one's pipeline and name."""
    return {
        carrier: (inner, name)
        for pipeline, values in bindings(properties)
        for inner, carriers in _manifest(pipeline, values)
        for name, carrier in carriers.items()
    }

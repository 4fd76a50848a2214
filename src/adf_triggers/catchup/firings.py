"""One firing of a trigger, as the calls that the service would make for it."""

import json
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import datetime
from typing import Self, TypeVar

from adf_triggers.catchup.likeness import parameter_prints
from adf_triggers.kinds.base import Runs
from adf_triggers.kinds.body import bindings, link
from adf_triggers.kinds.grid import Window
from adf_triggers.kinds.specs import EventSpec, ScheduleSpec, Spec, TumblingSpec
from adf_triggers.ledger.format import digest
from adf_triggers.ledger.record import Sent
from adf_triggers.model.fields import Json
from adf_triggers.model.findings import UserError
from adf_triggers.model.times import format_time, parse_time
from adf_triggers.runtimes.wrapper.binding import user_bindings

S = TypeVar("S", bound=Spec)


@dataclass(frozen=True)
class Firing:
    key: str
    label: str
    evaluate: Callable[[], Runs]
    """Gives its pipelines with their parameters."""
    behind: Callable[[], Runs]
    """The same for the user's own pipelines, where it has a wrapper."""
    window_start: datetime | None = None

    @classmethod
    def of(cls, key: str, label: str, spec: S, evaluate: Callable[[S], Runs]) -> Self:
        def unwrapped() -> S:
            links = [link(*one) for one in user_bindings(spec.body)]
            return replace(spec, body=spec.body | {"pipeline": None, "pipelines": links})

        return cls(key, label, lambda: evaluate(spec), lambda: evaluate(unwrapped()))

    def stable(self) -> Runs:
        """Its pipelines with the parameters that tell its runs from others: not those of `guid()` or `rand()`."""
        return [
            (pipeline, {key: value for key, value in first.items() if second[key] == value})
            for (pipeline, first), (_, second) in zip(self.evaluate(), self.evaluate(), strict=True)
        ]


def is_custom(event: Json) -> bool:
    return not str(event.get("eventType")).startswith("Microsoft.Storage.")


def event_key(event: Json) -> str:
    """Nothing makes a publisher give each event an id of its own."""
    rest = [event.get(key) for key in ("subject", "eventType", "eventTime", "data")]
    return digest(str(event.get("id")), *[json.dumps(rest, sort_keys=True)] * is_custom(event))


def event_firing(spec: EventSpec, event: Json, at: datetime) -> Firing:
    return Firing.of(event_key(event), f"event {event.get('id')}", spec, lambda one: one.parameters(event, at))


def scheduled_firing(spec: ScheduleSpec, moment: datetime) -> Firing:
    return Firing.of(format_time(moment), format_time(moment), spec, lambda one: one.parameters(moment))


def window_firing(spec: TumblingSpec, window: Window) -> Firing:
    label = f"{format_time(window.start)} to {format_time(window.end)}"
    firing = Firing.of(format_time(window.end), label, spec, lambda one: one.parameters(window))
    return replace(firing, window_start=window.start)


def unwrapped(firing: Firing) -> Firing:
    """As the calls of the user's own pipelines."""
    return replace(firing, evaluate=firing.behind)


def with_its_call(sent: Sent, spec: Spec) -> Sent:
    """Ledger format 1 knew a run only by its place among the calls of the definition, which a deploy may change."""
    names = [name for name, _ in bindings(spec.body)][sent.slot :]
    if not names or "/" in sent.key:  # A repeat may be of any one of the calls.
        return sent
    known: Json = {"pipeline": names[0], "rest": names[1:]}
    if sent.run:
        return sent.model_copy(update=known)
    with suppress(UserError):  # An event's key is no time. Its sender has the event, and tells the run by that.
        if firing := _firing_at(spec, parse_time(sent.key)):
            given = parameter_prints(firing.stable()[sent.slot][1])
            return sent.model_copy(update=known | {"given": given, "window_start": firing.window_start})
    return sent


def _firing_at(spec: Spec, moment: datetime) -> Firing | None:
    if isinstance(spec, TumblingSpec):
        return window_firing(spec, Window(spec.grid.boundary(spec.grid.index(moment) - 1), moment, moment + spec.delay))
    return scheduled_firing(spec, moment) if isinstance(spec, ScheduleSpec) else None

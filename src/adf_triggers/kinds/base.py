"""What the specs of all kinds share."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime
from typing import ClassVar, Self

from adf_triggers.expressions.evaluation import Context, evaluate
from adf_triggers.kinds.body import bindings, canonical, link
from adf_triggers.model.definitions import Trigger
from adf_triggers.model.fields import Json, filled
from adf_triggers.model.names import same_name
from adf_triggers.model.times import format_time

Runs = list[tuple[str, Json]]
"""Pipelines, each with its parameters."""


@dataclass(frozen=True, eq=False, repr=False)
class Spec:
    """By itself, a trigger of a type that we do not know, or in a form that cannot fire."""

    kind: ClassVar[str] = "other"
    body: Json
    """ARM's `properties`, as they can be written."""

    @property
    def settings(self) -> Json:
        return self.body.get("typeProperties") or {}

    @property
    def source(self) -> str:
        """The id of the account or topic. The console's Save can leave it empty."""
        return ""

    @property
    def subscribes(self) -> bool:
        """Whether events reach it through a subscription, which its runtime makes and drops."""
        return False

    @property
    def upstreams(self) -> list[str]:
        """The other triggers whose windows it waits for, in lower case."""
        return []

    def firings(self, after: datetime) -> Iterator[datetime]:
        """When it fires if it is started. Nothing, for one that waits for events."""
        return iter(())

    def describe(self) -> str:
        """When it fires, in words."""
        return str(self.body.get("type"))

    def means_the_same(self, other: "Spec") -> bool:
        return canonical(self.body) == canonical(other.body)

    def fires_like(self, other: "Spec") -> bool:
        return canonical({"typeProperties": self.settings}) == canonical({"typeProperties": other.settings})

    def can_become(self, other: "Spec") -> bool:
        """Whether the service is known to allow that edit. Otherwise the trigger must be deleted and made again."""
        return self.body.get("type") == other.body.get("type") and same_name(self.source, other.source)


class NativeSpec(Spec, ABC):
    """A kind that the service has. Its `parameters` raise ExpressionError where the service would start nothing."""

    arm_type: ClassVar[str]

    @classmethod
    def _of(cls, trigger: Trigger, settings: Json) -> Self:
        links = [link(pipeline, parameters) for pipeline, parameters in trigger.runs]
        body = {"type": cls.arm_type, "description": trigger.description, "annotations": trigger.annotations[:]}
        # Several pipelines on a tumbling trigger stay in the list, where a rule reports them.
        bound: Json = {"pipeline": links[0]} if trigger.tumbling and len(links) == 1 else {"pipelines": links}
        return cls(filled(body | bound) | {"typeProperties": settings})

    @abstractmethod
    def describe(self) -> str: ...

    def is_readable(self) -> bool:
        """False, or an error, for a body whose firings cannot be worked out."""
        return True

    def _runs(self, context: Context) -> Runs:
        return [
            (pipeline, {name: evaluate(value, context) for name, value in parameters.items()})
            for pipeline, parameters in bindings(self.body)
        ]


def trigger_context(
    now: datetime, *, scheduled: datetime | None = None, nominal: datetime | None = None, outputs: Json | None = None
) -> Context:
    """What a trigger's expressions see. `triggerBody()` is short for Synapse's `trigger().outputs.body`."""
    fields = {"startTime": format_time(now), "scheduledTime": scheduled and format_time(scheduled), "outputs": outputs}
    fields["nominalTime"] = nominal and format_time(nominal)  # Ours: the service never sees it.
    trigger = {key: value for key, value in fields.items() if value}
    return Context(
        now, trigger=lambda: trigger, triggerOutputs=lambda: outputs, triggerBody=lambda: (outputs or {}).get("body")
    )

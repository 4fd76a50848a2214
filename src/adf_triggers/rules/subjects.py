"""What the rules judge: triggers, and the factory around them."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property
from typing import Generic, cast

from typing_extensions import TypeVar

from adf_triggers.kinds.specs import Spec
from adf_triggers.model.declared import Declared, Project
from adf_triggers.model.definitions import Schedule, Trigger
from adf_triggers.model.fields import Json, suggestion
from adf_triggers.model.names import ByName
from adf_triggers.rules.facts import Facts

WAIVER_MARK = "waive-"
"""With a rule's name, among a resource's ignored changes. The policy pack sees those, and Azure does not."""

S_co = TypeVar("S_co", bound=Spec, default=Spec, covariant=True)


@dataclass(eq=False)
class Subject(Generic[S_co]):
    """One trigger, from a file or from a Pulumi resource."""

    name: str
    spec: S_co
    """Every value in it has the right type, but may be out of range, or missing."""
    runs: list[tuple[str, Json]]
    enabled: bool | None = None
    """None for a bare resource, which may or may not be started."""
    declared: Declared | None = None
    secret_parameters: Collection[tuple[str, str]] = ()
    unknown: Collection[str] = ()
    """Keys that are left out of `spec` because a preview cannot know them, or because they are malformed."""
    sound: bool = True
    """False once one of its own fields is wrong, after which nothing is worked out from them."""
    waived: Collection[str] = ()
    """The names of the rules that it waives."""

    @cached_property
    def kind(self) -> str:
        return self.declared.trigger.kind if self.declared else self.spec.kind

    @property
    def schedule(self) -> Schedule | None:
        """Its schedule as it was written. None for another kind, or for a bare resource."""
        return self.declared.trigger.schedule if self.declared else None

    @property
    def definition(self) -> Trigger | None:
        return self.declared.trigger if self.declared else None

    @property
    def where(self) -> Json:
        return (self.definition and self.definition.where) or {}

    @property
    def is_workflow(self) -> bool:
        return self.definition is not None and self.definition.is_workflow

    @property
    def studio(self) -> Json | None:
        return self.declared.studio if self.declared else None

    @property
    def is_yaml(self) -> bool:
        """Whether a fix can be given in our keys, and not the service's."""
        return self.declared is not None and not self.declared.studio

    @property
    def scope(self) -> str:
        return self.spec.source.lower()


@dataclass
class Factory:
    """All the triggers that are judged together, and what is known of the place they go to."""

    triggers: list[Subject]
    now: datetime
    project: Project | None = None
    facts: Facts | None = None
    _suggestions: int = 0

    @cached_property
    def by_name(self) -> ByName[Subject]:
        return ByName((trigger.name, trigger) for trigger in reversed(self.triggers))

    @cached_property
    def awaited(self) -> ByName[list[str]]:
        return self.project.awaited() if self.project else ByName()

    @cached_property
    def live(self) -> ByName[Json] | None:
        """The live triggers, if they are known."""
        if self.facts is None or self.facts.triggers is None:
            return None
        return ByName(self.facts.triggers)

    @cached_property
    def unreadable(self) -> set[str]:
        """The lower-case names of the triggers that are declared with a mistake."""
        return {name.lower() for name in self.project.unreadable} if self.project else set()

    @cached_property
    def other_names(self) -> set[str]:
        """Triggers that exist but are not judged: live, let go of, or declared with a mistake."""
        released = self.project.settings.release if self.project else ()
        return {*(self.live or ()), *map(str.lower, released), *self.unreadable}

    @cached_property
    def pipelines(self) -> ByName[Json] | None:
        """The pipelines that triggers will meet, if any are known."""
        files = self.project.pipelines if self.project else None
        live = self.facts.pipelines if self.facts else None
        if files is None and live is None:
            return None
        known = dict(live or {})
        if live is None or (self.project and self.project.settings.publishes_pipelines):
            known |= {name: pipeline.properties for name, pipeline in (files or {}).items()}
        return ByName(known)

    @property
    def exists_already(self) -> bool:
        """Whether the stack uses a factory or workspace that may hold more than its files say."""
        place = self.project and self.project.settings.host
        return bool(place and not place.name)

    def is_new(self, trigger: Subject) -> bool:
        """Whether it is certain that a trigger has not been deployed yet."""
        former = trigger.definition and trigger.definition.renamed_from
        return self.live is not None and not any(name in self.live for name in (trigger.name, former) if name)

    def of_kind(self, *kinds: type[S_co]) -> list[Subject[S_co]]:
        return [cast("Subject[S_co]", trigger) for trigger in self.triggers if isinstance(trigger.spec, kinds)]

    def source_of(self, trigger: Subject) -> Json:
        """The ARM body of its account or topic, if that is known."""
        return self.facts.sources.get(trigger.scope, {}) if self.facts else {}

    def nearest(self, name: str, known: Iterable[str]) -> str:
        """Each suggestion searches many names, so a factory full of wrong ones gets only the first few."""
        self._suggestions += 1
        return suggestion(name, known) if self._suggestions <= 50 else "check the spelling"

"""The resources that stand for triggers and pipelines. They differ between a factory and a workspace."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal

import pulumi

from adf_triggers.model.fields import Json

from .native import stash
from .state import TRIGGER_STASH, name_in

if TYPE_CHECKING:
    from .grants import Grants, Principal
    from .hooks import Hooks
    from .place import Place
    from .survey import Survey

Duty = Literal["console", "breaker", "check", "overlap"]


@dataclass
class Host(ABC):
    survey: "Survey"
    factory: "Place"
    grants: "Grants"
    hooks: "Hooks"

    def stashed_trigger(self, name: str, inputs: pulumi.Input[Json], opts: pulumi.ResourceOptions) -> pulumi.Resource:
        return stash(TRIGGER_STASH + name, {"triggerName": name_in(name), "properties": inputs}, opts)

    @abstractmethod
    def trigger(
        self, name: str, inputs: pulumi.Input[Json], opts: pulumi.ResourceOptions, *, imports: bool
    ) -> pulumi.Resource:
        """A trigger, from its flattened `properties`. `name` is the resource's."""

    @abstractmethod
    def wrapper(self, name: str, properties: pulumi.Output[Json], opts: pulumi.ResourceOptions) -> pulumi.Resource:
        """A pipeline that we generated."""

    @abstractmethod
    async def allow(self, who: "Principal", duty: Duty) -> list[pulumi.Resource]:
        """Grant what the console, a breaker or a check needs on the factory itself."""

    async def let_run(self, who: "Principal", app: pulumi.Resource) -> list[pulumi.Resource]:
        """Let a Logic App start pipelines."""
        role = await self.grants.role("run-pipelines", self.factory.ready)
        return await self.grants.grant(who, role, self.survey.stack.service.id, [app])

    @abstractmethod
    def console(self) -> Json:
        """The console's variables that name the factory."""

    def _revision(self, wrapper: str) -> str | None:
        """Forces the write of a wrapper that someone has deleted."""
        return None if wrapper in self.survey.observed.pipelines else self.survey.revision()

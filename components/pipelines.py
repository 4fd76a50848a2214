"""Publishing Studio's pipeline files.

The provider's pipeline drops each activity's `typeProperties`, and ARM prunes old template deployments, after which the
provider cannot refresh them. So each pipeline is a `Stash`, and its hooks write it.
"""

from collections.abc import Iterable

import pulumi

from adf_triggers.model.names import ByName

from .hooks import Hooks
from .native import Registrar, forced, stash
from .state import DEPLOYMENT, PIPELINE_STASH
from .survey import Survey


class Pipelines(pulumi.ComponentResource):
    def __init__(
        self, parent: pulumi.Resource, survey: Survey, hooks: Hooks, registrar: Registrar, after: list[pulumi.Resource]
    ) -> None:
        super().__init__("adf-triggers:index:Pipelines", "pipelines", None, pulumi.ResourceOptions(parent=parent))
        self._published = ByName[list[pulumi.Resource]]()
        self._joint = survey.joint
        self.joined: list[pulumi.Resource] = []
        """The triggers that must be written before the pipelines of a joint change are."""
        for key, one in survey.publishing.pipelines.items():
            needed = after + self.among(one.calls)
            opts = pulumi.ResourceOptions(parent=self, depends_on=needed, hooks=hooks.pipeline)
            revision = survey.revision(survey.observed.pipelines.get(key)) if one.is_due else None
            inputs = forced({"properties": one.file.properties}, opts, revision)
            self._published[key] = [stash(PIPELINE_STASH + key, inputs, opts)]
        # The template deployments by which release 0.1 published can go only when no lock bars it.
        for recorded in (
            survey.state.all(DEPLOYMENT) if survey.surroundings.locks[survey.stack.service.id.lower()] else []
        ):
            if recorded.name not in survey.publishing.dropped:
                registrar.retain(recorded, self)
        self.register_outputs({})

    def among(self, names: Iterable[str]) -> list[pulumi.Resource]:
        return [found for name in names for found in self._published.get(name, [])]

    def written(self, names: list[str]) -> list[pulumi.Resource]:
        """What to wait for, so that these are in Azure as their files have them."""
        return self.among(names) + (self.joined if self._joint.above & {*map(str.lower, names)} else [])

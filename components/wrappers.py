"""The generated pipelines of triggers and of `expect`, and the factory's rights to run them."""

from dataclasses import dataclass, field

import pulumi

from adf_triggers.access.roles import BLOB_CONTRIBUTOR, BLOB_READER, SUBSCRIPTION_CONTRIBUTOR
from adf_triggers.azure import resources
from adf_triggers.deploy.breakers import Guarded, addresses_for, guarded_by, kept_wrapper, with_storage
from adf_triggers.kinds.body import bindings
from adf_triggers.model.resource_id import ResourceId
from adf_triggers.model.settings import is_check
from adf_triggers.planning.steps import Step
from adf_triggers.runtimes.stack import container_id
from adf_triggers.runtimes.wrapper.binding import is_wrapper

from .grants import Grants, Principal
from .hosts import Host
from .own_storage import OwnStorage
from .place import Place
from .sources import Sources
from .survey import Survey

Resources = list[pulumi.Resource]


@dataclass
class Wrappers:
    survey: Survey
    host: Host
    factory: Place
    sources: Sources
    storage: OwnStorage | None
    grants: Grants
    parent: pulumi.Resource
    _made: dict[str, pulumi.Resource] = field(default_factory=dict)

    async def declare(self, step: Step, after: Resources) -> Resources:
        """The wrapper that a trigger is bound to, if any. `after` are the user's pipelines."""
        name = next((pipeline for pipeline, _ in bindings(step.spec.body) if is_wrapper(pipeline)), None)
        if name and name not in self._made:
            self._made[name] = await self._declare(name, step, [*self.factory.ready, *after])
        return [self._made[name]] if name else []

    async def _declare(self, name: str, step: Step, after: Resources) -> pulumi.Resource:
        survey, wrapper = self.survey, step.wanted.wrapper
        live = survey.observed.pipelines.get(name)
        guarded = await guarded_by(survey.stack, step, survey.plan, survey.observed)
        for one in guarded:
            after += await self._allow_stopping(one)
        if wrapper and wrapper.name == name:
            markers: pulumi.Input[str] = ""
            if (step.wanted.trigger.gate or step.wanted.awaited_by) and self.storage:
                markers = self.storage.markers_url
                after += self.storage.ready
                after += await self.grants.grant(
                    self._identity, BLOB_CONTRIBUTOR, survey.stack.markers_id, self.storage.ready
                )
            if step.wanted.trigger.all:
                after += await self._allow_looking(step)
            if step.wanted.trigger.gate == "overlap":
                after += await self.host.allow(self._identity, "overlap")
            if is_check(name):
                after += await self.host.allow(self._identity, "check")
            addresses = await addresses_for(survey.stack, step, survey.plan, guarded)
            properties = pulumi.Output.from_input(markers).apply(
                lambda url: wrapper.properties(with_storage(addresses, survey.stack, step, url))
            )
        else:
            properties = pulumi.Output.from_input(kept_wrapper(survey.stack, live, guarded))
        # A breaker repeats its triggers' filters. What Azure has may hold a secret that we no longer know.
        stopped = (found for title in step.wanted.stops for found in survey.plan.of_title(title))
        if step.until or step.wanted.secret or any(found.wanted.secret and found.spec.source for found in stopped):
            properties = pulumi.Output.secret(properties)
        opts = pulumi.ResourceOptions(parent=self.parent, depends_on=after)
        return self.host.wrapper(name, properties, opts)

    async def _allow_looking(self, step: Step) -> Resources:
        """A role can be given only at a scope that exists, so until the container does it is given on the account."""
        survey, account = self.survey, step.spec.source
        blob = step.wanted.trigger.blob
        scope, made = container_id(account, (blob and blob.container) or ""), self.sources.ready[account.lower()]
        if not survey.access.makes(BLOB_READER, scope):
            return []
        is_listed = any(
            ResourceId(scope).name in one.containers
            for one in survey.project.settings.storage.values()
            if one.name and ResourceId(survey.project.resource_id(one, survey.subscription)) == ResourceId(account)
        )
        if not (is_listed or await resources.exists(survey.stack.client, scope, resources.STORAGE_VERSION)):
            scope = account
        return await self.grants.grant(self._identity, BLOB_READER, scope, made)

    async def _allow_stopping(self, guarded: Guarded) -> Resources:
        stack, ready = self.survey.stack, self.factory.ready
        needed = [*await self.host.allow(self._identity, "breaker")]
        if guarded.source:
            listening = self.sources.ready[guarded.source.lower()]
            needed += await self.grants.grant(self._identity, SUBSCRIPTION_CONTRIBUTOR, guarded.source, listening)
        if guarded.target.holds and self.storage:
            role = await self.grants.role("hold-events", ready)
            needed += await self.grants.grant(self._identity, role, stack.account_id, self.storage.made)
            needed += self.storage.ready  # Its PUT needs the topic's roles.
        return needed

    @property
    def _identity(self) -> Principal:
        return Principal("factory", self.factory.principal_id or "")

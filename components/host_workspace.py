"""Triggers and pipelines in a Synapse workspace.

No provider reaches its data plane. So each is a `Stash`, which preview shows and the state keeps, and its hooks write
it with azure-native's token. A dynamic provider would need credentials of its own, and would put code in the state.
"""

from typing import Any
from uuid import NAMESPACE_URL, uuid5

import pulumi

from adf_triggers.access.roles import SYNAPSE_PUBLISHER, may_publish
from adf_triggers.model.fields import Json

from .grants import Principal
from .guard import Args
from .hooks import Hooks
from .hosts import Duty, Host
from .native import forced, stash
from .state import PIPELINE_STASH, STASH
from .survey import Survey


class SynapseRoles:
    """The hooks that assign and revoke a role in the workspace."""

    def __init__(self, survey: Survey, hooks: Hooks) -> None:
        self._survey, self._service = survey, survey.stack.service
        assign = hooks.guard.hook("assign-synapse-role", self._assign)
        revoke = hooks.guard.hook("revoke-synapse-role", self._revoke)
        self.binding = pulumi.ResourceHookBinding(
            before_create=[assign], before_update=[assign], before_delete=[revoke]
        )

    def _assignment(self, args: Args) -> str:
        return str(uuid5(NAMESPACE_URL, f"{self._survey.state.stack} {self._service.id.lower()} {args.name}"))

    async def _assign(self, args: Args) -> None:
        principal, scope = (args.new_inputs or {})["input"]["principalId"], f"workspaces/{self._service.name}"
        if not await may_publish(self._survey.stack, principal):
            if args.old_inputs:
                await self._revoke(args)
            body = {
                "roleId": SYNAPSE_PUBLISHER.guid,
                "principalId": principal,
                "scope": scope,
                "principalType": "ServicePrincipal",
            }
            await self._service.call("PUT", "roleAssignments", self._assignment(args), body=body)

    async def _revoke(self, args: Args) -> None:
        if await self._service.get("roleAssignments", self._assignment(args)):
            await self._service.delete("roleAssignments", self._assignment(args))


class WorkspaceHost(Host):
    def __init__(self, *parts: Any) -> None:
        super().__init__(*parts)
        self._allowed: dict[str, list[pulumi.Resource]] = {}
        self._assigning = SynapseRoles(self.survey, self.hooks).binding

    def trigger(
        self, name: str, inputs: pulumi.Input[Json], opts: pulumi.ResourceOptions, *, imports: bool
    ) -> pulumi.Resource:
        return self.stashed_trigger(name, inputs, opts)

    def wrapper(self, name: str, properties: pulumi.Output[Json], opts: pulumi.ResourceOptions) -> pulumi.Resource:
        self.hooks.wrappers[name] = name, properties
        opts.hooks = self.hooks.pipeline
        return stash(
            PIPELINE_STASH + name.lower(), forced({"properties": properties}, opts, self._revision(name)), opts
        )

    async def allow(self, who: Principal, duty: Duty) -> list[pulumi.Resource]:
        if not (self.survey.access.makes(SYNAPSE_PUBLISHER) or self.survey.state.get(STASH, f"role/{who.label}")):
            return []
        if who.label not in self._allowed:
            opts = pulumi.ResourceOptions(parent=self.grants, hooks=self._assigning)
            self._allowed[who.label] = [stash(f"role/{who.label}", {"principalId": who.id}, opts)]
        return self._allowed[who.label]

    def console(self) -> Json:
        return {}  # Its trigger screens know only factories.

"""Triggers and pipelines in a Fabric workspace. As for Synapse, each is a `Stash` whose hooks write it."""

import math
from contextlib import suppress
from typing import Any

import pulumi

from adf_triggers.azure.errors import AzureError, or_else
from adf_triggers.azure.fabric import FabricApi
from adf_triggers.model.fields import Json
from adf_triggers.model.names import same_name

from .grants import Principal
from .guard import Args
from .hooks import Hooks
from .hosts import Duty, Host
from .native import forced, stash
from .state import STASH
from .survey import Survey

_ROLES = "roleAssignments"


class FabricRoles:
    """The hooks that give the console or a Logic App its role in the workspace, and take it back."""

    def __init__(self, survey: Survey, hooks: Hooks) -> None:
        self._api = FabricApi(survey.stack.client, survey.stack.service.name)
        assign = hooks.guard.hook("assign-fabric-role", self._assign)
        revoke = hooks.guard.hook("revoke-fabric-role", self._revoke)
        self.binding = pulumi.ResourceHookBinding(
            before_create=[assign], before_update=[assign], before_delete=[revoke]
        )

    async def held_by(self, principal: str, older_than: float = 0) -> Json | None:
        listed = await self._api.members(older_than)
        return next((one for one in listed if same_name(one["principal"]["id"], principal)), None)

    async def _assign(self, args: Args) -> None:
        principal = (args.new_inputs or {})["input"]["principalId"]
        if args.old_inputs:
            await self._revoke(args)
        if not await self.held_by(principal):
            body = {"principal": {"id": principal, "type": "ServicePrincipal"}, "role": "Contributor"}
            await or_else(self._api.send("POST", _ROLES, body=body), {409: None})

    async def _revoke(self, args: Args) -> None:
        held = await self.held_by((args.old_inputs or {})["input"]["principalId"])
        if held and held["role"] == "Contributor":  # Any other is someone's own decision.
            await or_else(self._api.send("DELETE", _ROLES, held["id"]), {404: None})


class FabricHost(Host):
    def __init__(self, *parts: Any) -> None:
        super().__init__(*parts)
        self._roles = FabricRoles(self.survey, self.hooks)

    def trigger(
        self, name: str, inputs: pulumi.Input[Json], opts: pulumi.ResourceOptions, *, imports: bool
    ) -> pulumi.Resource:
        return self.stashed_trigger(name, inputs, opts)

    def wrapper(self, name: str, properties: pulumi.Output[Json], opts: pulumi.ResourceOptions) -> pulumi.Resource:
        raise AssertionError("A trigger in Fabric holds its gate itself.")

    async def allow(self, who: Principal, duty: Duty) -> list[pulumi.Resource]:
        return await self._contribute(who, [])

    async def let_run(self, who: Principal, app: pulumi.Resource) -> list[pulumi.Resource]:
        """Fabric has no role that only runs."""
        return await self._contribute(who, [app])

    async def _contribute(self, who: Principal, after: list[pulumi.Resource]) -> list[pulumi.Resource]:
        name, is_held = f"role/{who.label}", None
        with suppress(AzureError):  # Where it is to be made, its hook will meet the same refusal, and report it.
            is_held = bool(await self._roles.held_by(who.id, math.inf)) if isinstance(who.id, str) else None
        is_ours = bool(self.survey.state.get(STASH, name))
        if not is_ours and (self.survey.access.is_external or is_held):
            return []
        opts = pulumi.ResourceOptions(parent=self.grants, hooks=self._roles.binding, depends_on=after)
        is_lost = is_ours and is_held is False and not self.survey.access.is_external
        return [stash(name, forced({"principalId": who.id}, opts, self.survey.revision() if is_lost else None), opts)]

    def console(self) -> Json:
        service = self.survey.stack.service
        return {
            "LOOM_PIPELINE_BACKEND": "fabric",
            "LOOM_DEFAULT_FABRIC_WORKSPACE": service.name,
            "LOOM_FABRIC_BASE": f"{service.client.cloud.fabric}/v1",
        }

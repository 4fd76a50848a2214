"""Role assignments: each made once, at the narrowest scope, under a stable name."""

import asyncio
import shlex
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass

import pulumi

from adf_triggers.access import roles
from adf_triggers.access.roles import Role
from adf_triggers.azure import resources
from adf_triggers.azure.errors import AzureError
from adf_triggers.ledger.format import digest
from adf_triggers.model.fields import Json
from adf_triggers.model.names import ByName, same_name
from adf_triggers.model.resource_id import ResourceId

from .guard import Args
from .hooks import Hooks
from .native import Native, Registrar, forced, stash
from .state import ASSIGNMENT, STASH, Recorded
from .survey import Survey

_REPLICATION_SECONDS, _RETRY_SECONDS = 300, 10


@dataclass(frozen=True)
class Principal:
    label: str
    id: pulumi.Input[str]
    type: str = "ServicePrincipal"


def _has_role(assignment: Recorded, role: Role) -> bool:
    return role.guid in str(assignment.output("roleDefinitionId"))


async def _await_role(args: pulumi.ErrorHookArgs) -> bool:
    """A new role or identity takes a while to be known everywhere, and the provider never retries a 400."""
    early = any(code in args.errors[0] for code in ("RoleDefinitionDoesNotExist", "PrincipalNotFound"))
    if retry := early and len(args.errors) * _RETRY_SECONDS < _REPLICATION_SECONDS:
        await asyncio.sleep(_RETRY_SECONDS)
    return retry


class RoleHooks:
    def __init__(self, survey: Survey, hooks: Hooks) -> None:
        self._survey, self._guard = survey, hooks.guard
        self.definitions: dict[str, Json] = {}
        """Of the custom roles that are declared, by GUID."""
        self.made: set[str] = set()
        """Those of them that this deploy may write."""
        self.patiently = pulumi.ResourceHookBinding(on_error=[hooks.guard.error_hook("await-role", _await_role)])
        define, delete = (
            hooks.guard.hook("define-role", self._define_role),
            hooks.guard.hook("delete-role", self._delete_role),
        )
        self.defining = pulumi.ResourceHookBinding(
            before_create=[define], before_update=[define], after_delete=[delete]
        )

    def role_at(self, guid: str) -> tuple[str, str]:
        return roles.address(self._survey.stack, guid)

    async def _define_role(self, args: Args) -> None:
        client, guid = self._survey.stack.client, (args.new_inputs or {})["input"]["id"]
        if guid in self.made:
            await client.send("PUT", client.url(*self.role_at(guid)), {"properties": self.definitions[guid]})

    async def _delete_role(self, args: Args) -> None:
        """Release 0.1 stored each role as the provider's resource, from which the stash of the same id takes over."""
        guid = (args.old_inputs or {})["input"]["id"] if args.type == STASH else ResourceId(args.id).name
        destroying = self._guard.destroying(args) or (args.type != STASH and self._guard.in_destroy)
        if guid in self.definitions and not destroying:
            return
        if theirs := await roles.delete(self._survey.stack, guid, _REPLICATION_SECONDS):
            pulumi.log.warn(
                f"The custom role {guid} stays, since someone else has assigned it. To remove it, run "
                f"`az role assignment delete --ids {shlex.join(theirs)}`, "
                f"then `az role definition delete --name {guid}`."
            )


class Grants(pulumi.ComponentResource):
    def __init__(self, parent: pulumi.Resource, survey: Survey, registrar: Registrar, hooks: Hooks) -> None:
        super().__init__("adf-triggers:index:Grants", "grants", None, pulumi.ResourceOptions(parent=parent))
        self._survey, self._registrar, self._hooks = survey, registrar, RoleHooks(survey, hooks)
        self._roles: dict[Role, pulumi.Resource] = {}
        self._made: dict[str, list[pulumi.Resource]] = {}
        self._spellings = ByName((one.name, one.name) for one in survey.state.all(ASSIGNMENT))

    def _name_of(self, who: Principal, role: Role, scope: str) -> str:
        """As the state spells it. A second name for one assignment would delete it along with the first."""
        name = f"{who.label}-{role.label}-{ResourceId(scope).name.lower()}-{digest(scope.lower())[:6]}"
        return self._spellings.setdefault(name, name)

    async def role(self, label: str, after: Sequence[pulumi.Resource]) -> Role:
        """A role of the stack's own.

        The provider would read and delete it by an id in the subscription, where a group's owner has no rights.
        """
        survey, name = self._survey, f"custom-role/{label}"
        role, recorded = roles.custom(survey.stack, label), survey.state.get(STASH, name)
        makes = survey.access.makes(role)
        is_inherited = any(_has_role(one, role) for one in survey.state.all(ASSIGNMENT))
        if role not in self._roles and (makes or recorded or is_inherited):
            self._hooks.definitions[role.guid] = definition = roles.definition(survey.stack, role)
            self._hooks.made |= {role.guid} if makes else set()
            exists = not (recorded and makes) or await resources.exists(
                survey.stack.client, *self._hooks.role_at(role.guid)
            )
            opts = pulumi.ResourceOptions(parent=self, depends_on=list(after), hooks=self._hooks.defining)
            inputs: Json = {"id": role.guid, "action": role.actions[0]}
            if len(scopes := definition["assignableScopes"]) > 1:
                inputs["scopes"] = scopes
            self._roles[role] = stash(name, forced(inputs, opts, None if exists else survey.revision()), opts)
        return role

    async def grant(
        self, who: Principal, role: Role, scope: str, after: Sequence[pulumi.Resource] = ()
    ) -> list[pulumi.Resource]:
        """Give what to depend on. That is nothing where someone else has made the same grant, or is to make it."""
        name = self._name_of(who, role, scope)
        if name not in self._made:
            self._made[name] = await self._declare(name, who, role, scope, after)
        return self._made[name]

    async def keep(self, who: Principal, role: Role, scope: str, after: Sequence[pulumi.Resource]) -> None:
        """Go on declaring a grant that the stack has made, which this deployer may be unable to delete."""
        if self._survey.state.get(ASSIGNMENT, self._name_of(who, role, scope)):
            await self.grant(who, role, scope, after)

    async def _declare(
        self, name: str, who: Principal, role: Role, scope: str, after: Sequence[pulumi.Resource]
    ) -> list[pulumi.Resource]:
        def guid(principal: str) -> str:
            return roles.assignment_name(self._survey.state.stack, scope, principal, role.guid)

        opts = pulumi.ResourceOptions(
            parent=self, depends_on=[*after, *filter(None, [self._roles.get(role)])], hooks=self._hooks.patiently
        )
        recorded = self._survey.state.get(ASSIGNMENT, name)
        stands = recorded and isinstance(who.id, str) and same_name(str(recorded.output("principalId")), who.id)
        if not self._survey.access.makes(role, scope) and (not stands or self._registrar.is_absent(scope)):
            return []
        # Another factory of the stack may need the same grant.
        shared = ASSIGNMENT, who.id if isinstance(who.id, str) else str(id(who.id)), role.guid, scope.lower()
        if isinstance(who.id, str) and not stands:
            if shared in self._registrar.shared:
                return [self._registrar.shared[shared]]
            existing = await self._existing(who.id, role, scope)
            if existing and (
                recorded or existing != guid(who.id) or self._survey.state.others_hold(ASSIGNMENT, existing)
            ):
                return []
            if existing:
                opts.import_ = f"{scope}/providers/Microsoft.Authorization/roleAssignments/{existing}"
        if recorded:  # Its name holds the scope. Another letter case must not replace it.
            opts.ignore_changes = ["scope", *(["roleDefinitionId"] if _has_role(recorded, role) else [])]
            opts.ignore_changes += ["principalId"] if stands else []
        inputs = {
            "scope": scope,
            "roleAssignmentName": pulumi.Output.from_input(who.id).apply(guid),
            "principalId": who.id,
            "principalType": who.type,
            "roleDefinitionId": roles.id_at(scope, role),
        }
        made = Native(ASSIGNMENT, name, self._registrar.restoring(ASSIGNMENT, name, inputs, opts, scope), opts)
        self._registrar.shared[shared] = made
        return [made]

    async def _existing(self, principal: str, role: Role, scope: str) -> str | None:
        with suppress(AzureError):  # The scope is not there yet, or the provider will meet the same refusal.
            for assignment in await resources.role_assignments(self._survey.stack.client, scope):
                found = assignment["properties"]
                held = found["principalId"].lower(), ResourceId(found["roleDefinitionId"]).name.lower()
                if held == (principal.lower(), role.guid) and same_name(found["scope"], scope):
                    return str(assignment["name"])
        return None

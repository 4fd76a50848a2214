"""The place where triggers live: a resource group and a factory, new or existing, and the console's identity."""

from dataclasses import dataclass

import pulumi

from adf_triggers.azure.resources import GROUP_VERSION, IDENTITY_VERSION, principal_of
from adf_triggers.deploy.surroundings import Surroundings
from adf_triggers.model.declared import Project
from adf_triggers.model.fields import Json
from adf_triggers.model.names import ByName
from adf_triggers.model.resource_id import ResourceId

from .native import Registrar
from .state import FACTORY, GROUP, IDENTITY, State
from .survey import Site


@dataclass(frozen=True)
class Identity:
    principal_id: pulumi.Input[str]
    client_id: pulumi.Input[str]


class Place(pulumi.ComponentResource):
    group_name: pulumi.Input[str]
    """The group for all that the stack creates."""
    name: pulumi.Input[str]
    principal_id: pulumi.Input[str] | None
    console: Identity | None = None

    def __init__(self, parent: pulumi.Resource, registrar: Registrar, after: list[pulumi.Resource]) -> None:
        """`after` are the program's own resources that the settings come from."""
        super().__init__("adf-triggers:index:Factory", "factory", None, pulumi.ResourceOptions(parent=parent))
        self.registrar, self.ready = registrar, after
        """What must exist before anything is put in or beside the factory."""

    async def declare(self, project: Project, site: Site, state: State, surroundings: Surroundings) -> None:
        settings, service, registrar, after = project.settings, site.service, self.registrar, [*self.ready]
        self.name, self.principal_id = service.name, principal_of(surroundings.service)

        def options() -> pulumi.ResourceOptions:
            return pulumi.ResourceOptions(parent=self, depends_on=after)

        group = settings.resource_group
        home = project.resource_id(group, site.subscription) if group else service.id
        group_id = ResourceId(home).group.text
        self.group_name = ResourceId(group_id).name
        if group and group.name:
            at = group_id, GROUP_VERSION
            if not surroundings.service or ResourceId(service.id).group != ResourceId(group_id):
                await registrar.look(*at)
            inputs: Json = {"resourceGroupName": self.group_name, "tags": registrar.tags}
            made = await registrar.declare(GROUP, _group_resource(state, group.name), at, inputs, options(), "name")
            self.group_name = made.output("name")
            self.ready.append(made)
        placed = {"resourceGroupName": self.group_name, "tags": registrar.tags}

        if settings.factory and settings.factory.name:
            inputs = placed | {"factoryName": service.name, "identity": {"type": "SystemAssigned"}}
            at = service.id, service.arm_version
            made = await registrar.declare(FACTORY, "factory", at, inputs, options(), "name")
            self.name = made.output("name")
            # Where it is known, not the output: an update would make that unknown, and replace every grant.
            self.principal_id = self.principal_id or made.principal()
            self.ready.append(made)

        if found := surroundings.identity:
            self.console = Identity(found["properties"]["principalId"], found["properties"]["clientId"])
        if settings.identity and settings.identity.name:
            at = project.resource_id(settings.identity, site.subscription), IDENTITY_VERSION
            if not found:
                await registrar.look(*at)
            made = await registrar.declare(
                IDENTITY,
                settings.identity.name,
                at,
                placed | {"resourceName": settings.identity.name},
                options(),
                "principalId",
                "clientId",
            )
            self.console = self.console or Identity(made.detail("principalId"), made.detail("clientId"))
        self._service_id = service.id
        self.register_outputs({})

    @property
    def outputs(self) -> Json:
        """Each waits for the factory and depends on it, and is known even in the preview that makes it."""
        made, where = pulumi.Output.all(*(one.urn for one in self.ready)), ResourceId(self._service_id)
        known = {"id": where.text, "name": where.name, "resourceGroupName": where.group.name}
        found = {key: pulumi.Output.all(value, made).apply(lambda both: both[0]) for key, value in known.items()}
        return found | {"principalId": self.principal_id}


def _group_resource(state: State, name: str) -> str:
    """A group of another name is another resource. A replacement would delete the old one with all that it holds."""
    recorded = ByName((one.azure_name, one.name) for one in state.all(GROUP))
    return recorded.get(name, f"group/{name.lower()}" if recorded else "group")

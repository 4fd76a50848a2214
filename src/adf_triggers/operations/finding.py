"""Finding the factory of a stack whose program names it in code. The stack's ledger lies in it, and tells."""

from dataclasses import dataclass

from adf_triggers.azure import resources
from adf_triggers.azure.client import Client
from adf_triggers.azure.credentials import subscription_id
from adf_triggers.azure.errors import AzureError
from adf_triggers.azure.together import each
from adf_triggers.ledger.format import owner, unpack
from adf_triggers.ledger.record import Ledger
from adf_triggers.model.declared import Project
from adf_triggers.model.fields import Json, suggestion
from adf_triggers.model.findings import Unplaced, UserError
from adf_triggers.model.names import is_among, same_name
from adf_triggers.model.resource_id import ResourceId
from adf_triggers.model.settings import Factory, Journal, Workspace
from adf_triggers.runtimes.services import service_at


@dataclass(frozen=True)
class _Found:
    id: str
    component: str

    @property
    def name(self) -> str:
        return self.component or ResourceId(self.id).name


def is_settled(project: Project) -> bool:
    """Whether the stack's settings name the factory that is meant."""
    named, asked = project.settings.host, project.asked_factory
    return bool(named and (not asked or is_among(asked, (named.azure_name, named.id or ""))))


async def find_factory(project: Project, client: Client) -> str:
    """Its id. `--factory` gives a component's name, a name in Azure or an id."""
    asked = project.asked_factory or ""
    if Factory.is_id(asked) or Workspace.is_id(asked):
        return asked
    subscription = f"/subscriptions/{subscription_id(project.provider)}"
    kinds = await each(
        [Factory.arm_type, Workspace.arm_type], lambda kind: resources.listed(client, subscription, kind)
    )
    places = [one["id"] for listed in kinds.values() for one in listed]

    async def among(ids: list[str]) -> list[_Found]:
        return [one for one in (await each(ids, lambda at: _look(project, client, at))).values() if one]

    if by_azure_name := await among([one for one in places if same_name(ResourceId(one).name, asked)]):
        return by_azure_name[0].id
    found = sorted(await among(places), key=lambda one: one.name)
    chosen = [one for one in found if not asked or same_name(asked, one.name)]
    if len(chosen) == 1:
        return chosen[0].id
    if chosen:
        listed = ", ".join(f"{one.name} ({ResourceId(one.id).name})" for one in chosen)
        raise UserError(f"The stack {project.stack} has several factories. Give --factory one of {listed}.")
    if found:
        raise UserError(
            f"The stack {project.stack} has no factory {asked!r}; {suggestion(asked, (f.name for f in found))}"
        )
    raise UserError(
        f"The stack {project.stack} has no triggers in any factory that you may read in {subscription}. Deploy it, "
        "give --factory the factory's id, or set `adf-triggers:factory`."
    )


async def _look(project: Project, client: Client, service_id: str) -> _Found | None:
    try:
        triggers = await service_at(client, service_id).all("triggers")
    except UserError as error:
        # Someone else's workspace may lie in a network that cannot be reached from here.
        if Workspace.is_id(service_id) or (isinstance(error, AzureError) and error.status in (403, 404)):
            return None
        raise
    for trigger in triggers:
        stack = owner(trigger)
        if stack and stack[1:] == (project.name, project.stack) and project.organization in (None, stack.organization):
            ledger = unpack(trigger, client.now)
            return _Found(service_id, ledger.in_code if ledger else "")
    return None


def move_to(project: Project, service_id: str) -> None:
    """The settings and files that place one factory say nothing of another."""
    named = project.settings.host
    if not (named and same_name(named.azure_name, ResourceId(service_id).name)):
        host = (
            {"workspace": Workspace(id=service_id)}
            if Workspace.is_id(service_id)
            else {"factory": Factory(id=service_id)}
        )
        placed: Json = {
            "factory": None,
            "workspace": None,
            "fabric": None,
            "resource_group": None,
            "identity": None,
            "storage": {},
            "topics": {},
        }
        project.settings = project.settings.model_copy(update=placed | host)
    project.findings = [one for one in project.findings if not isinstance(one, Unplaced)]


def lacks_only_a_place(project: Project) -> bool:
    """Whether the settings could be read, and name no factory. The program may."""
    return any(isinstance(one, Unplaced) for one in project.findings)


def leave_files(project: Project, ledger: Ledger) -> None:
    """The triggers are given in code, so that no file and no missing folder says anything of them."""
    project.in_code, project.triggers, project.unreadable, project.findings = ledger.in_code, {}, set(), []
    if account := ledger.keeping.account:
        project.settings = project.settings.model_copy(update={"journal": Journal(id=account)})

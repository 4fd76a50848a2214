"""A factory that has left the program. The engine deletes its resources, with hooks that must still be registered."""

import asyncio
from contextlib import suppress

import pulumi

from adf_triggers.deploy.finishing import watched
from adf_triggers.deploy.removals import how_to_consent, some_of
from adf_triggers.model.fields import Json
from adf_triggers.model.findings import UserError
from adf_triggers.model.names import same_name
from adf_triggers.model.resource_id import ResourceId
from adf_triggers.model.settings import FabricWorkspace, Workspace, is_check
from adf_triggers.runtimes.stack import account_id

from .config import emptied, is_destroying, provider_settings, read_project
from .given import Given
from .grants import RoleHooks
from .guard import Guard
from .hooks import Hooks
from .host_workspace import SynapseRoles
from .provider import invoke
from .roster import Roster
from .state import ACCOUNT, FACTORY, GROUP, TOPIC, TRIGGER, State
from .survey import Survey, arrive, survey


def remove_factories(*providers: pulumi.ProviderResource) -> None:
    """Let a program that declares no `Factory` or `TriggerStack` any more remove those that it has deployed.

    :param providers: Those that they had. Default: that of a factory in the same subscription, or the default one.
    """
    Roster.current().providers += providers


async def remove_undeclared(roster: Roster) -> None:
    if await roster.ended:
        return
    snapshot = await roster.snapshot
    if not snapshot.labels - roster.deployments.keys():
        return
    await asyncio.gather(*(one.arrived for one in roster.deployments.values()))
    taken = {*roster.deployments, *(label for one in roster.deployments.values() for label in one.guard.state.labels)}
    for label in sorted(snapshot.labels, key=lambda label: not snapshot.state_of(label, snapshot.labels).deployed_as):
        if label not in taken:
            state = snapshot.state_of(label, taken)
            taken |= state.labels
            await _remove(roster, label, state)


async def _remove(roster: Roster, label: str, state: State) -> None:
    title = f"The Factory {label!r}" if label else "The TriggerStack"
    guard = Guard(label, is_removed=True)
    await guard.started()
    guard.take_over(state)
    if not state.deployed_as:
        if not all(one.is_component for one in state.resources):
            raise UserError(f"{title} was only partly deployed. Put it back, deploy it, and then take it out.")
        return
    service = ResourceId(state.deployed_as["service"])
    settings = Given(_settings(state, service))
    try:
        via = await _provider_for(roster, service)
        provider = await provider_settings(via)
        project = emptied(read_project(settings, [], provider | {"location": None}, is_one_of_several=True))
        site = await arrive(project, via, lambda _: asyncio.sleep(0, state), is_removed=True)
        found = await survey(project, site)
    except UserError as error:
        raise UserError(f"{title} has left the program. {error}") from None
    if not is_destroying():
        _refuse_unasked(title, f"factory/{label or service.name}", found)
    hooks = Hooks(found, watched(found.stack, project.secrets, site.finisher.send), guard)
    RoleHooks(found, hooks)
    SynapseRoles(found, hooks)
    if project.settings.fabric:
        from .host_fabric import FabricRoles

        FabricRoles(found, hooks)
    pulumi.log.info(f"{title} has left the program, and all that it made is deleted.")


async def _provider_for(roster: Roster, service: ResourceId) -> pulumi.ProviderResource | None:
    """Its own is not known any more. Any other serves that is in the same subscription; None is the default one."""
    others = (one.root.get_provider(TRIGGER) for one in roster.deployments.values())
    for provider in dict.fromkeys([*roster.providers, *others, None]):
        with suppress(*[UserError] if provider is None else []):  # The stack may have turned that one off.
            if same_name((await invoke("getClientConfig", provider))["subscriptionId"], service.subscription.name):
                return provider
    raise UserError(
        f"No provider of the program signs in to {service.subscription}. For this deploy, call "
        "`adf_triggers.components.remove_factories(provider)` with the one that it had."
    )


def _settings(state: State, service: ResourceId) -> Json:
    """As they must have been, to have made what the state has."""
    own_account = ResourceId(account_id(service.text, state.stack)).name

    def made(token: str) -> dict[str, Json]:
        kept = (one for one in state.all(token) if one.urn not in state.left and one.name != own_account)
        return {one.azure_name: {"name": one.azure_name} for one in kept}

    host = "workspace" if Workspace.is_id(service.text) else "factory"
    place: Json = {host: {"name": service.name} if state.all(FACTORY) else {"id": service.text}}
    if FabricWorkspace.is_id(service.text):
        place = {"fabric": {"workspace": service.name, "endpoint": state.deployed_as.get("endpoint")}}
    return place | {
        "resourceGroup": next(iter(made(GROUP).values()), {"id": service.group.text}),
        "storage": made(ACCOUNT),
        "topics": made(TOPIC),
    }


def _refuse_unasked(title: str, whole: str, found: Survey) -> None:
    records = found.observed.records.values()
    labels = [one.title for one in records if one.head and not is_check(one.title)]
    labels += [f"storage/{name}" for name in found.project.settings.storage]
    if not labels and found.state.all(FACTORY):
        labels = [whole]
    if not (found.consent.covers(whole) or all(map(found.consent.covers, labels))):
        raise UserError(
            f"{title} has left the program, which would delete all that it made, with {some_of(labels)}. "
            f"Nothing was deleted. {how_to_consent([whole], 'up')}"
        )

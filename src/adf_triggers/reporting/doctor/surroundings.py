"""What triggers rely on outside themselves: their sources, registrations, and no lock."""

from adf_triggers import system
from adf_triggers.access import roles
from adf_triggers.azure import resources
from adf_triggers.azure.locks import locks_at
from adf_triggers.azure.together import each
from adf_triggers.model.names import ByName
from adf_triggers.model.resource_id import ResourceId
from adf_triggers.operations.deployed import Deployed
from adf_triggers.reporting.doctor.problem import REFRESH, Problem


def _sources(deployed: Deployed) -> list[str]:
    found = (one.spec.source for one in deployed.owned.values() if one.spec.source)
    return list(ByName((source, source) for source in found).values())


async def unregistered(deployed: Deployed) -> list[Problem]:
    """Raises AzureError where the caller may not look."""
    service, sources, found = deployed.service, _sources(deployed), []
    for subscription in {ResourceId(one).subscription for one in [service.id, *sources] if sources}:
        for namespace in service.event_providers:
            if not await resources.is_registered(service.client, subscription.text, namespace):
                message = f"{namespace} is not registered, so event triggers cannot start."
                fix = f"az provider register --namespace {namespace} --subscription {subscription.name}"
                found.append(Problem("provider", None, message, fix))
    return found


async def hindrances(deployed: Deployed) -> list[Problem]:
    service, client, sources, found = deployed.service, deployed.stack.client, _sources(deployed), []
    properties = (await service.describe() or {}).get("properties", {})
    if any(properties.get(key) for key in ("repoConfiguration", "workspaceRepositoryConfiguration")):
        message = (
            f"The {service.noun} is linked to Git. Studio does not show these triggers outside live mode, and "
            '"Overwrite live mode" would delete them.'
        )
        found.append(Problem("git-linked", None, message, None, "warning"))
    locks = await each(
        [service.id, *sources], lambda where: locks_at(client, service.scope if where == service.id else where)
    )
    for where, lock in ((where, lock) for where, listed in locks.items() for lock in listed):
        if where != service.id:
            message = f"The triggers on {ResourceId(where).name} cannot be stopped, paused or edited: {lock} bars it."
            found.append(Problem("locked", None, message, lock.lift, "warning"))
        elif deployed.project.settings.factory:
            barred = "started, stopped or edited" if lock.read_only else "removed"
            found.append(Problem("locked", None, f"No trigger can be {barred}: {lock} bars it.", lock.lift, "warning"))
    allowed = await each(sources, lambda one: resources.may(client, one, resources.SUBSCRIBE_ACTION))
    for source, may in allowed.items():
        if may is None:
            found.append(Problem("missing-source", None, f"{source} is gone.", REFRESH))
        elif not may:
            role, you = roles.SUBSCRIPTION_CONTRIBUTOR.name, system.quoted(client.caller or "YOUR_ID")
            message = f"You cannot deploy, start or pause the triggers on {ResourceId(source).name}."
            fix = f'az role assignment create --role "{role}" --scope {system.quoted(source)} --assignee {you}'
            found.append(Problem("missing-grant", None, message, fix, "warning"))
    return found

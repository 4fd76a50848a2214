"""How a command reaches a deployed stack, with no engine."""

from collections.abc import AsyncIterator, Callable, Collection
from contextlib import asynccontextmanager
from dataclasses import replace

from adf_triggers.azure.credentials import sign_in, subscription_id
from adf_triggers.azure.service import Service
from adf_triggers.azure.together import each
from adf_triggers.ledger.format import StackName, owner
from adf_triggers.ledger.store import Store
from adf_triggers.model.declared import UNKNOWN_SUBSCRIPTION, Project
from adf_triggers.model.findings import UserError, raise_errors
from adf_triggers.model.names import ByName
from adf_triggers.operations import finding
from adf_triggers.planning.wanted import from_files, target
from adf_triggers.runtimes.factory import Factory, as_live
from adf_triggers.runtimes.interface import Live
from adf_triggers.runtimes.services import service_at
from adf_triggers.runtimes.stack import Notice, Stack


@asynccontextmanager
async def open_service(project: Project) -> AsyncIterator[Service]:
    """The project's factory or workspace, signed in."""
    service_id = None
    if finding.is_settled(project):
        where = target(project.settings)
        service_id = project.resource_id(where)
        if UNKNOWN_SUBSCRIPTION in service_id:  # No id among the settings names it.
            service_id = project.resource_id(where, subscription_id(project.provider))
    elif not (project.asked_factory or finding.lacks_only_a_place(project)):
        raise_errors(project.findings)
    async with sign_in(project.provider) as client:
        if not service_id:
            finding.move_to(project, service_id := await finding.find_factory(project, client))
        yield service_at(client, service_id)


@asynccontextmanager
async def open_stack(
    project: Project, report: Callable[[Notice], None], about: Collection[str] | None = None
) -> AsyncIterator[tuple[Stack, ByName[Live]]]:
    """The stack, and its Logic Apps and every trigger of its factory.

    A command that is `about` some of the stack's triggers, by name, may get only those.
    """
    async with open_service(project) as service:
        live = (about is not None and await _only(about, project, service)) or await Factory(service).all()
        if not live and not await service.describe():
            raise UserError(f"The {service.noun} {service.name} is not deployed yet. Run `adf-triggers up`.")

        def masked(notice: Notice) -> None:
            report(replace(notice, message=project.mask(notice.message)))

        stack = stack_in(project, service, live, masked)
        if stack.store.ledger.in_code:
            finding.leave_files(project, stack.store.ledger)
        owners = stack.store.ledger.owners()
        if any(one.runtime == "logic" for record in owners.values() for one in record.generations):
            live = live | {key: app for key, app in (await stack.logic_apps.all()).items() if key in owners}
        yield stack, live


async def _only(titles: Collection[str], project: Project, service: Service) -> ByName[Live]:
    """These triggers and the ledgers. Empty where all are as cheap, or a name is not simply one of the stack's."""
    if not (live := ByName((one["name"], as_live(one)) for one in await service.ledgers())):
        return ByName()
    ledger = stack_in(project, service, live, lambda notice: None).store.ledger
    records = ByName((one.title, one) for one in ledger.of_users() if one.head)
    if not (records and records.keys() >= {title.lower() for title in titles}):
        return ByName()
    names = {one.name for title in titles for one in records[title].generations if one.runtime != "logic"}
    return live | {one.key: one for one in (await each(names, Factory(service).look)).values() if one}


def stack_in(project: Project, service: Service, live: ByName[Live], report: Callable[[Notice], None]) -> Stack:
    """The project's stack, among its factory's triggers."""
    name = _stack_name(project, live)
    ledger = live.get(name.ledger)
    return Stack(service, Store(service, name, ledger.resource if ledger else None, from_files(project, live)), report)


def _stack_name(project: Project, live: ByName[Live]) -> StackName:
    """Only the engine knows the organisation, but each ledger names its stack in full."""
    owners = [found for found in (owner(one.resource) for one in live.values()) if found]
    ours = [found for found in owners if (found.project, found.stack) == (project.name, project.stack)]
    if len(ours) > 1:
        ours = [found for found in ours if found.organization == project.organization] or ours
    if len(ours) > 1:
        raise UserError(f"Several stacks go by this name here. Give --stack one of {', '.join(map(str, ours))}.")
    return ours[0] if ours else StackName("", project.name, project.stack or "")

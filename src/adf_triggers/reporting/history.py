"""Who did what to triggers: their own records, and Azure's activity log for all that was done by other means."""

import asyncio
from collections import defaultdict
from datetime import datetime

from adf_triggers.azure import activity_log, resources
from adf_triggers.azure.activity_log import Operation
from adf_triggers.azure.errors import AzureError
from adf_triggers.azure.together import each
from adf_triggers.ledger.record import Record
from adf_triggers.model.names import same_name
from adf_triggers.model.resource_id import ResourceId
from adf_triggers.model.times import EPOCH
from adf_triggers.operations.deployed import Deployed
from adf_triggers.operations.status import listing_for
from adf_triggers.reporting.history_entries import Entry, entries
from adf_triggers.reporting.observation import observations
from adf_triggers.runtimes.logic_apps.runtime import workflow_name
from adf_triggers.runtimes.stack import Notice


async def history(deployed: Deployed, name: str | None, since: datetime = EPOCH) -> list[Entry]:
    """Of one trigger, by any name that it has had, or of all the stack's. Oldest first."""
    records = _chosen(deployed, name)
    serving = [known for known in deployed.owned.values() if known.record and known.record.id in records]
    found, logged = await asyncio.gather(
        observations(deployed, serving, listing_for(deployed, serving)),
        _logged(deployed, list(records.values()), since, by_name=bool(name)),
    )
    records |= {one.record.id: one.record for one in found}  # These have what nobody has recorded yet, such as a trip.
    is_guarded = any(record.guarded and logged[record.id] for record in records.values())
    breaker = resources.principal_of(await deployed.service.describe()) if is_guarded else None
    joined = (entry for record in records.values() for entry in entries(record, logged[record.id], breaker))
    return sorted((entry for entry in joined if entry.time >= since), key=lambda entry: entry.time)


def _chosen(deployed: Deployed, name: str | None) -> dict[str, Record]:
    records = {one.id: one for one in deployed.stack.store.ledger.of_users()}
    if name is None:
        deployed.require_ledger()
        return dict(records)
    named = {key: one for key, one in records.items() if same_name(one.title, name)}
    if found := named or {key: one for key, one in records.items() if name.lower() in one.former_titles}:
        return found
    title = deployed.known(name).title  # Another team's trigger has only the log.
    return {"": Record(id="", title=title)}


def _addresses(deployed: Deployed, record: Record) -> dict[ResourceId, datetime | None]:
    """The resources that have stood for it, each with the time after which it was another trigger's."""
    stack = deployed.stack
    # Its former names in Azure are kept for less time than the log is, but its titles tell most of them.
    titles = [one for one in (record.title, *record.former_titles) if one == record.title or one not in deployed.owned]
    runtimes = {one.runtime for one in (*record.generations, record.last) if one} or {"factory"}
    apps = [workflow_name(stack.store.stack, stack.service.id, title) for title in titles]
    names = dict.fromkeys([*titles * ("factory" in runtimes), *apps * ("logic" in runtimes)])
    names |= deployed.names.of(record)
    app_names = {*apps, *(one.name for one in record.generations if one.runtime == "logic")}
    return {
        ResourceId(
            stack.logic_apps.calls.id(name) if name in app_names else f"{stack.service.id}/triggers/{name}"
        ): until
        for name, until in names.items()
    }


async def _logged(
    deployed: Deployed, records: list[Record], since: datetime, *, by_name: bool
) -> dict[str, list[Operation]]:
    """By the id of each record."""
    stack, service = deployed.stack, deployed.service
    holders = defaultdict(list)
    for record in records:
        for address, until in _addresses(deployed, record).items():
            holders[address].append((until or record.removed, record.id))
    if deployed.project.settings.workspace or deployed.project.settings.fabric:
        portal = "Fabric" if deployed.project.settings.fabric else "Synapse Studio"
        stack.report(Notice(service.name, f"Azure does not log what is done to triggers in {portal}."))
        holders = defaultdict(list, {key: one for key, one in holders.items() if not ResourceId(service.id).holds(key)})
    scopes = [one.text for one in holders] if by_name else [service.id] * bool(holders)
    found: dict[str, list[Operation]] = defaultdict(list)
    try:
        listed = await each(
            scopes,
            lambda one: activity_log.operations(
                stack.client, one, "resourceUri" if by_name else "resourceGroupName", since
            ),
        )
    except AzureError as error:
        why = (
            f"you may not read it, which takes {activity_log.RIGHT} (Reader has that)" if error.status == 403 else error
        )
        stack.report(Notice(service.name, f"what was done in the portal is left out. Azure's activity log: {why}."))
        return found
    for operation in (one for operations in listed.values() for one in operations if one.resource in holders):
        had = sorted(holders[operation.resource], key=lambda holder: (not holder[0], holder[0] or EPOCH))
        found[next((key for until, key in had if not until or operation.at <= until), had[-1][1])].append(operation)
    return found

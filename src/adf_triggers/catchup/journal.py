"""A trigger's journal: a standing Event Grid subscription that keeps a copy of each of its events.

It delivers to the queue `recent`, and to `held` while the trigger is off and its events are owed. What is too large
for a queue goes to the journal's container, beside the records of the runs that we have made.
"""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

from adf_triggers.azure import resources, stores
from adf_triggers.azure.budget import Allowance
from adf_triggers.azure.client import polls
from adf_triggers.azure.errors import AzureError, or_else
from adf_triggers.azure.subscriptions import (
    NotProvisionedError,
    delete_subscription,
    put_subscription,
    subscription_url,
)
from adf_triggers.kinds.event_grid import covering
from adf_triggers.ledger.format import JOURNAL_LIFE, digest
from adf_triggers.ledger.format_1 import BREAKER_HOLD
from adf_triggers.ledger.record import Journal, Record
from adf_triggers.model.fields import Json
from adf_triggers.model.findings import UserError
from adf_triggers.model.names import same_name
from adf_triggers.runtimes.stack import Stack

PREFIX = "adf-triggers-journal-"
NO_EMPTY_BLOBS = "0:0:empty"
"""Among an outage's fingerprints, it says that the trigger ignored them."""
_NEVER_EXPIRE = -1
_BY_IDENTITY = "`adf-triggers:journal: {delivery: identity}`"


@dataclass(frozen=True)
class Route:
    """Where a journal's subscription sends which events."""

    held: bool | None
    """None while it is being written, or has failed."""
    filter: Json
    stale: bool = False
    """It goes to another account, or by other means, than the stack now uses, or to a store that is gone."""
    misnamed: bool = False
    """It bears the label of an earlier name."""
    by_key: bool = field(default=False, compare=False)


def key_of(stack: Stack, record: Record) -> str:
    return (record.journal and record.journal.key) or stack.derive(record.id)


def held_queues(journal: Journal | None) -> list[str]:
    return [*journal.holds, *([f"{journal.key}-held"] if journal.key else [])] if journal else []


def address(stack: Stack, source: str, key: str) -> str:
    return subscription_url(stack.client, source, PREFIX + key)


def by_identity(stack: Stack, source: str) -> bool:
    return source.lower() in stack.keeping.by_identity


def body(stack: Stack, source: str, key: str, title: str, route: Route) -> Json:
    """The subscription. Its label lets a deploy find it again if the ledger is lost."""
    queue = {
        "resourceId": stack.account_id,
        "queueName": f"{key}-{'held' if route.held else 'recent'}",
        "queueMessageTimeToLiveInSeconds": _NEVER_EXPIRE if route.held else int(JOURNAL_LIFE.total_seconds()),
    }
    container = {"resourceId": stack.account_id, "blobContainerName": key}
    delivery: Json = {"destination": {"endpointType": "StorageQueue", "properties": queue}}
    letters: Json = {"deadLetterDestination": {"endpointType": "StorageBlob", "properties": container}}
    if by_identity(stack, source):
        as_topic = {"identity": {"type": "SystemAssigned"}}
        delivery = {"deliveryWithResourceIdentity": as_topic | delivery}
        letters = {"deadLetterWithResourceIdentity": as_topic | letters}
    return {
        "properties": {
            **delivery,
            **letters,
            "filter": route.filter,
            "labels": [stack.derive(title.lower())],
            "eventDeliverySchema": "EventGridSchema",
        }
    }


def route_of(stack: Stack, source: str, title: str, subscription: Json) -> Route:
    properties = subscription["properties"]
    as_topic = properties.get("deliveryWithResourceIdentity")
    target = ((as_topic or properties).get("destination") or {}).get("properties") or {}
    is_elsewhere = not same_name(target.get("resourceId") or "", stack.account_id)
    found = properties.get("filter") or {}
    settled = properties.get("provisioningState") == "Succeeded"
    held = (target.get("queueName") or "").endswith("-held") if settled else None
    key = str(subscription["name"]).removeprefix(PREFIX)
    # Event Grid drops what is meant for a queue or container that someone has deleted, and tells nobody.
    is_gone = stack.stores.has(_stores(key)) is False
    stale = is_elsewhere or is_gone or bool(as_topic) != by_identity(stack, source)
    misnamed = stack.derive(title.lower()) not in (properties.get("labels") or [])
    return Route(held, covering(found, found), stale, misnamed, by_key=not as_topic)


def keyed_account(subscription: Json) -> str:
    """The account, in lower case, to which it delivers by key, if it does."""
    target = (subscription["properties"].get("destination") or {}).get("properties") or {}
    return str(target.get("resourceId") or "").lower()


def found_among(stack: Stack, record: Record, source: str, listed: Mapping[str, Json]) -> Journal | None:
    """Its journal, with what a source's subscriptions show of it that the record does not know."""
    journal, label = record.journal or Journal(key=""), stack.derive(record.title.lower())
    holds = {name: source for one in record.generations if (name := BREAKER_HOLD + stack.derive(one.key)) in listed}
    taken = {other.journal.key for other in stack.store.ledger.records.values() if other.journal}
    keys = [
        name.removeprefix(PREFIX)
        for name, found in listed.items()
        if name.startswith(PREFIX) and label in (found["properties"].get("labels") or [])
    ]
    if not journal.key and (key := next((key for key in keys if key not in taken), None)):
        journal = Journal(key=key, sources=[source], holds=journal.holds)
    journal = journal.model_copy(update={"holds": journal.holds | holds})
    return journal if journal.key or journal.holds else None


def filter_prints(event_filter: Json) -> list[str]:
    """Enough to tell later whether an event passed a filter, without the filter's text, which may be a secret."""
    prefix, suffix = (event_filter.get(key, "").lower() for key in ("subjectBeginsWith", "subjectEndsWith"))
    types = event_filter.get("includedEventTypes") or []
    return [f"{len(prefix)}:{len(suffix)}:{digest(kind.lower(), prefix, suffix)[:8]}" for kind in types]


def passed(event: Json, prints: Iterable[str]) -> bool:
    subject, kind = str(event.get("subject") or "").lower(), str(event.get("eventType")).lower()
    parts = ((int(first), int(last), mark) for first, last, mark in (one.split(":") for one in prints))
    return any(digest(kind, subject[:a], subject[len(subject) - b :])[:8] == mark for a, b, mark in parts)


async def obstacle(stack: Stack, source: str) -> str | None:
    """What would make Event Grid drop each event, with no error that we could see."""
    if not (account := await stack.account()):
        return f"the storage account {stack.account_id} is not there. Deploy the stack."
    rules, as_topic = account.get("networkAcls") or {}, by_identity(stack, source)
    is_trusted = as_topic and "AzureServices" in rules.get("bypass", "AzureServices")
    if account.get("publicNetworkAccess", "Enabled") != "Enabled":
        what, cure = "no public network access", "Allow selected networks and trusted services there"
    elif rules.get("defaultAction") == "Deny" and not is_trusted:
        what, cure = "a firewall", f"Let trusted services through it{'' if as_topic else f' and set {_BY_IDENTITY}'}"
    elif account.get("allowSharedKeyAccess") is False and not as_topic:
        what, cure = "its keys off", f"Set {_BY_IDENTITY}"
    else:
        return None
    return (
        f"Event Grid cannot deliver to {stack.account_id}, which has {what}. {cure}, name another account in "
        "`adf-triggers:journal`, or give the trigger `catchUp: none`."
    )


def _stores(key: str) -> list[str]:
    return stores.paths([f"{key}-recent", f"{key}-held"], key) if key else []


async def point(stack: Stack, record: Record, source: str, route: Route, allowance: Allowance | None = None) -> None:
    """Write the subscription. Events are held only where we can read them back."""
    client, key = stack.client, key_of(stack, record)
    if why := await obstacle(stack, source):
        raise UserError(f"Events cannot be kept: {why}")

    is_doubtful = route.held and not await _can_read(stack, key)
    if is_doubtful or not stack.stores.has(_stores(key)):
        await stack.stores.make(_stores(key), allowance.pay_for_journal if allowance else client.budget.spare)
    if is_doubtful:
        await _await_right_to_read(stack, record, key)
    if allowance:
        await allowance.pay_for_journal()
    try:
        await _subscribe(stack, record, source, body(stack, source, key, record.title, route))
    except AzureError as error:
        if error.status != 404 or await resources.source(client, source):  # Otherwise no event can come.
            raise


async def _subscribe(stack: Stack, record: Record, source: str, subscription: Json) -> None:
    """Event Grid checks the topic's roles as it writes. It may refuse at once, or fail the provisioning."""
    patience, refusal = 0 if stack.roles_pending else stack.grant_patience, None
    async for _ in polls(patience):
        try:
            return await put_subscription(stack.client, address(stack, source, key_of(stack, record)), subscription)
        except (AzureError, NotProvisionedError) as error:
            lacks_role = isinstance(error, NotProvisionedError) or "managed identity" in error.detail.lower()
            if not (lacks_role and by_identity(stack, source)):
                raise
            if patience and not refusal:
                stack.say(record, "waiting for its topic's right to deliver. A new role can take 30 minutes.")
            refusal = error
    raise UserError(f"{refusal} The topic needs roles on {stack.account_id}: see `adf-triggers grants`.")


async def require_right_to_read(stack: Stack, record: Record) -> None:
    """Asked before a pause or its end is recorded, so that a refusal leaves nothing to take back."""
    if await stack.storage():
        await or_else(_await_right_to_read(stack, record, key_of(stack, record)), {404: None})


async def _can_read(stack: Stack, key: str) -> bool:
    storage = await stack.storage()
    assert storage
    return await or_else(storage.prove(f"{key}-held", key), {403: False, 404: False}) is None


async def _await_right_to_read(stack: Stack, record: Record, key: str) -> None:
    storage, waited = await stack.storage(), False
    assert storage
    async for _ in polls(stack.grant_patience):
        try:
            return await storage.prove(f"{key}-held", key)
        except AzureError as error:
            if error.status != 403:
                raise
            refusal = error
        if stack.grant_patience and not waited:
            stack.say(record, "waiting for the right to read held events. A new role can take 30 minutes.")
            waited = True
    raise UserError(f"Holding events {roles_to_read(stack)} ({refusal})")


def roles_to_read(stack: Stack) -> str:
    return (
        f"takes the roles Storage Queue Data Contributor and Storage Blob Data Contributor on {stack.account_id}. "
        "Add your object id to adf-triggers:operators, and see `adf-triggers grants`."
    )


async def shrink(stack: Stack, journal: Journal, to: Journal | None) -> None:
    """Delete the subscriptions, and then the queues, that a journal has and `to` has not."""
    client, kept = stack.client, to or Journal(key="")
    for source in {*journal.sources} - {*kept.sources}:
        await delete_subscription(client, address(stack, source, journal.key))
    for name, source in journal.holds.items():
        if source and not kept.holds.get(name):
            await delete_subscription(client, subscription_url(client, source, name))
    # The queue of a breaker of format 1 is in Pulumi's state, and the engine deletes it.
    queues = [name for name in journal.holds.keys() - kept.holds.keys() if not name.startswith(BREAKER_HOLD)]
    await stack.stores.delete([*stores.paths(queues, ""), *_stores("" if kept.key else journal.key)])


async def pending(stack: Stack, journal: Journal | None) -> int:
    """About how many events are held. One that was delivered twice counts twice."""
    storage = await stack.storage() if journal else None
    return sum([await storage.count(queue) for queue in held_queues(journal)]) if storage else 0

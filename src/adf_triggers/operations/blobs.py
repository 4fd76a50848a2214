"""The blobs that a trigger would have fired for, and how to know their runs."""

import json
from collections.abc import AsyncIterator, Callable
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from uuid import NAMESPACE_URL, uuid5

from adf_triggers.azure import resources
from adf_triggers.azure.client import Client
from adf_triggers.azure.errors import AzureError
from adf_triggers.catchup.firings import Firing, event_firing
from adf_triggers.expressions.syntax import ExpressionError
from adf_triggers.kinds.blob import BlobSpec, blob_event
from adf_triggers.ledger.record import Span
from adf_triggers.model.fields import Json
from adf_triggers.model.findings import UserError
from adf_triggers.model.names import ByName
from adf_triggers.model.times import EPOCH
from adf_triggers.operations.sources import containers


@dataclass(frozen=True)
class Blob:
    path: str
    written: datetime
    event: Json
    """What it would have raised. The id is the same each time, until the blob is written again."""


async def matching_blobs(client: Client, spec: BlobSpec, span: Span) -> AsyncIterator[Blob]:
    """The blobs that pass a trigger's path filter, and were last written in a span."""
    from adf_triggers.azure.storage import Storage  # Slow to import.

    if not (account := await resources.source(client, spec.source)):
        raise UserError(f"The storage account {spec.source} is gone.")
    storage = Storage(client, account["properties"]["primaryEndpoints"])
    named, closed, rest = spec.prefix.lower().lstrip("/").partition("/")
    try:
        for container in await containers(client, account["id"]):
            if container != named and (closed or not container.startswith(named)):
                continue
            async for name, size, written in storage.blobs(container, rest.split("/")[1:-1]):
                event, path = blob_event(account["id"], container, name, size=size, now=written), f"{container}/{name}"
                if written in span and spec.matches(event):
                    yield Blob(path, written, event | {"id": str(uuid5(NAMESPACE_URL, f"{path}@{written}"))})
    except AzureError as error:
        if error.status != 403:
            raise
        raise UserError(f"{error} Ask for the role Storage Blob Data Reader on {account['name']}.") from error


def telling_parameters(spec: BlobSpec, view: Callable[[Firing], Firing]) -> list[str]:
    """The parameters of a trigger's first pipeline that differ from blob to blob."""
    samples = (blob_event("", letter, f"{letter}/{letter}") for letter in "ab")
    with suppress(ExpressionError, IndexError):
        first, second = (view(event_firing(spec, one, EPOCH)).stable()[0][1] for one in samples)
        return [name for name, value in first.items() if second.get(name) != value]
    return []


def signature(parameters: Json, names: list[str]) -> tuple[str, ...]:
    """The same for what we would pass and for what the service shows of it, which is text."""
    lowered = ByName(parameters)
    return tuple(_normal(lowered.get(name)) for name in names)


def _normal(value: object) -> str:
    with suppress(ValueError):
        value = json.loads(value) if isinstance(value, str) else value
    return json.dumps(value, sort_keys=True)

"""The stack's own storage account: the journals' queues and containers, and the markers of `once`."""

import asyncio
import base64
import json
import time
from collections import defaultdict
from collections.abc import AsyncIterator, Awaitable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from datetime import datetime
from typing import TYPE_CHECKING, Any, Self, TypeVar

from azure.core import MatchConditions
from azure.core.credentials import AccessToken
from azure.core.exceptions import AzureError as SdkError
from azure.core.exceptions import HttpResponseError, ResourceNotFoundError
from azure.core.pipeline.transport import AioHttpTransport
from azure.storage.queue import QueueMessage
from azure.storage.queue.aio import QueueClient

from adf_triggers.azure.client import Client, polls
from adf_triggers.azure.clouds import STORAGE_AUDIENCE
from adf_triggers.azure.errors import AzureError, or_else
from adf_triggers.azure.together import each
from adf_triggers.model.fields import Json
from adf_triggers.model.names import same_name
from adf_triggers.model.times import EPOCH

if TYPE_CHECKING:
    from azure.storage.blob.aio import ContainerClient

T = TypeVar("T")
_LOST = {400: None, 404: None}

# Short, so that messages which a crashed reader had taken are soon back. A receipt outlives it.
_HIDDEN_SECONDS = 10
_BATCH, _READERS = 32, 16
_READ_PER_SECOND = 1000


@dataclass(frozen=True, slots=True)
class Message:
    queue: str
    id: str
    inserted: datetime
    event: Json


@dataclass(frozen=True, slots=True)
class Blob:
    name: str
    etag: str
    metadata: dict[str, str]


class Storage:
    def __init__(self, client: Client, endpoints: Json) -> None:
        self._client, self._endpoints = client, endpoints
        self._options: Json = {
            "credential": _ClientCredential(client),
            "transport": AioHttpTransport(session=client.session, session_owner=False),
            "initial_backoff": 1,
            "retry_total": 4,
        }
        self._queues: dict[str, QueueClient] = {}
        self._containers: dict[str, ContainerClient] = {}
        self._taken: dict[str, dict[str, tuple[Message, str]]] = defaultdict(dict)
        """What we have read of each queue, with the receipts. It is hidden for a while, from us too."""

    def _queue(self, name: str) -> QueueClient:
        if name not in self._queues:
            self._queues[name] = QueueClient(self._endpoints["queue"], name, **self._options)
        return self._queues[name]

    def _container(self, name: str) -> "ContainerClient":
        from azure.storage.blob.aio import ContainerClient  # Slow to import, and seldom needed.

        if name not in self._containers:
            self._containers[name] = ContainerClient(self._endpoints["blob"], name, **self._options)
        return self._containers[name]

    async def prove(self, queue: str, container: str) -> None:
        """Raise unless we can read both."""
        with _refusals(f"the journal {container}"):
            blobs = self._container(container).list_blob_names(results_per_page=1)
            await asyncio.gather(self._queue(queue).peek_messages(), anext(blobs, None))

    async def count(self, queue: str) -> int:
        """It is asked for each trigger, and the library takes several times the CPU. That only words a refusal."""
        url, version = f"{self._endpoints['queue'].rstrip('/')}/{queue}?comp=metadata", {"x-ms-version": "2021-08-06"}
        call = self._client.send("GET", url, audience=STORAGE_AUDIENCE, headers=version)
        if reply := await or_else(call, {401: None, 403: None, 404: None}):
            return int(reply.headers["x-ms-approximate-messages-count"])
        with _refusals(f"queue {queue}"), suppress(ResourceNotFoundError):
            return (await self._queue(queue).get_queue_properties()).approximate_message_count or 0
        return 0

    async def read(self, queue: str, since: datetime = EPOCH, *, hide: bool = True) -> list[Message]:
        """The messages inserted since a time. All stay in the queue. Without `hide`, only a short queue is read."""
        count = await self.count(queue)
        if count and (count <= _BATCH or not hide):
            with _refusals(f"queue {queue}"):
                peeked = await self._queue(queue).peek_messages(_BATCH)
            if not hide or count <= len(peeked) < _BATCH:
                return [one for found in peeked if (one := _message(queue, found, since)).event]
        return [one for one, _ in (await self._take(queue, since)).values() if one.event] if count else []

    async def _take(self, queue: str, since: datetime) -> dict[str, tuple[Message, str]]:
        taken = self._taken[queue]
        fresh: set[str] = set()

        async def drain(hidden: int) -> None:
            batches = self._queue(queue).receive_messages(messages_per_page=_BATCH, visibility_timeout=hidden)
            async for batch in batches.by_page():
                before = len(fresh)
                async for found in batch:
                    taken[found.id] = _message(queue, found, since), found.pop_receipt or ""
                    fresh.add(found.id)
                if len(fresh) == before:
                    return

        async for _ in polls(30 * _HIDDEN_SECONDS):
            count = await self.count(queue)
            with _refusals(f"queue {queue}"):
                hidden = _HIDDEN_SECONDS + count // _READ_PER_SECOND  # We reach the end before the first come back.
                await asyncio.gather(*(drain(hidden) for _ in range(min(_READERS, count // _BATCH + 1))))
            if len(taken) >= count:
                return taken
        raise AzureError(f"queue {queue}", None, "", "some messages stay hidden; is another command reading them?")

    async def remove(self, messages: list[Message]) -> None:
        """One that another reader has taken since is left to that reader."""
        for queue in {one.queue for one in messages if one.id not in self._taken[one.queue]}:
            await self._take(queue, EPOCH)

        async def remove_one(message: Message) -> None:
            if taken := self._taken[message.queue].pop(message.id, None):
                await or_else(_plainly(self._queue(message.queue).delete_message(message.id, taken[1])), _LOST)

        await each(range(len(messages)), lambda number: remove_one(messages[number]))

    async def clear(self, queue: str) -> None:
        with _refusals(f"queue {queue}"), suppress(ResourceNotFoundError):
            await self._queue(queue).clear_messages()
        self._taken.pop(queue, None)

    async def listing(self, container: str) -> list[Blob]:
        with _refusals(f"container {container}"), suppress(ResourceNotFoundError):
            found = self._container(container).list_blobs(include=["metadata"])
            return [Blob(one.name, one.etag, one.metadata or {}) async for one in found]
        return []

    async def describe(self, container: str, name: str) -> Blob | None:
        call = self._container(container).get_blob_client(name).get_blob_properties()
        found = await or_else(_plainly(call), {404: None})
        return Blob(name, found.etag, found.metadata) if found else None

    async def download(self, container: str, name: str) -> Any:
        """A blob of JSON. None for one that is gone."""
        with _refusals(f"blob {container}/{name}"), suppress(ResourceNotFoundError):
            return json.loads(await (await self._container(container).download_blob(name)).readall())
        return None

    async def create(self, container: str, name: str, content: object, metadata: dict[str, str]) -> bool:
        """Say whether it was made, and was not there already."""
        call = self._container(container).upload_blob(name, json.dumps(content), metadata=metadata)
        return await or_else(_plainly(call), {409: None, 412: None}) is not None

    async def label(self, container: str, name: str, metadata: dict[str, str], etag: str | None = None) -> None:
        """Set a blob's metadata, unless it has changed since `etag`."""
        call = self._container(container).get_blob_client(name).set_blob_metadata(metadata, **_unchanged(etag))
        await or_else(_plainly(call), {404: None, 412: None})

    async def discard(self, container: str, name: str, etag: str | None = None) -> None:
        await or_else(_plainly(self._container(container).delete_blob(name, **_unchanged(etag))), {404: 0, 412: 0})

    async def delete_blob(self, container: str, name: str, *, lease: str | None = None) -> bool:
        """Delete a blob, and say whether it was there."""
        with _refusals(f"blob {container}/{name}"), suppress(ResourceNotFoundError):
            blob = self._container(container).get_blob_client(name)
            if (await blob.get_blob_properties()).lease.state != "leased":
                lease = None  # Naming a lease that it does not have is refused.
            await blob.delete_blob(lease=lease)
            return True
        return False

    async def blobs(self, container: str, folders: list[str]) -> AsyncIterator[tuple[str, int, datetime]]:
        """The name, size and time of writing of each blob below a path of folders, in any letter case."""
        client, prefixes = self._container(container), [""]
        with _refusals(f"container {container}"):
            for folder in folders:
                inside = [(prefix, found.name) for prefix in prefixes async for found in client.walk_blobs(prefix)]
                prefixes = [name for prefix, name in inside if same_name(name, f"{prefix}{folder}/")]
            for prefix in prefixes:
                async for blob in client.list_blobs(prefix):
                    yield blob.name, blob.size, blob.last_modified


def _message(queue: str, found: QueueMessage, since: datetime) -> Message:
    """Event Grid has been seen to send both plain and base64 text, and may wrap the event in a list."""
    assert found.inserted_on
    event, text = {}, found.content
    if found.inserted_on >= since:
        with suppress(ValueError):  # Not Event Grid's.
            event = json.loads(text if text.lstrip().startswith(("{", "[")) else base64.b64decode(text))
    return Message(queue, found.id, found.inserted_on, event[0] if isinstance(event, list) else event)


def _unchanged(etag: str | None) -> Json:
    return {"etag": etag, "match_condition": MatchConditions.IfNotModified} if etag else {}


async def _plainly(call: Awaitable[T]) -> T:
    with _refusals("the stack's storage account"):
        return await call


@contextmanager
def _refusals(subject: str) -> Iterator[None]:
    try:
        yield
    except SdkError as error:
        status = error.status_code if isinstance(error, HttpResponseError) else None
        detail = str(error.message).partition("\n")[0]
        raise AzureError(subject, status, str(getattr(error, "error_code", "") or ""), detail) from error


class _ClientCredential:
    """The client's tokens, in the form that Azure's libraries take."""

    def __init__(self, client: Client) -> None:
        self._client = client

    async def get_token(self, *scopes: str, **options: Any) -> AccessToken:
        # Already due for renewal, so that the library asks each time and the client's own cache decides.
        return AccessToken(await self._client.token(STORAGE_AUDIENCE), int(time.time()))

    async def close(self) -> None: ...

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *exception: object) -> None: ...

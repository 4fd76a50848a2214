"""A deployed stack: all that hooks and commands need in order to act on its triggers."""

import asyncio
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import TYPE_CHECKING, Literal

from adf_triggers.azure import resources
from adf_triggers.azure.errors import AzureError
from adf_triggers.azure.service import RETENTION, Service
from adf_triggers.azure.snapshot import Reader, Snapshot
from adf_triggers.azure.stores import Stores
from adf_triggers.ledger.format import StackName, digest
from adf_triggers.ledger.record import Generation, Keeping, Record, Span
from adf_triggers.ledger.run_names import RunNames
from adf_triggers.ledger.store import Store
from adf_triggers.model.declared import Project
from adf_triggers.model.fields import Json
from adf_triggers.model.names import ByName
from adf_triggers.model.resource_id import ResourceId
from adf_triggers.model.settings import ACCOUNT_PREFIX
from adf_triggers.model.times import EPOCH, parse_time
from adf_triggers.runtimes.factory import Factory
from adf_triggers.runtimes.interface import Runtime
from adf_triggers.runtimes.logic_apps.runtime import LogicApps

if TYPE_CHECKING:
    from adf_triggers.azure.storage import Storage

MARKERS = "once"
"""The container in which gates keep their state, such as the markers of `once`."""


@dataclass(frozen=True)
class Notice:
    trigger: str
    message: str
    level: Literal["info", "warning", "uncertain"] = "info"

    def __str__(self) -> str:
        return f"{self.trigger}: {self.message}"


def account_id(service_id: str, stack: StackName) -> str:
    """The stack's own storage account, for journals and `once`. It lies beside the factory."""
    name = ACCOUNT_PREFIX + digest(service_id.lower(), str(stack))
    return f"{ResourceId(service_id).group}/providers/Microsoft.Storage/storageAccounts/{name}"


def container_id(account: str, name: str) -> str:
    return f"{account}/blobServices/default/containers/{name}"


class Stack:
    def __init__(self, service: Service, store: Store, report: Callable[[Notice], None]) -> None:
        self.service, self.client, self.store = service, service.client, store
        self.factory, self.logic_apps = Factory(service), LogicApps(service)
        self.own_account_id = account_id(service.id, store.stack)
        self.planned_keeping: Keeping | None = None
        """A deploy's, which the ledger may not have yet."""
        self.roles_pending = False
        """While a deploy has still to make the account and its roles."""
        self.grant_patience: float = 0
        """Seconds to wait for a data role that may be new."""
        self.activities: dict[tuple[str, str], list[Json]] = {}
        """Of the pipeline runs that have ended, by their id and last update."""
        self.report = report
        self._locks: dict[str, asyncio.Lock] = defaultdict(asyncio.Lock)
        self._accounts: dict[str, Json] = {}
        self._stores: dict[str, Stores] = {}
        self._storages: dict[str, Storage] = {}

    @property
    def now(self) -> datetime:
        return self.client.now

    @property
    def keeping(self) -> Keeping:
        return self.planned_keeping or self.store.ledger.keeping

    @property
    def account_id(self) -> str:
        return self.keeping.account or self.own_account_id

    @property
    def stores(self) -> Stores:
        if self.account_id not in self._stores:
            self._stores[self.account_id] = Stores(self.client, self.account_id)
        return self._stores[self.account_id]

    @property
    def markers(self) -> str:
        """The container for gates. An account of the user's may serve several stacks."""
        return self._markers(self.keeping.account)

    def _markers(self, users_account: str | None) -> str:
        return f"{MARKERS}-{self.derive()}" if users_account else MARKERS

    @property
    def markers_id(self) -> str:
        return container_id(self.account_id, self.markers)

    def place(self, project: Project) -> None:
        """Tell a project where its `after` triggers are to listen."""
        given = project.settings.journal.id
        project.markers_id = container_id(given or self.own_account_id, self._markers(given))

    def markers_url(self, endpoints: Json) -> str:
        return f"{endpoints['blob'].rstrip('/')}/{self.markers}"

    def runtime(self, generation: Generation) -> Runtime:
        return self.logic_apps if generation.runtime == "logic" else self.factory

    def lock(self, record_id: str) -> asyncio.Lock:
        return self._locks[record_id]

    def say(self, record: Record, message: str, level: Literal["info", "warning", "uncertain"] = "info") -> None:
        self.report(Notice(record.title, message, level))

    async def trigger_runs(self, record: Record, since: datetime) -> list[Json]:
        """Under all the names that it has had."""
        names = ByName((name, (name, until)) for name, until in RunNames(self.store.ledger).of(record).items())
        runs = await self.service.trigger_runs(since, TriggerName=[name for name, _ in names.values()])
        return [
            run
            for run in runs
            if not (until := names[run["triggerName"]][1]) or parse_time(run["triggerRunTimestamp"]) <= until
        ]

    async def forgotten(self, record: Record) -> Span:
        """The time in which it may have had runs that the service has dropped sooner than a factory would."""
        made = [one.made for one in record.generations]
        known = min(filter(None, made)) if made and all(made) and not record.former_names else EPOCH
        reach = await self.service.reach("triggers", RunNames(self.store.ledger).of(record))
        return Span(start=max(known, self.now - RETENTION), end=reach - timedelta(microseconds=1))

    def derive(self, *parts: str) -> str:
        """A name that is the same each time, and no other stack's."""
        return digest(str(self.store.stack), self.service.id.lower(), *parts)

    async def publish(self, name: str, properties: Json) -> None:
        """Recorded first, so that the pipeline is known to be ours, and in an unknown version, whatever happens."""
        key, known = name.lower(), name.lower() in self.store.ledger.pipelines
        await self.store.change(lambda ledger: ledger.pipelines.update({key: ""}))
        await self.service.spare()
        try:
            await self.service.put("pipelines", name, properties)
        except AzureError as error:
            if not (known or error.maybe_done):  # Someone else may yet make one of that name.
                await self.store.change(lambda ledger: ledger.pipelines.pop(key, None))
            raise

    async def account(self, snapshot: Snapshot | None = None, *, fresh: bool = False) -> Json | None:
        """The `properties` of the storage account for journals and markers, if it is there."""
        async with self.lock("/account"):
            where = self.account_id
            reader: Reader = snapshot or self.client
            if (fresh or where not in self._accounts) and (found := await resources.source(reader, where)):
                self._accounts[where] = found["properties"]
        return self._accounts.get(where)

    async def storage(self) -> "Storage | None":
        if (account := await self.account()) and self.account_id not in self._storages:
            from adf_triggers.azure.storage import Storage  # Slow to import, and most deploys hold no events.

            self._storages[self.account_id] = Storage(self.client, account["primaryEndpoints"])
        return self._storages.get(self.account_id)

"""What the rest of the code needs of the place where triggers and pipelines live."""

from abc import ABC, abstractmethod
from collections.abc import AsyncIterator, Collection, Mapping
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import ClassVar, Literal, Protocol
from urllib.parse import quote, urlencode

from adf_triggers.azure.client import Client, Reply
from adf_triggers.azure.errors import AzureError
from adf_triggers.model.fields import Json
from adf_triggers.model.findings import Severity
from adf_triggers.model.resource_id import ResourceId

RETENTION = timedelta(days=45)
"""No service remembers a run for longer."""


@dataclass(frozen=True)
class Abilities:
    """Where services differ. The defaults are a factory's."""

    edits_running: bool = False
    """An edit that leaves a trigger's times alone needs no stop."""
    overlaps: bool = True
    """The runs that we make of one pipeline can go side by side."""
    lists_all: bool = True
    """Otherwise a trigger that no stack has made is found only when it is asked for by name."""
    keeps_records: bool = True
    """Otherwise a stack's ledger lies in its storage account."""
    queries_runs: bool = True
    """Otherwise a question about all runs costs a call for each trigger."""


@dataclass(frozen=True)
class Trouble:
    """Something wrong with a trigger that only one service can have."""

    rule: str
    trigger: str
    message: str
    cure: Literal["deploy", "restart"] | None
    severity: Severity = "error"


class Shelf(Protocol):
    """Where a ledger lies. It comes and goes in the form of a trigger: `{name, etag, properties}`."""

    async def read(self) -> Json | None: ...

    async def write(self, properties: Json, etag: str | None) -> Json | None:
        """Refused with 409 or 412 if it has changed since `etag`. Never repeated. Give the result, if it is told."""

    async def delete(self) -> None: ...


class Service(ABC):
    """Triggers and pipelines come and go as ARM bodies, `{name, etag, properties}`, and runs as a factory's do."""

    noun: ClassVar[str]
    setting: ClassVar[str]
    """The key that names it in a stack's settings."""
    can: ClassVar[Abilities] = Abilities()
    arm_version: ClassVar[str]
    in_arm: ClassVar[bool] = False
    """Whether ARM serves its triggers and pipelines, so that ARM's locks and write limit apply to them."""
    event_providers: ClassVar[tuple[str, ...]]
    """The resource providers that event triggers need registered."""

    def __init__(self, client: Client, resource_id: str) -> None:
        self.client, self.id = client, resource_id
        self.looks_only = False

    def look_only(self) -> None:
        """For a command that changes nothing. It may be told again what it was told, and may ask much at once."""
        self.looks_only = True

    @property
    def name(self) -> str:
        return ResourceId(self.id).name

    @property
    def scope(self) -> str:
        """The nearest thing that ARM knows, where its locks and roles are asked for."""
        return self.id

    @property
    @abstractmethod
    def audience(self) -> str: ...

    @abstractmethod
    async def url(self, *path: str) -> str:
        """The address of a path, whose segments may be users' text."""

    @abstractmethod
    def missing_role(self, method: str, path: tuple[str, ...]) -> str:
        """What to grant when this call gets a 403."""

    async def call(
        self,
        method: str,
        *path: str,
        body: object = None,
        query: Mapping[str, str] | None = None,
        headers: Mapping[str, str] | None = None,
        once: bool = False,
    ) -> Reply:
        url = await self.url(*path) + (f"&{urlencode(query)}" if query else "")
        try:
            return await self.client.send(method, url, body, audience=self.audience, headers=headers, once=once)
        except AzureError as error:
            if error.status != 403:
                raise
            detail = f"{error.detail} Ask for {self.missing_role(method, path)} on {self.noun} {self.name}."
            raise AzureError(f"{method} {'/'.join(path)}", 403, error.code, detail) from error

    async def spare(self) -> None:
        """Wait until a write to it would take none that a stopped trigger needs."""
        if self.in_arm:
            await self.client.budget.spare()

    @abstractmethod
    async def describe(self) -> Json | None:
        """The factory or workspace itself."""

    @abstractmethod
    def shelf(self, stack: str, name: str) -> Shelf:
        """For the ledger of that stack, which has that name."""

    async def ledgers(self) -> list[Json]:
        """The stacks' ledgers alone, where that saves a call for each trigger. Otherwise none."""
        return []

    @abstractmethod
    async def all(self, collection: str) -> list[Json]:
        """Every one of `triggers` or `pipelines`. The stacks' ledgers are among the triggers."""

    async def unlisted(self) -> tuple[list[Json], list[str]]:
        """The triggers that `all` leaves out, since they are dear to find; and why others cannot be shown as one."""
        return [], []

    def lookalikes(self, trigger: str) -> list[str]:
        """Where names derive from times: the running triggers that one which was not found may have become."""
        return []

    async def await_late_writes(self, collection: str, *, forget: bool) -> list[str]:
        """Wait for those that a killed deploy left on their way. Name what they wrote, which may not be as listed."""
        return []

    async def pipeline_ids(self) -> dict[str, str] | None:
        """By name in lower case. None where a pipeline's address has its name."""
        return None

    async def bars_writing(self) -> str | None:
        """Why the caller could not write triggers and pipelines, where that takes no role of Azure's."""
        return None

    async def unmet_references(self, pipelines: Mapping[str, Json]) -> list[tuple[str, str]]:
        """Of these, which are to be published together, each that names something which is not there, with why."""
        return []

    async def bars_granting(self) -> str | None:
        """Why a deployer could not let a Logic App start pipelines, where that takes no role of Azure's."""
        return None

    async def troubles(self, triggers: Collection[str]) -> list[Trouble]:
        return []

    @abstractmethod
    async def get(self, collection: str, name: str) -> Json | None:
        """One of `triggers`, `pipelines` or `pipelineruns`."""

    @abstractmethod
    async def put(self, collection: str, name: str, properties: Json) -> Json | None:
        """Write, and give the result where the service answers with it."""

    @abstractmethod
    async def delete(self, collection: str, name: str) -> None: ...

    @abstractmethod
    async def start(self, trigger: str) -> None: ...

    @abstractmethod
    async def stop(self, trigger: str) -> None: ...

    async def subscription_status(self, trigger: str) -> str:
        """This and `subscribe` are only for a service that has event triggers."""
        raise NotImplementedError

    async def subscribe(self, trigger: str, *, on: bool) -> str | None:
        """Give the status, if the reply names it."""
        raise NotImplementedError

    @abstractmethod
    async def create_run(self, pipeline: str, parameters: Json, **options: str) -> str:
        """Start a run. It has no idempotency key, so this is never repeated."""

    async def await_due_firing(self, trigger: str) -> None:
        """For a service whose schedules can fire late. On return, the last firing has been made or never will be."""
        return

    async def send_run(self, pipeline: str, parameters: Json) -> str:
        """Start a run that `sent_runs` will show with its parameters, so that it is found after a lost reply."""
        return await self.create_run(pipeline, parameters)

    async def sent_runs(self, pipeline: str, since: datetime) -> list[Json]:
        """Others may be among them."""
        return await self.pipeline_runs(since, PipelineName=[pipeline])

    @abstractmethod
    async def cancel_run(self, run_id: str) -> None:
        """With the runs that it has started, where the service can."""

    @abstractmethod
    async def trigger_runs(self, since: datetime, **filters: list[str]) -> list[Json]: ...

    @abstractmethod
    async def pipeline_runs(self, since: datetime, **filters: list[str]) -> list[Json]: ...

    @abstractmethod
    def newest(
        self, kind: Literal["Trigger", "Pipeline"], since: datetime, **filters: list[str]
    ) -> AsyncIterator[tuple[list[Json], bool]]:
        """Pages of runs, newest first, each with whether more follow."""

    @abstractmethod
    async def activity_runs(self, run: Json) -> list[Json]:
        """The activities of a pipeline run."""

    async def reach(self, collection: str, names: Collection[str]) -> datetime:
        """From when it has all the runs of these `triggers`, or all that were sent to these `pipelines`."""
        return self.client.now - RETENTION


def join(path: tuple[str, ...]) -> str:
    return "/".join(quote(segment, safe="") for segment in path)

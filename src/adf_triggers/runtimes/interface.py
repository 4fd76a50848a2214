"""What the lifecycle needs of a service in which triggers run."""

from dataclasses import dataclass, field
from datetime import datetime
from typing import Protocol

from adf_triggers.kinds.specs import Spec
from adf_triggers.model.fields import Json
from adf_triggers.model.names import ByName


@dataclass(frozen=True)
class Live:
    """An object in Azure, as it was found."""

    name: str
    spec: Spec
    running: bool
    resource: Json = field(default_factory=dict, repr=False)
    """As ARM gave it."""

    @property
    def key(self) -> str:
        return self.name.lower()

    @property
    def etag(self) -> str:
        return str(self.resource.get("etag") or "")

    @property
    def is_whole(self) -> bool:
        """Where several objects stand for one trigger, whether they all agree with its spec."""
        return self.resource.get("isWhole") is not False


class Runtime(Protocol):
    async def all(self) -> ByName[Live]: ...

    async def look(self, name: str) -> Live | None: ...

    async def start(self, live: Live) -> datetime | None:
        """Give the last time at which it was seen not to take events yet."""

    async def stop(self, live: Live) -> None:
        """Leave it off, and fit to be written or deleted."""

    async def delete(self, name: str) -> None: ...

    async def is_deaf(self, live: Live) -> bool:
        """Whether a running trigger that subscribes lacks the subscription that it needs."""

    async def subscribe(self, live: Live, *, on: bool) -> datetime | None: ...

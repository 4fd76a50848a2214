"""Changes to resources that exist. The provider writes whole bodies, which would wipe what others have set."""

import secrets
from collections.abc import Awaitable, Callable, Sequence
from typing import Any

import pulumi

from adf_triggers.azure import resources
from adf_triggers.azure.client import polls
from adf_triggers.azure.errors import AzureError
from adf_triggers.azure.together import each
from adf_triggers.model.fields import Json
from adf_triggers.model.names import is_among

from .hooks import Hooks
from .native import Registrar
from .state import STASH
from .survey import Survey

Resources = Sequence[pulumi.Resource]
_IDENTITY_SECONDS = 300


class Amendments:
    """Each is a stash that exists for its hook. Once made it stays, so that the next deploy has nothing to do."""

    def __init__(self, parent: pulumi.Resource, survey: Survey, hooks: Hooks) -> None:
        self._parent, self._survey, self._client = parent, survey, survey.stack.client
        self._acts: dict[str, Callable[[], Awaitable[object]]] = {}
        amend = hooks.guard.hook("amend", lambda args: self._act(args.name))
        self._hooks = pulumi.ResourceHookBinding(before_create=[amend], before_update=[amend])

    async def _act(self, name: str) -> None:
        if name in self._acts:
            await self._acts[name]()

    def declare(
        self, name: str, change: Json | None, act: Callable[[], Awaitable[object]], after: Resources
    ) -> list[pulumi.Stash]:
        """`change` is what preview shows, or None where nothing is due."""
        if change is None and not self._survey.state.get(STASH, name):
            return []
        opts = pulumi.ResourceOptions(parent=self._parent, hooks=self._hooks, depends_on=list(after))
        if change is None:
            opts.ignore_changes = ["input"]
        else:
            self._acts[name] = act
        return [pulumi.Stash(name, input=(change or {}) | {"attempt": secrets.token_hex(4)}, opts=opts)]

    async def patch(self, resource_id: str, version: str, body: Json) -> None:
        """A policy that demands a tag denies every change to a resource that is older than the policy and lacks it."""
        url, tags = self._client.url(resource_id, version), self._survey.project.settings.tags
        try:
            await self._client.send("PATCH", url, body)
        except AzureError as error:
            if error.code != "RequestDisallowedByPolicy" or not tags:
                raise
            present = (await self._client.send("GET", url)).body.get("tags") or {}
            added = {name: value for name, value in tags.items() if not is_among(name, present)}
            await self._client.send("PATCH", url, body | {"tags": present | added})

    def identity(self, name: str, topic: Json, after: Resources) -> tuple[pulumi.Input[str], list[pulumi.Stash]]:
        """Turn on a topic's own identity, unless it has one. Gives its principal, and what to depend on."""
        known, present = resources.principal_of(topic), topic.get("identity") or {}
        wanted: Json = {"type": "SystemAssigned"}
        if others := present.get("userAssignedIdentities"):
            wanted = {"type": "SystemAssigned, UserAssigned", "userAssignedIdentities": {key: {} for key in others}}
        made = self.declare(
            f"identity/{name}",
            None if known else {"topic": topic["id"], "identity": wanted["type"]},
            lambda: self.patch(topic["id"], resources.EVENT_GRID_VERSION, {"identity": wanted}),
            after,
        )

        async def principal(_: object) -> Any:
            async for _ in polls(0 if pulumi.runtime.is_dry_run() else _IDENTITY_SECONDS):
                if found := resources.principal_of(await resources.source(self._client, topic["id"])):
                    return found
            if not pulumi.runtime.is_dry_run():
                raise pulumi.RunError(f"{topic['id']} has no identity yet. Deploy again.")
            return pulumi.UNKNOWN

        return known or made[0].output.apply(principal), made

    def tags(self, registrar: Registrar) -> None:
        """Bring a change of `tags` to what the stack made before it."""
        recorded, wanted = self._survey.state.get(STASH, "tags"), self._survey.project.settings.tags
        before: Json = recorded.outputs["input"].get("tags", {}) if recorded else {}
        dropped = {name: value for name, value in before.items() if not is_among(name, wanted)}

        async def retag(at: tuple[str, str]) -> None:
            found = await self._client.find(self._client.url(*at))
            if not found or resources.owner_of(found) != registrar.tags[resources.OWNER_TAG]:
                return
            url = self._client.url(f"{at[0]}/providers/Microsoft.Resources/tags/default", resources.GROUP_VERSION)
            if not wanted.items() <= found["tags"].items():
                await self._client.send("PATCH", url, {"operation": "Merge", "properties": {"tags": wanted}})
            if ours := dict(dropped.items() & found["tags"].items()):
                await self._client.send("PATCH", url, {"operation": "Delete", "properties": {"tags": ours}})

        change = None if before == wanted else {"tags": wanted}
        self.declare("tags", change, lambda: each(registrar.tagged, retag), list(registrar.tagged.values()))

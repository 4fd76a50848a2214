"""A Fabric workspace as a `Service`. Each trigger is a generated launcher pipeline that owns its schedules."""

from collections.abc import AsyncIterator, Collection, Mapping
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Literal

from adf_triggers.azure.client import Client, polls
from adf_triggers.azure.errors import AzureError, or_else
from adf_triggers.azure.fabric import AUDIENCE, FabricApi, schedules_of
from adf_triggers.azure.service import Abilities, Service, Shelf, Trouble
from adf_triggers.azure.together import each
from adf_triggers.kinds.base import Spec
from adf_triggers.kinds.body import bindings
from adf_triggers.model.fields import Json
from adf_triggers.model.findings import UserError
from adf_triggers.model.names import ByName
from adf_triggers.model.resource_id import ResourceId
from adf_triggers.runtimes.fabric import generated
from adf_triggers.runtimes.fabric.accounts import Accounts
from adf_triggers.runtimes.fabric.form import LAUNCHER, Era, Form, described, item_name, marks_of
from adf_triggers.runtimes.fabric.jobs import GOING, Job
from adf_triggers.runtimes.fabric.late_writes import LateWrites
from adf_triggers.runtimes.fabric.pipelines import Pipelines
from adf_triggers.runtimes.fabric.runs import Runs
from adf_triggers.runtimes.fabric.switching import Switcher
from adf_triggers.runtimes.fabric.triggers import Found, Triggers, blob_of
from adf_triggers.runtimes.fabric.troubles import troubles

_MOST_ERAS = 5
# Seconds for which the deletion of a launcher waits for its run, which might end with it.
_LAST_RUN = 60
_LATE_CREATE = 60


class Fabric(Service):
    """Its id has the form of an ARM id in the stack's resource group, though ARM does not know it."""

    noun, setting = "Fabric workspace", "fabric"
    can = Abilities(edits_running=True, overlaps=False, lists_all=False, keeps_records=False, queries_runs=False)
    event_providers = ()

    def __init__(self, client: Client, resource_id: str) -> None:
        super().__init__(client, resource_id)
        self.api, self._accounts = FabricApi(client, self.name), Accounts(client, resource_id)
        self.triggers, self._pipelines = Triggers(self.api, self._accounts), Pipelines(self.api)
        self.runs = Runs(self.api, self._accounts, self.triggers)
        versions = {"triggers": self.triggers.version, "pipelines": self._pipelines.version}
        self._late = {key: LateWrites(client, self._accounts, key, version) for key, version in versions.items()}
        self._just_made = ByName[Found]()

    @property
    def scope(self) -> str:
        return ResourceId(self.id).group.text

    @property
    def audience(self) -> str:
        return AUDIENCE

    async def url(self, *path: str) -> str:
        return self.api.url(*path)

    def missing_role(self, method: str, path: tuple[str, ...]) -> str:
        return "the role Contributor"

    async def describe(self) -> Json | None:
        found = await self.api.find()
        return found and {"name": found["displayName"], "properties": {}}

    def look_only(self) -> None:
        super().look_only()
        self.api.held_at = self.client.now

    async def ledgers(self) -> list[Json]:
        return await self._accounts.ledgers()

    def shelf(self, stack: str, name: str) -> Shelf:
        return _Tidying(self._accounts.shelf(stack, name), self)

    async def all(self, collection: str) -> list[Json]:
        try:
            if collection != "triggers":
                return await self._pipelines.all() if collection == "pipelines" else []
            ledgers = await self._accounts.ledgers()
            return [*ledgers, *[await self.triggers.resource(one) for one in await self.triggers.all()]]
        except AzureError as error:
            if error.code != "WorkspaceNotFound":
                raise
            raise UserError(f"There is no Fabric workspace {self.name}. Check adf-triggers:fabric.") from error

    async def unlisted(self) -> tuple[list[Json], list[str]]:
        found, remarks = await self.triggers.all_unadopted()
        return [await self.triggers.resource(one) for one in found], remarks

    def lookalikes(self, trigger: str) -> list[str]:
        return self.triggers.lookalikes.get(trigger, [])

    async def await_late_writes(self, collection: str, *, forget: bool) -> list[str]:
        return await self._late[collection].await_all(forget=forget)

    async def pipeline_ids(self) -> dict[str, str]:
        return {key: item["id"] for key, item in (await self.api.pipelines()).items()}

    async def bars_writing(self) -> str | None:
        """To read a definition takes the same right."""
        if self._pipelines.has_read or await self.api.is_contributor():
            return None
        return f"may not write in the Fabric workspace {self.name}. Ask for the role Contributor there."

    async def unmet_references(self, pipelines: Mapping[str, Json]) -> list[tuple[str, str]]:
        return await self._pipelines.unmet_references(pipelines)

    async def bars_granting(self) -> str | None:
        """A Viewer's preview shows what someone else's deploy would do."""
        if not self._pipelines.may_read or await or_else(self.api.members(), {403: None}) is not None:
            return None
        return f"you may not give its Logic App a role in the Fabric workspace {self.name}. Ask for the role Member."

    async def troubles(self, triggers: Collection[str]) -> list[Trouble]:
        async def of(name: str) -> list[Trouble]:
            found = self.triggers.listed.get(name)
            return [one async for one in troubles(self.api, found)] if found else []

        return [one for listed in (await each(triggers, of)).values() for one in listed]

    async def get(self, collection: str, name: str) -> Json | None:
        if collection == "pipelines":
            return await self._pipelines.get(name)
        if collection == "triggers":
            found = await self.triggers.look(name)
            return await self.triggers.resource(found) if found else None
        known = await self.runs.find(name)
        return next((run for run in known[0].pipeline_runs() if run["runId"] == name), None) if known else None

    async def put(self, collection: str, name: str, properties: Json) -> None:
        if collection == "pipelines":
            async with self._late[collection].noted(name, self._pipelines.versions.get(name, "")):
                await self._pipelines.put(name, properties)
            return
        item = await self.api.pipeline(item_name(LAUNCHER, name))
        form = await self.triggers.form_of(item) if item else None
        is_retimed = bool(form and not form.era.spec.fires_like(Spec(properties)))
        async with self._late[collection].noted(name, marks_of(item or {})[1], retimes=is_retimed):
            last = self.triggers.listed.get(name)
            # A write that keeps the times leaves the schedules alone, and Fabric allows few reads of those.
            is_in_place = not is_retimed and last and last.form == form and last.running and last.has_its_schedules
            await self._put_trigger(name, properties, last if is_in_place else await self.triggers.look(name))

    async def _put_trigger(self, name: str, body: Json, old: Found | None) -> Found:
        """A new one gets no schedule until it is started."""
        own = old if old and old.is_launcher else None
        form = await self._form(name, body, own.form if own else None)
        if old and old.running and not (own and own.form.era.spec.fires_like(form.era.spec)):
            raise AzureError(f"the trigger {name}", 400, "TriggerEnabledCannotUpdate", "it has been started meanwhile.")
        if old and not own:
            await self.runs.remember(old)
        await self.triggers.keep(form)
        purpose = described(f"for the trigger {name}", self._accounts.own, form.mark)
        launcher = item_name(LAUNCHER, name)
        there = own.item if own else await self.api.pipeline(launcher)
        try:
            item = await self.api.write(launcher, generated.launcher(form), there, purpose)
        except AzureError as error:
            if there or error.status in (401, 403) or not (late := await self._made_late(name)):
                raise
            return await self._put_trigger(name, body, late)
        new = Found(item, form, own.schedules if own else [])
        if not there:
            self._just_made[name] = new
        elif own and not (own.running or own.has_its_times(form)):  # Someone may start it in the portal, or just has.
            new.schedules = await self.api.schedules(item)
            if new.schedules:
                await Switcher(self.api, new).align(enabled=new.running)
        if old and not own:
            await self._delete_schedules(old)
        elif own and own.form.mark != form.mark:
            with suppress(AzureError):
                await self._accounts.delete(blob_of(own.form.mark))
        return new

    async def _made_late(self, name: str) -> Found | None:
        """Our own earlier create may still be under way: that of a deploy that crashed, or whose reply was lost."""
        async for _ in polls(_LATE_CREATE):
            if item := await self.api.pipeline(item_name(LAUNCHER, name), 1):
                return await self.triggers.look(name) if marks_of(item)[0] == self._accounts.own else None
        return None

    async def _form(self, name: str, body: Json, old: Form | None) -> Form:
        now, settings, pipelines = self.client.now, body["typeProperties"], [one for one, _ in bindings(body)]
        ids = {}
        for pipeline in pipelines:
            if not (item := await self.api.pipeline(pipeline)):
                raise AzureError(f"the trigger {name}", 400, "ItemNotFound", f"there is no pipeline {pipeline!r}.")
            ids[pipeline.lower()] = item["id"]
        eras = old.eras if old else []
        is_on_time = old and old.era.spec.fires_like(Spec(body))
        if not (old and is_on_time and old.era.pipelines == pipelines):
            since = now + timedelta(seconds=1)  # Azure tells the time only to the second.
            first = old.era.first if old and is_on_time else since
            eras = [*eras, Era(since=since, first=first, settings=settings, pipelines=pipelines)][-_MOST_ERAS:]
        lost = old.follows_a_loss if old else await self.runs.were_expected(name)
        return Form(name=name, body=body, ids=ids, made=old.made if old else now, follows_a_loss=lost, eras=eras)

    async def _delete_schedules(self, found: Found) -> None:
        for schedule in found.schedules:
            await or_else(self.api.send("DELETE", *schedules_of(found.item), schedule["id"]), {404: None})

    async def delete(self, collection: str, name: str) -> None:
        if collection == "pipelines":
            runners = [item for item, _ in await self.runs.runners([name])]
            for item in filter(None, [*runners, await self.api.pipeline(name)]):
                await self.api.delete(item)
        elif found := await self.triggers.look(name):
            async for _ in polls(_LAST_RUN if found.is_launcher else 0):
                if not any(job["status"] in GOING for job in await self.api.jobs(found.item)):
                    break
            await self.runs.remember(found)
            await (self.api.delete(found.item) if found.is_launcher else self._delete_schedules(found))
            with suppress(AzureError):
                await self._accounts.delete(blob_of(found.form.mark))

    async def _present(self, trigger: str) -> Found:
        if not (found := await self.triggers.look(trigger)):
            raise AzureError(f"the trigger {trigger}", 404, "ItemNotFound", "it is gone from the Fabric workspace.")
        return found

    async def start(self, trigger: str) -> None:
        await self._late["triggers"].await_retiming(trigger)
        just_made = self._just_made.pop(trigger, None)
        found = just_made or await self._present(trigger)
        if not found.is_launcher:  # To enable that schedule would fire it at once, with no guard.
            if found.running:
                return
            found = await self._put_trigger(trigger, found.form.body, found)
            self._just_made.pop(trigger, None)
        await self.runs.expect(trigger)
        await (switcher := Switcher(self.api, found)).align(enabled=True)
        is_stale = not just_made and await self._was_rewritten(found)
        await (self.start(trigger) if is_stale else switcher.await_due_firing())

    async def await_due_firing(self, trigger: str) -> None:
        await Switcher(self.api, await self._present(trigger)).await_due_firing()

    async def _was_rewritten(self, found: Found) -> bool:
        """No write of a schedule takes a condition, so ours may have put old times over those of a deploy."""
        await self._late["triggers"].await_retiming(found.form.name)
        return await self.triggers.version(found.form.name) != marks_of(found.item)[1]

    async def stop(self, trigger: str) -> None:
        await Switcher(self.api, await self._present(trigger)).stop()

    async def create_run(self, pipeline: str, parameters: Json, **options: str) -> str:
        if not (earlier := options.get("referencePipelineRunId")):
            return await self.runs.start(pipeline, parameters)
        if options.keys() & {"startFromFailure", "startActivityName"}:
            raise UserError("Fabric's API cannot take up a run part way. Leave out --from and --from-failure.")
        if "parameters" not in (run := await self.get("pipelineruns", earlier) or {}):
            raise UserError(f"Fabric does not say what run {earlier} was given. Use `adf-triggers run`.")
        return await self.runs.send(pipeline, run["parameters"], run["runGroupId"])

    async def send_run(self, pipeline: str, parameters: Json) -> str:
        return await self.runs.send(pipeline, parameters)

    async def sent_runs(self, pipeline: str, since: datetime) -> list[Json]:
        return [run for run in _pipeline_runs(await self.runs.sent([pipeline], since)) if "parameters" in run]

    async def cancel_run(self, run_id: str) -> None:
        await self.runs.cancel(run_id)

    async def trigger_runs(self, since: datetime, **filters: list[str]) -> list[Json]:
        jobs = sorted(await self.runs.fired(filters.get("TriggerName"), since), key=lambda job: job.start)
        return _filtered([job.trigger_run() for job in jobs], filters)

    async def pipeline_runs(self, since: datetime, **filters: list[str]) -> list[Json]:
        return _filtered(_pipeline_runs(await self.runs.everything(filters.get("PipelineName"), since)), filters)

    async def newest(
        self, kind: Literal["Trigger", "Pipeline"], since: datetime, **filters: list[str]
    ) -> AsyncIterator[tuple[list[Json], bool]]:
        yield (await (self.trigger_runs if kind == "Trigger" else self.pipeline_runs)(since, **filters))[::-1], False

    async def activity_runs(self, run: Json) -> list[Json]:
        return await self.runs.activities(run["runId"])

    async def reach(self, collection: str, names: Collection[str]) -> datetime:
        ask = self.runs.reach_of_trigger if collection == "triggers" else self.runs.reach_of_sent
        return max([await super().reach(collection, names), *(await each(names, ask)).values()])


@dataclass(frozen=True)
class _Tidying:
    """The ledger goes last of all that a stack has, and takes the stack's runners with it."""

    shelf: Shelf
    fabric: Fabric

    async def read(self) -> Json | None:
        found = await self.shelf.read()
        self.fabric.api.doubt_listing()
        return found

    async def write(self, properties: Json, etag: str | None) -> Json | None:
        return await self.shelf.write(properties, etag)

    async def delete(self) -> None:
        for item, _ in await self.fabric.runs.runners(None, 0):
            await self.fabric.api.delete(item)
        await self.shelf.delete()


def _pipeline_runs(jobs: list[Job]) -> list[Json]:
    return [run for job in sorted(jobs, key=lambda job: job.start) for run in job.pipeline_runs()]


def _filtered(runs: list[Json], filters: dict[str, list[str]]) -> list[Json]:
    wanted = {key[0].lower() + key[1:]: {value.lower() for value in values} for key, values in filters.items()}
    return [run for run in runs if all(str(run.get(key)).lower() in values for key, values in wanted.items())]

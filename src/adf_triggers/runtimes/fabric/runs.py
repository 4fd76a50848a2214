"""Finding, making and cancelling runs in a workspace."""

import asyncio
import json
import math
from collections import defaultdict
from collections.abc import Awaitable, Collection
from contextlib import suppress
from datetime import datetime
from typing import TypeVar

from pydantic import BaseModel

from adf_triggers.azure.client import polls
from adf_triggers.azure.errors import AzureError
from adf_triggers.azure.fabric import FabricApi, jobs_of
from adf_triggers.azure.service import RETENTION
from adf_triggers.azure.together import each
from adf_triggers.model.fields import Json
from adf_triggers.model.findings import UserError
from adf_triggers.model.names import ByName
from adf_triggers.model.times import EPOCH
from adf_triggers.runtimes.fabric import generated
from adf_triggers.runtimes.fabric.accounts import Accounts
from adf_triggers.runtimes.fabric.form import LAUNCHER, RUNNER, Form, described, is_generated, item_name, marks_of
from adf_triggers.runtimes.fabric.jobs import DEDUPED, GOING, Job, Jobs, place_of
from adf_triggers.runtimes.fabric.triggers import Found, Triggers

# Seconds. To begin a run takes less than the time after which one that nobody has seen counts as never made.
_TO_BEGIN, _TO_BE_FREE = 60, 120
# Seconds for which the jobs that were listed for their triggers also serve as pipeline runs.
_SHARED = 300
_MOST_UNBOUND = 25
T = TypeVar("T")
_RUNS = "to run the pipeline "


class Past(BaseModel):
    """The firings of a launcher that is gone, or of a schedule that was adopted. Fabric's go with the item."""

    reach: datetime
    jobs: list[Job]


class Runs:
    def __init__(self, api: FabricApi, accounts: Accounts, triggers: Triggers) -> None:
        self._api, self._accounts, self._triggers, self.jobs = api, accounts, triggers, Jobs(api)
        self._known: dict[str, tuple[Job, int]] = {}
        """By the id of each pipeline run that we have met."""
        self._pasts = ByName[Past | None]()
        self._turns: dict[str, asyncio.Lock] = defaultdict(asyncio.Lock)

    def _met(self, jobs: list[Job]) -> list[Job]:
        self._known |= {job.run_id(place): (job, place) for job in jobs for place in range(len(job.pipelines))}
        return jobs

    async def _owner(self, name: str) -> tuple[Json, Form] | None:
        item = await self._api.pipeline(item_name(LAUNCHER, name))
        if item and (form := await self._triggers.form_of(item)):
            return item, form
        found = await self._triggers.unadopted(name)
        return (found.item, found.form) if found else None

    async def _past(self, name: str) -> Past | None:
        if name not in self._pasts:
            kept = await self._accounts.read(self._accounts.own, _blob("runs", name))
            self._pasts[name] = Past.model_validate(kept) if kept else None
        return self._pasts[name]

    async def remember(self, found: Found) -> None:
        """Before Fabric forgets whose they were."""
        name, since = found.form.name, self._api.client.now - RETENTION
        jobs, former = await self.jobs.fired(found.item, found.form, since), await self._past(name)
        earlier = [job for job in former.jobs if job.is_since(since)] if former else []
        reach = await self._reach(found.item, found.form, former)
        past = self._pasts[name] = Past(reach=reach, jobs=[*{one.id: one for one in earlier + jobs}.values()])
        await self._accounts.write(_blob("runs", name), past.model_dump(mode="json"))
        await self._accounts.delete(_blob("started", name))

    async def expect(self, name: str) -> None:
        """Before a launcher can fire. If it goes and this note stays, its runs went with it."""
        await self._accounts.write(_blob("started", name), {"name": name})

    async def were_expected(self, name: str) -> bool:
        return bool(await self._accounts.read(self._accounts.own, _blob("started", name)))

    async def fired(self, names: Collection[str] | None, since: datetime, older_than: float = 0) -> list[Job]:
        async def of(name: str) -> list[Job]:
            owner, past = await self._owner(name), await self._past(name)
            jobs = [job for job in past.jobs if job.is_since(since)] if past else []
            jobs += await self.jobs.fired(*owner, since, older_than) if owner else []
            return list({job.id: job for job in jobs}.values())

        if names is None:
            names = [form.name for _, form in await self._triggers.launchers()]
        return self._met([job for jobs in (await each(set(names), of)).values() for job in jobs])

    async def reach_of_trigger(self, name: str) -> datetime:
        owner, past = await self._owner(name), await self._past(name)
        if owner:
            return await self._reach(*owner, past)
        return self._api.client.now if await self.were_expected(name) else past.reach if past else EPOCH

    async def _reach(self, item: Json, form: Form, past: Past | None) -> datetime:
        reach = await self.jobs.reach(item)
        if reach > form.made or form.follows_a_loss:
            return max(reach, form.made)
        return past.reach if past else EPOCH

    async def reach_of_sent(self, pipeline: str) -> datetime:
        reaches = [await self.jobs.reach(item) for item, _ in await self.runners([pipeline])]
        return max(reaches, default=self._api.client.now - RETENTION)

    async def runners(self, pipelines: Collection[str] | None, older_than: float = math.inf) -> list[tuple[Json, str]]:
        """The stack's own, each with the pipeline that it runs."""
        items = await self._api.pipelines(older_than)
        stems = {
            _runner_stem(one["displayName"]): one["displayName"]
            for key, one in items.items()
            if pipelines is None or key in map(str.lower, pipelines)
        }
        own = (one for one in items.values() if is_generated(one, RUNNER) and marks_of(one)[0] == self._accounts.own)
        named = ((one, stems.get(one["displayName"].rpartition("-")[0])) for one in own)
        return [(one, pipeline) for one, pipeline in named if pipeline]

    async def sent(self, pipelines: Collection[str] | None, since: datetime, older_than: float = 0) -> list[Job]:
        runners = await self.runners(pipelines, max(older_than, 3))
        return self._met([job for one in runners for job in await self.jobs.of_runner(*one, since, older_than)])

    async def everything(self, pipelines: Collection[str] | None, since: datetime) -> list[Job]:
        """Of pipelines that no trigger runs, only a few are asked about, unless they are named."""
        wanted = {name.lower() for name in pipelines or ()}
        forms = [form for _, form in await self._triggers.launchers()]
        bound = {form.name: {name.lower() for era in form.eras for name in era.pipelines} for form in forms}
        names = {name for name, runs in bound.items() if not wanted or runs & wanted}
        jobs = await self.fired(names | {name for name, past in self._pasts.items() if past}, since, _SHARED)
        items = {key: item for key, item in (await self._api.pipelines()).items() if not is_generated(item)}
        keys = wanted or (set(items) if len(items) <= _MOST_UNBOUND else set().union(*bound.values()))
        fired = {job.id for job, _ in self._known.values() if job.trigger}
        direct = await each(keys & items.keys(), lambda key: self.jobs.direct(items[key], since, fired, 1))
        adopted = [job for job, _ in self._known.values() if job.trigger and job.is_direct and job.is_since(since)]
        jobs += [
            *adopted,
            *await self.sent(pipelines, since, 1),
            *(job for listed in direct.values() for job in listed),
        ]
        return self._met(list({job.id: job for job in jobs}.values()))

    async def find(self, run_id: str) -> tuple[Job, int] | None:
        """As it is now, with its parameters. Fabric must be told whose job it is, so a new one is searched for."""
        if run_id not in self._known:
            rows = await self._api.activities(run_id)
            item = await self._api.pipeline(rows[0].get("pipelineName") or "") if rows else None
            if item and (view := await self._api.find(*jobs_of(item["id"]), run_id)):
                job = await self._explained(item, view)
                return self._known[self._met([job])[0].id] if job else None
            await self.everything(None, EPOCH)
        if not (known := self._known.get(run_id)):
            return None
        item_id = known[0].view["itemId"]
        item = next((one for one in (await self._api.pipelines()).values() if one["id"] == item_id), None)
        view = await self._api.find(*jobs_of(item_id), known[0].id) if item else None
        if not (item and view):
            return known
        fresh = known[0].model_copy(update={"view": view})
        self._met([fresh if fresh.is_direct else await self._explained(item, view) or fresh])
        return self._known[run_id]

    async def _explained(self, item: Json, view: Json) -> Job | None:
        if is_generated(item, LAUNCHER):
            form = await self._triggers.form_of(item)
            return await self.jobs.judge(view, item, form, closely=True) if form else None
        if not is_generated(item):
            return Job(view=view, pipelines=[item["displayName"]], is_direct=True)
        pipeline = next((name for one, name in await self.runners(None) if one["id"] == item["id"]), None)
        if pipeline and view["status"] in GOING and (known := self._known.get(view["id"])):
            return known[0].model_copy(update={"view": view})
        return await self.jobs.sent(view, pipeline) if pipeline else None

    async def activities(self, run_id: str) -> list[Json]:
        """Fabric shows nothing of a child but the activity that called it."""
        if not (known := self._known.get(run_id) or await self.find(run_id)):
            return []
        rows = await self.jobs.activities(known[0].view)
        return rows if known[0].is_direct else [row for row in rows if place_of(row) == known[1]]

    async def cancel(self, run_id: str) -> None:
        if not (known := self._known.get(run_id) or await self.find(run_id)):
            raise UserError(f"The Fabric workspace knows no run {run_id}.")
        try:
            await self._api.send("POST", *jobs_of(known[0].view["itemId"]), known[0].id, "cancel")
        except AzureError as error:
            if error.code != "JobAlreadyCompleted" or not known[1]:  # A sibling's cancel has ended it.
                raise

    async def start(self, pipeline: str, parameters: Json) -> str:
        item = await self._pipeline(pipeline)
        job = Job(view=await self._submit(item, parameters), pipelines=[item["displayName"]], is_direct=True)
        job.parameters = {0: parameters}
        return self._met([job])[0].id

    async def send(self, pipeline: str, parameters: Json, group: str | None = None) -> str:
        """Through a runner, and not the launcher, whose own next firing Fabric might then skip."""
        item, own = await self._pipeline(pipeline), self._accounts.own
        given = {key: value for key, value in parameters.items() if value is not None}
        name = f"{_runner_stem(item['displayName'])}-{item_name('', '', own, item['id'], sorted(given))[1:]}"
        async with self._turns[name]:
            if not (runner := await self._api.pipeline(name)):
                purpose = described(_RUNS + item["displayName"], own)
                runner = await _unsent(
                    self._api.write(name, generated.runner(item["id"], sorted(given)), None, purpose)
                )
        view = await self._submit(runner, {generated.GIVEN: json.dumps({"parameters": given, "group": group})})
        return self._met([Job(view=view, pipelines=[item["displayName"]], parameters={0: given}, group=group)])[0].id

    async def _pipeline(self, name: str) -> Json:
        if not (item := await self._api.pipeline(name)):
            raise AzureError(f"the pipeline {name}", 404, "ItemNotFound", "the Fabric workspace has none of that name.")
        return item

    async def _submit(self, item: Json, parameters: Json) -> Json:
        """Fabric may accept a job and then skip it, because another is going. Only a job that it kept is given."""
        async with self._turns[item["id"]]:
            async for _ in polls(_TO_BE_FREE):
                view = await self._begun(item, await self._api.submit(item, parameters))
                if view["status"] != DEDUPED:
                    return view
                if not await _unsent(self._becomes_free(item)):
                    break
        detail = (
            "Fabric skipped it, since an earlier run of the pipeline is still going. Try again when that has ended."
        )
        raise AzureError("starting a run", 409, DEDUPED, detail)

    async def _begun(self, item: Json, job_id: str) -> Json:
        view = {"id": job_id, "itemId": item["id"], "status": "NotStarted", "invokeType": "Manual"}
        view["startTimeUtc"] = self._api.client.now.isoformat()
        async for _ in polls(_TO_BEGIN):
            with suppress(AzureError):  # The run is made, whether or not we can see it.
                view |= {
                    key: one for key, one in (await self._api.find(*jobs_of(item["id"]), job_id) or {}).items() if one
                }
            if view["status"] != "NotStarted":
                break
        return view

    async def _becomes_free(self, item: Json) -> bool:
        async for _ in polls(_TO_BE_FREE):
            await asyncio.sleep(1)
            if not any(view["status"] in GOING for view in await self._api.jobs(item)):
                return True
        return False


async def _unsent(call: Awaitable[T]) -> T:
    """Whatever became of this call, no run was made."""
    try:
        return await call
    except AzureError as error:
        raise AzureError("preparing a run", 400, error.code, error.detail) from error


def _runner_stem(pipeline: str) -> str:
    return item_name(RUNNER, pipeline)


def _blob(folder: str, name: str) -> str:
    return f"{folder}/{item_name('', name)}.json"

"""Getting past a tripped breaker: the runs that tripped it must succeed first."""

import asyncio
from collections import defaultdict
from collections.abc import Collection
from datetime import datetime
from functools import partial

from adf_triggers.azure.service import RETENTION
from adf_triggers.azure.together import each, in_order
from adf_triggers.catchup.schedules import as_deployed
from adf_triggers.catchup.turns import turn
from adf_triggers.catchup.waiting import outcome, read_run
from adf_triggers.kinds.specs import TumblingSpec
from adf_triggers.ledger.events import Switched, Switching
from adf_triggers.ledger.record import Record
from adf_triggers.lifecycle import looking, trips
from adf_triggers.lifecycle.decisions import head_of
from adf_triggers.lifecycle.reconciler import reconcile
from adf_triggers.model.fields import Json
from adf_triggers.model.findings import UserError
from adf_triggers.model.names import ByName, same_name
from adf_triggers.model.times import parse_time
from adf_triggers.operations.consent import command
from adf_triggers.operations.manual_mends import manual_runs_after, question
from adf_triggers.operations.recovery import (
    cause_of,
    finish_work,
    firing_of,
    firing_sent,
    group_of,
    is_window,
    latest_attempt,
    launched,
    rerun_window,
)
from adf_triggers.operations.successes import count_as_success
from adf_triggers.runtimes.factory import run_time
from adf_triggers.runtimes.interface import Live
from adf_triggers.runtimes.stack import Stack
from adf_triggers.runtimes.wrapper.binding import HASH_LENGTH, user_bindings, wrapper_stem


def dependents(live: ByName[Live], name: str) -> list[str]:
    """The triggers, in lower case, whose windows wait for this one's. It may be among them."""
    key = name.lower()
    waiting = ((other, one.spec) for other, one in live.items() if isinstance(one.spec, TumblingSpec))
    return [other for other, spec in waiting if any((one.upstream or other) == key for one in spec.dependencies)]


async def count_failures(stack: Stack, record: Record) -> int:
    """The runs that have tripped its breaker. A rerun that tripped it again is not one more."""
    if not (first := record.halts.get("tripped")):
        return 0
    groups = {one.group for one in await trips.find(stack, record, first.since)}
    return max(1, len(groups - {one.run for one in record.sent if "/" in one.key}))


class Recovery:
    """One for each `resume`, since one failed run may have stopped several triggers and is run again only once."""

    def __init__(self, stack: Stack, live: ByName[Live], at_once: int) -> None:
        self._stack, self._service, self._live, self._at_once = stack, stack.service, live, at_once
        self._turns: dict[str, asyncio.Lock] = defaultdict(asyncio.Lock)
        self._outcomes: dict[str, Json] = {}
        self._done: set[str] = set()
        """The groups of the failed runs whose work a person has done."""
        self._failures: dict[str, list[Json]] = {}

    async def take_as_done(self, run_ids: Collection[str], records: Collection[Record]) -> None:
        failed = {run["runId"] for record in records for run in await self._failed(record)} if run_ids else set()
        for run_id in run_ids:
            run = await self._service.get("pipelineruns", run_id.lower())
            if not run or group_of(run) not in failed:
                choices = f"Those that did: {', '.join(sorted(failed))}." if failed else "None of them has tripped."
                raise UserError(f"{run_id} is not a run that tripped these triggers. {choices}")
            self._done.add(group_of(run))

    async def doubt(self, record: Record) -> str | None:
        """What to ask before its failed runs are repeated, if anything."""

        async def manual_runs(run_id: str) -> list[Json]:
            owner = self._owner(record, failed[run_id], await cause_of(self._service, failed[run_id]))
            head = head_of(owner, self._live)
            present = [name for name, _ in user_bindings(head.spec.body)] if head else []
            return await manual_runs_after(self._stack, failed[run_id], present)

        failed = {run["runId"]: run for run in await self._failed(record)}
        found = await each(failed, manual_runs)
        unsure = [run_id for run_id, runs in found.items() if runs and run_id not in self._done]
        # Each run that is said to be done accounts for one manual run.
        if not unsure or len({group_of(run) for runs in found.values() for run in runs}) <= len(self._done & {*failed}):
            return None
        return question(record.title, unsure, found[unsure[0]][-1])

    async def _failed(self, record: Record) -> list[Json]:
        """The first run of each group that has tripped it."""
        first = record.halts.get("tripped")
        if not first or first.since < self._stack.now - RETENTION:
            return []
        if record.id not in self._failures:
            groups = dict.fromkeys(one.group for one in await trips.find(self._stack, record, first.since))
            groups |= {group_of(await read_run(self._service, first.run)): None} if first.run else {}
            self._failures[record.id] = [*(await each(groups, partial(read_run, self._service))).values()]
        return self._failures[record.id]

    async def rerun_failures(self, record: Record) -> dict[str, datetime]:
        """Run again all that tripped its breaker, and give those trips. Raise unless it all succeeds."""
        first, slots = record.halts["tripped"], asyncio.Semaphore(self._at_once)
        if first.since < self._stack.now - RETENTION:
            raise UserError(f"the service has forgotten its failed run. Run `{command('start', record.title)}`.")
        done, errors = dict[str, datetime](), list[UserError]()

        async def mend(run_id: str) -> None:
            async with slots:
                if not errors:
                    try:
                        await self._mend(record, run_id)
                    except UserError as error:
                        errors.append(error)

        found = {first.run: first.since} if first.run else {}
        # Runs that were under way may fail while we are at it.
        while (
            todo := (
                found := found | {one.run: one.at for one in await trips.find(self._stack, record, first.since)}
            ).keys()
            - done
        ):
            await in_order({run_id: () for run_id in found if run_id in todo}, mend)
            if errors:
                raise errors[0]
            done |= found
        return done

    async def _mend(self, record: Record, run_id: str) -> None:
        run = await outcome(self._service, run_id)
        async with self._turns[group := group_of(run)]:
            if group not in self._outcomes:
                first = await outcome(self._service, group) if group != run_id else run
                self._outcomes[group] = await self._rerun(record, first)
        if (again := self._outcomes[group])["status"] != "Succeeded":
            raise UserError(
                f"stays stopped: its run ended {again['status']} again. See `adf-triggers show {again['runId']}`. "
                f"To go on without it: `{command('start', record.title)}`."
            )

    def _owner(self, record: Record, first: Json, cause: Json | None) -> Record:
        """Whose run it was. Its failure may have stopped other triggers only, and its name may be another's by now."""
        stem = first["pipelineName"].lower()[:-HASH_LENGTH]

        def is_its_name(name: str) -> bool:
            return same_name(name, cause["triggerName"]) if cause else wrapper_stem(name) == stem

        began = parse_time(cause["triggerRunTimestamp"] if cause else first["runStart"])
        return self._stack.store.ledger.holder(is_its_name, began) or record

    async def _rerun(self, record: Record, first: Json) -> Json:
        stack, service = self._stack, self._service
        run = await outcome(service, (await latest_attempt(stack, first))["runId"])
        cause = await cause_of(service, first)
        if cause and is_window(cause) and (done := await self._window_done(cause)):
            return done
        if run["status"] == "Succeeded":
            return run
        owner = self._owner(record, first, cause)
        is_awaited = bool(cause and is_window(cause) and dependents(self._live, cause["triggerName"]))
        if first["runId"] in self._done and not is_awaited:
            await count_as_success(stack, owner, run)
            return run | {"status": "Succeeded"}
        if first["runId"] in self._done:
            raise UserError(
                f"stays stopped: other windows wait for that of run {first['runId']}, and only running it again frees "
                f"them. To do that: `{command('resume', record.title)} --yes`."
            )
        stack.say(record, f"running again what failed in run {first['runId']}")
        if cause and is_awaited:
            return await self._rerun_window(owner, cause)
        head, firing = head_of(owner, self._live), None
        if head:
            spec = as_deployed(owner, head.spec)
            firing = firing_of(cause, spec) if cause else await firing_sent(stack, owner, spec, first["runId"])
        ended = [await outcome(service, run_id) for run_id in await finish_work(stack, owner, run, firing)]
        return next((one for one in ended if one["status"] != "Succeeded"), ended[0])

    async def _window_done(self, window: Json) -> Json | None:
        """The run of another attempt at this window, if one has succeeded."""
        attempt = await self._attempt_at(window, "Succeeded")
        return await outcome(self._service, launched(attempt)[0]) if attempt else None

    async def _attempt_at(self, window: Json, *statuses: str) -> Json | None:
        runs = await self._service.trigger_runs(self._stack.now - RETENTION, TriggerName=[window["triggerName"]])
        same = (run for run in runs if run_time(run, "windowEndTime") == run_time(window, "windowEndTime"))
        return next((run for run in same if run["status"] in statuses and launched(run)), None)

    async def _rerun_window(self, owner: Record, window: Json) -> Json:
        """Windows wait for this one, and only the service's own rerun frees them. That needs the trigger started."""
        stack, name, ended = self._stack, window["triggerName"], None
        landed, generation = list[Switched](), stack.store.record(owner.id).generation(name)
        if generation and (live := await stack.factory.look(name)) and not live.running:
            await stack.store.commit(
                owner.id, Switching(began := stack.now, name, on=True)
            )  # If we die, it is stopped.
            await stack.factory.start(live)
            landed.append(Switched(stack.now, name, True, began, generation.stops))
        try:
            async with turn(stack, window["triggerRunId"]):
                going = await self._attempt_at(window, "Running", "Succeeded")
                run_ids = launched(going or await rerun_window(self._service, window))
            if run_ids:
                ended = await outcome(self._service, run_ids[0])
        finally:
            if not (ended and ended["status"] == "Succeeded"):
                await reconcile(stack, owner.id, *landed)
        if not ended:
            raise UserError(f"its failed window has not run; it may be waiting. See `{command('runs', name)}`.")
        return ended

    async def watch(self, record: Record, runs: list[Json]) -> None:
        """Hear how a made-up firing ended. If it tripped the breaker, send no more."""
        for run in (run for run in runs if run["status"] != "Succeeded"):
            self._stack.say(record, f"run {run['runId']} ended {run['status']}.", "warning")
            if record.guarded and not any(
                one.running for one in (await looking.generations(self._stack, record)).values()
            ):
                raise UserError(f"run {run['runId']} tripped its breaker again. What has not run yet stays recorded.")

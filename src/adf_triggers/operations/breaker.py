"""Getting past a tripped breaker: the runs that tripped it must succeed first."""

import asyncio
from collections import defaultdict
from contextlib import nullcontext
from datetime import datetime

from adf_triggers.azure.service import RETENTION
from adf_triggers.azure.together import in_order
from adf_triggers.catchup.schedules import as_deployed
from adf_triggers.catchup.turns import turn
from adf_triggers.catchup.waiting import BAD, outcome, read_run
from adf_triggers.ledger.events import Switched, Switching
from adf_triggers.ledger.record import Record
from adf_triggers.ledger.run_names import RunNames
from adf_triggers.lifecycle import looking, trips
from adf_triggers.lifecycle.decisions import head_of
from adf_triggers.lifecycle.reconciler import reconcile
from adf_triggers.model.fields import Json
from adf_triggers.model.findings import UserError
from adf_triggers.model.names import ByName, same_name
from adf_triggers.model.times import parse_time
from adf_triggers.operations.consent import command
from adf_triggers.operations.dependencies import is_awaited
from adf_triggers.operations.recovery import (
    cause_of,
    finish_work,
    firing_key,
    firing_of,
    firing_sent,
    is_window,
    last_tries,
    latest_attempt,
    launched,
    rerun_window,
)
from adf_triggers.runtimes.factory import group_of
from adf_triggers.runtimes.interface import Live
from adf_triggers.runtimes.stack import Stack
from adf_triggers.runtimes.wrapper.binding import HASH_LENGTH, wrapper_stem

_GOING_WELL = ("Running", "Succeeded")


def owner_of(stack: Stack, run: Json, cause: Json | None) -> Record | None:
    """Whose wrapper's run it was. It may have stopped other triggers only, and the name may be another's by now."""
    stem = run["pipelineName"].lower()[:-HASH_LENGTH]

    def is_its_name(name: str) -> bool:
        return same_name(name, cause["triggerName"]) if cause else wrapper_stem(name) == stem

    began = parse_time(cause["triggerRunTimestamp"] if cause else run["runStart"])
    return RunNames(stack.store.ledger).holder(is_its_name, began)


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
                cause = await cause_of(self._service, first)
                window = f"{cause['triggerName']}/{firing_key(cause)}" if cause and is_window(cause) else None
                async with self._turns[window] if window else nullcontext():
                    self._outcomes[group] = await self._rerun(record, first, cause)
        if (again := self._outcomes[group])["status"] != "Succeeded":
            raise UserError(
                f"stays stopped: its run ended {again['status']} again. See `adf-triggers show {again['runId']}`. "
                f"To go on without it: `{command('start', record.title)}`."
            )

    async def _rerun(self, record: Record, first: Json, cause: Json | None) -> Json:
        stack, service = self._stack, self._service
        run = await outcome(service, (await latest_attempt(stack, first))["runId"])
        if cause and is_window(cause) and (done := await self._window_done(cause)):
            return done
        if run["status"] == "Succeeded":
            return run
        if any(one["status"] in BAD for one in await last_tries(stack, run) or [run]):
            stack.say(record, f"running again what failed in run {first['runId']}")
        owner = owner_of(stack, first, cause) or record
        if cause and is_awaited(cause, self._live):
            return await self._rerun_window(owner, cause)
        head, firing = head_of(owner, self._live), None
        if head:
            spec = as_deployed(owner, head.spec)
            firing = firing_of(cause, spec) if cause else await firing_sent(stack, owner, spec, first["runId"])
        ended = [await outcome(service, run_id) for run_id in await finish_work(stack, owner, run, firing)]
        return next((one for one in ended if one["status"] != "Succeeded"), ended[0])

    async def _window_done(self, window: Json) -> Json | None:
        """A run that has done its work. Each of the service's tries at a window is a group of its own."""
        tries = await self._tries_at(window)
        if good := next((one for one in tries if one["status"] == "Succeeded"), None):
            return await outcome(self._service, launched(good)[0])
        for one in (one for one in tries if one["triggerRunId"] != window["triggerRunId"]):
            last = await latest_attempt(self._stack, await read_run(self._service, launched(one)[0]))
            if (last := await outcome(self._service, last["runId"]))["status"] == "Succeeded":
                return last
        return None

    async def _tries_at(self, window: Json) -> list[Json]:
        """Those that have started its pipeline."""
        runs = await self._service.trigger_runs(self._stack.now - RETENTION, TriggerName=[window["triggerName"]])
        return [run for run in runs if firing_key(run) == firing_key(window) and launched(run)]

    async def _rerun_window(self, owner: Record, window: Json) -> Json:
        """Windows wait for this one, and only the service's own rerun frees them. That needs the trigger started."""
        stack, name, ended = self._stack, window["triggerName"], None
        if "tripped" not in stack.store.record(owner.id).halts:  # Once it runs again, only the record can tell.
            await reconcile(stack, owner.id)
        landed, generation = list[Switched](), stack.store.record(owner.id).generation(name)
        if generation and (live := await stack.factory.look(name)) and not live.running:
            began = stack.now
            await stack.store.commit(owner.id, Switching(began, name, on=True))  # If we die, it is stopped.
            await stack.factory.start(live)
            landed.append(Switched(stack.now, name, True, began, generation.stops))
        try:
            async with turn(stack, window["triggerRunId"]):
                going = next((one for one in await self._tries_at(window) if one["status"] in _GOING_WELL), None)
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

"""Running what a trigger has not run in a range of time, and nothing twice."""

import asyncio
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from functools import partial

from adf_triggers.azure.errors import AzureError
from adf_triggers.catchup.claims import InLedger
from adf_triggers.catchup.pacing import paced
from adf_triggers.catchup.schedules import owed
from adf_triggers.catchup.sending import send
from adf_triggers.catchup.waiting import BAD, Pacer, read_run
from adf_triggers.expressions.syntax import ExpressionError
from adf_triggers.kinds.specs import ScheduleSpec, TumblingSpec
from adf_triggers.ledger.events import MadeUp
from adf_triggers.ledger.format import JOURNAL_LIFE
from adf_triggers.ledger.record import Filled, Record, Sent, Span
from adf_triggers.model.fields import Json
from adf_triggers.model.findings import UserError
from adf_triggers.model.names import ByName
from adf_triggers.operations.dependencies import dependents
from adf_triggers.operations.deployed import Deployed, Known
from adf_triggers.operations.due_firings import DueFiring, due_firings
from adf_triggers.operations.recovery import (
    call_of,
    dropped_calls,
    finish_work,
    is_window,
    launched,
    made_by,
    rerun_window,
    send_again,
    still_wanted,
)
from adf_triggers.operations.reruns import reruns_in_service
from adf_triggers.runtimes.factory import QUERY_LAG
from adf_triggers.runtimes.wrapper.binding import is_wrapper, user_bindings

_TICK = timedelta(microseconds=1)
_LATELY = timedelta(minutes=2)


@dataclass
class Backfill:
    deployed: Deployed
    known: Known
    record: Record
    span: Span
    due: list[DueFiring]
    todo: list[DueFiring]
    """Oldest first."""
    ended: list[list[Json]] = field(default_factory=list)
    """The pipeline runs of each firing that was made, once they have ended."""
    uncertain: int = 0

    def count(self, state: str) -> int:
        """Of the firings that are left alone."""
        chosen = set(map(id, self.todo))
        return sum(one.state == state and id(one) not in chosen for one in self.due)

    @property
    def failed(self) -> list[Json]:
        return [run for runs in self.ended for run in runs if run["status"] != "Succeeded"]

    async def carry_out(self, at_once: int, progress: Callable[[int], None]) -> None:
        """Run `todo`, `at_once` at a time, and wait for the runs. `progress` hears how many have ended."""
        stack, name = self.deployed.stack, self.known.name
        in_sequence = name.lower() in dependents(self.deployed.live, name)
        halts = in_sequence or self.record.id in self.record.policy.stops

        async def ended(runs: list[Json]) -> None:
            self.ended.append(runs)
            progress(len(self.ended))
            if halts and (failed := next((run for run in runs if run["status"] != "Succeeded"), None)):
                raise UserError(
                    f"Run {failed['runId']} ended {failed['status']}, and this trigger does not go on after a failure. "
                    "Mend it, then repeat this command with --failed."
                )

        in_turn = in_sequence or self.record.policy.gate == "overlap"
        pacer = Pacer(self.deployed.service, 1 if in_turn else at_once, ended)
        chosen, ours = set(map(id, self.todo)), {sent.key for sent in self.record.sent}
        stretch: Span | None = None
        for one in self.due:
            runs: list[str] | None = [] if one.state == "ran" else None
            if id(one) in chosen:
                # Side by side, the last firing's record and this one's claim share a write.
                sending = paced(stack, self.known.spec, partial(self._run, one))
                _, runs = await asyncio.gather(self._record(stretch), sending)
                self.uncertain += runs is None
            if runs is None:
                await self._record(stretch)
                stretch = None
            elif stretch or id(one) in chosen or one.firing.key in ours:
                stretch = Span(start=stretch.start if stretch else one.after, end=one.at)
            if runs is not None and id(one) in chosen:
                await pacer(runs)
        await self._record(stretch)
        if not self.uncertain and not self.count("unknown") and isinstance(self.known.spec, ScheduleSpec):
            stack.store.defer(self.record.id, MadeUp(stack.now, self.span))
            record = stack.store.record(self.record.id)
            empty = [one.span for one in record.backlog if one.looked and not owed(record, self.known.spec, one.span)]
            await stack.store.commit(record.id, *(MadeUp(stack.now, span) for span in empty))
        await pacer.drain()

    async def _record(self, stretch: Span | None) -> None:
        """`sent` is capped, and this is not. Blobs share their times, and are told by their runs' parameters."""
        if stretch and not self.record.takes_events:
            stack = self.deployed.stack
            filled = Filled(start=stretch.start, end=stretch.end, at=stack.now)
            await stack.store.commit(self.record.id, MadeUp(stack.now, stretch, filled))

    async def _run(self, one: DueFiring) -> list[str] | None:
        stack, record = self.deployed.stack, self.record
        if one.state != "ran":
            try:
                return await send(stack, record, made_by(one.firing, "backfill"), one.claims)
            except ExpressionError as error:
                stack.say(record, f"the parameters for {one.firing.label} cannot be worked out: {error}", "warning")
                return None
        windows = [run.trigger_run for run in one.runs if run.trigger_run and is_window(run.trigger_run)]
        if windows and reruns_in_service(self.deployed, windows[-1]):
            return await self._rerun_window(one, windows)
        if not any(run.started for run in one.runs):
            return await send_again(stack, record, one.firing, one.runs[-1].id)
        calls = _calls(self.known)
        failures = [await read_run(stack.service, run["runId"]) for run in _failures(one, calls, _dropped(one, calls))]
        if failures and not (failures := still_wanted(stack, record, failures, one.firing)):
            return await send_again(stack, record, made_by(one.firing, "backfill"), one.runs[-1].id)
        return [run_id for run in failures for run_id in await finish_work(stack, record, run, one.firing)]

    async def _rerun_window(self, one: DueFiring, attempts: list[Json]) -> list[str]:
        """The new attempt may be slow to show, so record that it was asked for."""
        stack, window, claims = self.deployed.stack, attempts[-1], InLedger(self.deployed.stack, self.record.id)
        claim = Sent(key=f"{one.firing.key}/{len(attempts)}", at=stack.now, run=window["triggerRunId"])
        if await claims.current(claim):
            return []
        await claims.take(claim)
        try:
            return launched(await rerun_window(stack.service, window))
        except AzureError as error:
            if not error.maybe_done:
                await claims.swap(claim, None)
            raise


def _calls(known: Known) -> Counter[str]:
    """How often a firing runs each pipeline, by its name in lower case."""
    return Counter(name.lower() for name, _ in user_bindings(known.spec.body))


def _is_done(runs: list[Json], calls: int) -> bool:
    return len({call_of(run) for run in runs if run["status"] not in BAD}) >= max(calls, 1)


def _dropped(one: DueFiring, calls: Counter[str]) -> set[str]:
    """The calls that the trigger has dropped, of pipelines that it still runs. Their outcomes say nothing of it."""
    dropped = set[str]()
    for attempt in one.runs:
        runs = {call_of(run): run for run in attempt.pipeline_runs if run["pipelineName"].lower() in calls}
        if Counter(run["pipelineName"].lower() for run in runs.values()) - calls:
            dropped |= dropped_calls(list(runs.values()), one.firing)
    return dropped


def _failures(one: DueFiring, calls: Counter[str], dropped: set[str]) -> list[Json]:
    """For each call of a pipeline that has only failed for this firing, at least one of its runs."""
    by_pipeline = ByName[list[Json]]()
    for started in (started for run in one.runs for started in run.started if call_of(started) not in dropped):
        pipeline = started["pipelineName"]
        by_pipeline.setdefault("" if is_wrapper(pipeline) else pipeline, []).append(started)
    failed = {}
    for key, runs in by_pipeline.items():
        if not _is_done(runs, calls[key]):
            last = runs[-1:] if calls[key] <= 1 else {call_of(run): run for run in runs}.values()
            failed[key] = [run for run in last if run["status"] in BAD]
    # A wrapper's run leads to the tries at its own.
    return failed.get("") or [run for runs in failed.values() for run in runs]


def _has_failed(one: DueFiring, calls: Counter[str]) -> bool:
    """Beside a pipeline that went well, one that the trigger has dropped does not count."""
    if any(run.status not in BAD for run in one.runs if run.trigger_run):
        return False
    users = ByName[list[Json]]()
    dropped = _dropped(one, calls)
    for started in (started for run in one.runs for started in run.pipeline_runs if call_of(started) not in dropped):
        users.setdefault(started["pipelineName"], []).append(started)
    good = {name for name, runs in users.items() if _is_done(runs, calls[name])}
    if good and users.keys() & calls.keys() <= good:
        return False
    return bool(_failures(one, calls, dropped)) or bool(one.runs and not any(run.started for run in one.runs))


async def plan_backfill(
    deployed: Deployed, name: str, start: datetime, end: datetime, *, failed: bool = False, unknown: bool = False
) -> Backfill:
    """What to run from `start` and before `end`. `failed` adds failures, and `unknown` what may have run."""
    known, record = deployed.own(name)
    span = Span(start=start - _TICK, end=min(end - _TICK, deployed.stack.now))
    found = await due_firings(deployed, known, record, span)
    if record.policy.kind == "event" and start < deployed.stack.now - JOURNAL_LIFE:
        reach = f"its journal keeps events for {JOURNAL_LIFE.days} days, so older ones without a run are not found."
        deployed.stack.say(record, reach, "warning")
    if any(
        one.state == "missing" and not one.claims and _may_show_yet(known, record, one.at, deployed.stack.now)
        for one in found
    ):
        deployed.stack.say(record, f"waiting {QUERY_LAG} s, since the service is slow to show its latest runs.")
        await asyncio.sleep(QUERY_LAG)
        await deployed.stack.store.refresh()
        record = deployed.stack.store.record(record.id)
        found = await due_firings(deployed, known, record, span)
    wanted = ("missing", "unknown") if unknown else ("missing",)
    has_failed = partial(_has_failed, calls=_calls(known))
    todo = [one for one in found if one.state in wanted or (failed and one.state == "ran" and has_failed(one))]
    return Backfill(deployed, known, record, span, found, todo)


def _may_show_yet(known: Known, record: Record, at: datetime, now: datetime) -> bool:
    """Whether the trigger may have been running then, and so lately that its run could still be on its way."""
    started, off = record.head and record.head.started, record.outage
    if isinstance(known.spec, TumblingSpec) or not (known.running or started):
        return False
    if not known.running and off and off.stopped and at > off.stopped + _LATELY:
        return False
    return at > now - _LATELY or not started or at >= started

"""A person may already have done a failed run's work, with `run` or Studio's Trigger now.

Nothing ties such a run to the failed one. Its parameters may be masked or random, and several firings can share them.
So only the person can say. Their word is recorded as another attempt at the failed run, like one of ours.
"""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from datetime import datetime
from functools import partial

from adf_triggers.azure.service import RETENTION
from adf_triggers.azure.together import each
from adf_triggers.catchup import claims
from adf_triggers.catchup.sending import unrecorded
from adf_triggers.catchup.waiting import BAD, ENDED, read_run
from adf_triggers.ledger.events import Swapped
from adf_triggers.ledger.record import Record, Sent
from adf_triggers.lifecycle import trips
from adf_triggers.lifecycle.decisions import head_of
from adf_triggers.model.fields import Json
from adf_triggers.model.findings import UserError
from adf_triggers.model.names import ByName, is_among, same_name
from adf_triggers.model.times import parse_time
from adf_triggers.operations.breaker import owner_of
from adf_triggers.operations.consent import command
from adf_triggers.operations.dependencies import is_awaited
from adf_triggers.operations.recovery import cause_of, firing_key, gap, last_tries, latest_attempt
from adf_triggers.runtimes.factory import group_of
from adf_triggers.runtimes.interface import Live
from adf_triggers.runtimes.stack import Stack
from adf_triggers.runtimes.wrapper.binding import user_bindings

_AWAITED = "Other windows wait for its window, and only running that again frees them."


@dataclass(frozen=True)
class _Undone:
    """One pipeline's share of a firing that tripped a breaker."""

    run: Json
    """The last try at it."""
    first: Json
    """The firing's first run, of a wrapper."""
    cause: Json | None
    owner: Record
    pipelines: list[str]
    """Those whose runs may stand for it."""

    @property
    def since(self) -> datetime:
        return parse_time(self.first["runStart"])

    def may_be_done_by(self, run: Json, began: datetime) -> bool:
        return began >= self.since and is_among(run["pipelineName"], self.pipelines)


class ManualMends:
    """One for each `resume`. `done` has, by the id of a failed run, the id of the run that did its work."""

    def __init__(self, stack: Stack, live: ByName[Live], done: Mapping[str, str]) -> None:
        self._stack, self._service, self._live, self._done = stack, stack.service, live, ByName(done)
        self._undone: dict[str, list[_Undone]] = {}
        self._ties: list[tuple[_Undone, Json]] = []

    async def check(self, records: Collection[Record]) -> None:
        """Raise unless `done` fits these triggers."""
        if not self._done:
            return
        undone = ByName([(one.run["runId"], one) for record in records for one in await self._undone_of(record)])
        recorded = {(one.key.rpartition("/")[2], one.run) for one in self._sent()}
        for failed, manual in self._done.items():
            if (failed, manual.lower()) in recorded:
                continue
            if failed not in undone:
                choices = f"Those are: {', '.join(undone)}." if undone else "No trigger that it resumes has one."
                raise UserError(f"{failed} is not a failed run that is still to be repeated. {choices}")
            if is_awaited(undone[failed].cause, self._live):
                raise UserError(f"Run {failed} cannot be taken as done. {_AWAITED}")
            run = await self._service.get("pipelineruns", manual.lower())
            if not run or run["status"] in BAD:
                raise UserError(f"{manual} is not a pipeline run that has succeeded or is still going.")
            if run.get("runStart") and parse_time(run["runStart"]) < undone[failed].since:
                raise UserError(f"Run {manual} began before run {failed}, so it cannot have done its work.")
            self._ties.append((undone[failed], run))

    async def record(self) -> None:
        for undone, manual in self._ties:
            key = f"{await self._firing(undone)}/{undone.run['runId']}"
            attempt = Sent(key=key, at=self._stack.now, run=manual["runId"])
            await self._stack.store.commit(undone.owner.id, Swapped(attempt.at, None, attempt))
            failed = f"{undone.run['pipelineName']} that failed in run {undone.run['runId']}"
            self._stack.say(undone.owner, f"run {manual['runId']} of {manual['pipelineName']} stands for {failed}")

    async def question(self, record: Record) -> str | None:
        """What to ask before its failed runs are repeated, if anything."""
        undone = [one for one in await self._undone_of(record) if one.run["runId"] not in self._done]
        manual = await self._manual_runs(undone) if undone else []
        guesses = [(one, run) for one in undone for began, run in manual if one.may_be_done_by(run, began)]
        pairs: dict[str, tuple[_Undone, Json]] = {}
        for one, run in sorted(guesses, key=_unlikeness):
            if one.run["runId"] not in pairs and all(run["runId"] != other["runId"] for _, other in pairs.values()):
                pairs[one.run["runId"]] = one, run
        if not pairs:
            return None
        told = " ".join(self._describe(one, run) for one, run in pairs.values())
        free = {key: run for key, (one, run) in pairs.items() if not is_awaited(one.cause, self._live)}
        options = "".join(f" --done {key}={run['runId']}" for key, run in free.items())
        advice = f" If so, use `{command('resume', record.title)}{options}`." * bool(free)
        return f"{told}{advice} This runs that work again."

    def _describe(self, undone: _Undone, manual: Json) -> str:
        going = "" if manual["status"] in ENDED else ", which is still going,"
        return (
            f"Manual run {manual['runId']}{going} may have done the work of {undone.run['pipelineName']} that failed "
            f"in run {undone.run['runId']}." + f" {_AWAITED}" * is_awaited(undone.cause, self._live)
        )

    def _sent(self) -> list[Sent]:
        return [one for record in self._stack.store.ledger.records.values() for one in record.sent]

    async def _firing(self, undone: _Undone) -> str:
        if key := undone.cause and firing_key(undone.cause):
            return key
        sent = (await claims.of_records(self._stack, [undone.owner]))[undone.owner.id]
        return next((one.key.partition("/")[0] for one in sent if one.run == undone.first["runId"]), "manual")

    async def _undone_of(self, record: Record) -> list[_Undone]:
        trip = record.halts.get("tripped")
        if not trip or trip.since < self._stack.now - RETENTION:
            return []
        if record.id not in self._undone:
            groups = [one.group for one in await trips.find(self._stack, record, trip.since)]
            groups += [group_of(await read_run(self._service, trip.run))] if trip.run else []
            shares = await each(dict.fromkeys(groups), partial(self._shares, record))
            # An attempt with mended parameters is a group of its own, and leads to the same last tries.
            by_run = {one.run["runId"]: one for found in reversed(shares.values()) for one in found}
            self._undone[record.id] = list(by_run.values())
        return self._undone[record.id]

    async def _shares(self, record: Record, run_id: str) -> list[_Undone]:
        first = await read_run(self._service, run_id)
        if (last := await latest_attempt(self._stack, first))["status"] not in BAD:
            return []
        cause, calls = await cause_of(self._service, first), await last_tries(self._stack, last)
        owner = owner_of(self._stack, first, cause) or record
        head, called = head_of(owner, self._live), [one["pipelineName"] for one in calls]
        present = [name for name, _ in user_bindings(head.spec.body)] if head else []
        others = [last["pipelineName"], *(name for name in present if not is_among(name, called))]
        failed = (one for one in calls or [last] if one["status"] in BAD)
        return [_Undone(one, first, cause, owner, sorted({one["pipelineName"], *others})) for one in failed]

    async def _manual_runs(self, undone: list[_Undone]) -> list[tuple[datetime, Json]]:
        """Those that have not failed, each with when the first of its group began."""
        pipelines = sorted({name for one in undone for name in one.pipelines})
        runs = await self._service.pipeline_runs(min(one.since for one in undone), PipelineName=pipelines)
        # A rerun and a run of ours are called manual too.
        began = {
            run["runId"]: parse_time(run["runStart"]) if run.get("runStart") else self._stack.now
            for run in runs
            if run["invokedBy"]["invokedByType"] == "Manual" and group_of(run) == run["runId"]
        }
        groups = set(await unrecorded(self._stack, list(began))) - {group_of(run) for _, run in self._ties}
        return [(began[group_of(run)], run) for run in runs if group_of(run) in groups and run["status"] not in BAD]


def _unlikeness(pair: tuple[_Undone, Json]) -> tuple[bool, int]:
    failed, manual = pair[0].run, pair[1]
    return not same_name(failed["pipelineName"], manual["pipelineName"]), gap(manual, failed.get("parameters") or {})

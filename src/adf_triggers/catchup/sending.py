"""Making a run in the service's stead, at most once.

`createRun` has no idempotency key and run queries lag. So each run is recorded before it is sent, and one whose
fate is unknown is looked for before it is sent again.
"""

import asyncio
import secrets
from datetime import timedelta

from adf_triggers.azure.client import polls
from adf_triggers.azure.errors import AzureError
from adf_triggers.azure.service import RETENTION
from adf_triggers.catchup.claims import Claims, InLedger, Unwritten, left_after, of_records
from adf_triggers.catchup.firings import Firing
from adf_triggers.catchup.likeness import has_prints, parameter_prints
from adf_triggers.expressions.system_variables import trigger_variables
from adf_triggers.kinds.specs import Spec
from adf_triggers.ledger.record import Record, Sent
from adf_triggers.model.fields import Json
from adf_triggers.model.names import is_among
from adf_triggers.model.times import parse_time
from adf_triggers.runtimes.factory import QUERY_LAG
from adf_triggers.runtimes.stack import Notice, Stack
from adf_triggers.runtimes.wrapper.binding import user_bindings

SETTLED = timedelta(minutes=10)
"""After this long, a run that no query shows was never made."""
_ATTEMPTS = 3
_FORGOTTEN = "forgotten"
_SKEW = timedelta(seconds=5)


async def _pipelines(stack: Stack, spec: Spec) -> list[Json]:
    return [found for name, _ in user_bindings(spec.body) if (found := await stack.service.get("pipelines", name))]


async def misreading(stack: Stack, spec: Spec) -> str | None:
    """Why a run of ours would not be the run that the trigger makes, if it would not."""
    for found in await _pipelines(stack, spec):
        if variables := ", ".join(trigger_variables(found["properties"])):
            return f"{found['name']} reads {variables}, which a run that the trigger did not start has otherwise"
    return None


async def send(stack: Stack, record: Record, firing: Firing, claims: Claims | None = None) -> list[str] | None:
    """Run each of a firing's pipelines unless we already have. Give the run ids, or None if one is uncertain."""
    claims, left = claims or InLedger(stack, record.id), firing.evaluate()
    runs: list[str] = []
    while left:
        (pipeline, parameters), rest = left[0], [name for name, _ in left[1:]]
        claim = Sent(key=firing.key, slot=len(runs), pipeline=pipeline, rest=rest, at=stack.now)
        claim.given, claim.window_start = parameter_prints(parameters), firing.window_start
        sent = await _send_one(stack, claims, firing, claim, parameters)
        if not sent.run:  # The rest waits too, or this slot could later go to a pipeline that has run.
            doubt = f"cannot tell whether {sent.pipeline or pipeline} ran for {firing.label}"
            later = f"It stays recorded, and a deploy {SETTLED.seconds // 60} minutes from now will settle it."
            stack.say(record, f"{doubt}: the call may have been lost, and no run shows yet. {later}", "uncertain")
            return None
        runs.append(sent.run)
        left = left_after(sent, left, firing.behind)
    return [run for run in runs if run != _FORGOTTEN]


async def run_of(stack: Stack, record: Record, sent: Sent) -> str | None:
    """The run that a record in the ledger stands for, if it shows. Its sender may have died before recording it."""
    if not sent.run and sent.pipeline:
        is_recent = stack.now < sent.at + timedelta(seconds=2 * QUERY_LAG)
        claim = sent if is_recent else sent.model_copy(update={"by": None})
        sent = await _look(stack, Unwritten(stack, record.id), claim, sent.pipeline, sent.given) or sent
    return sent.run if sent.run != _FORGOTTEN else None


async def _send_one(stack: Stack, claims: Claims, firing: Firing, claim: Sent, parameters: Json) -> Sent:
    """Give the record that stands in the claim's slot. It may be an earlier one, for another pipeline."""
    mark = secrets.token_hex(4)
    for attempt in range(1, _ATTEMPTS + 1):
        sent, refusal = await claims.take(claim.model_copy(update={"at": stack.now, "by": mark})), None
        if sent.run:
            return sent
        if sent.by == mark:
            try:
                run = await stack.service.send_run(claim.pipeline, parameters)
            except AzureError as error:
                if not error.maybe_done:
                    await claims.swap(sent, None)
                    raise
                refusal = error if error.status else None
            else:
                return await _settle(claims, sent, run)
        pipeline = sent.pipeline or claim.pipeline
        given = sent.given if sent.pipeline else parameter_prints(firing.stable()[sent.slot][1])
        if found := await _look(stack, claims, sent, pipeline, given):
            return found
        if not refusal and stack.now < sent.at + SETTLED:
            await claims.swap(sent, sent.model_copy(update={"by": None}))
            break
        if not refusal and stack.now - RETENTION < sent.at < await stack.service.reach("pipelines", [pipeline]):
            message = f"may have run for {firing.label}, and the service has forgotten. It is not run again."
            stack.report(Notice(pipeline, message, "uncertain"))
            return await _settle(claims, sent, _FORGOTTEN)
        await claims.swap(sent, None)
        if refusal and attempt == _ATTEMPTS:
            raise refusal
    return sent


async def _settle(claims: Claims, sent: Sent, run: str) -> Sent:
    given = sent.given if is_among(sent.pipeline, sent.rest) else {}
    await claims.swap(sent, settled := sent.model_copy(update={"by": None, "given": given, "run": run}))
    return settled


async def _look(stack: Stack, claims: Claims, sent: Sent, pipeline: str, given: dict[str, str]) -> Sent | None:
    """The claim with its run: as its sender records it, or else one that fits and that nobody has recorded."""
    async for _ in polls(QUERY_LAG if sent.by else 0):
        if (current := await claims.current(sent)) and current.run:
            return current
        runs = await stack.service.sent_runs(pipeline, sent.at - _SKEW)
        fitting = [
            run["runId"]
            for run in runs
            if run["invokedBy"]["invokedByType"] == "Manual"
            and (not run.get("runStart") or parse_time(run["runStart"]) >= sent.at - _SKEW)
            and has_prints(run, given)
        ]
        if await unrecorded(stack, fitting):
            await asyncio.sleep(2)  # Another trigger may have sent a like run, and be about to record it.
            async with stack.lock("/claims"):
                await stack.store.refresh()
                if run := next(iter(await unrecorded(stack, fitting)), None):
                    return await _settle(claims, sent, run)
    return current if (current := await claims.current(sent)) and current.run else None


async def unrecorded(stack: Stack, runs: list[str]) -> list[str]:
    """Those of these runs that we are not known to have made."""
    sent = await of_records(stack, stack.store.ledger.records.values()) if runs else {}
    recorded = {one.run for listed in sent.values() for one in listed}
    return [run for run in runs if run not in recorded]

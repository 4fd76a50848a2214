"""Making a run in the service's stead, at most once.

`createRun` has no idempotency key and run queries lag. So each run is recorded before it is sent, and one whose
fate is unknown is looked for before it is sent again.
"""

import asyncio
import json
import secrets
from collections.abc import Callable
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from typing import Self, TypeVar

from adf_triggers.azure.client import polls
from adf_triggers.azure.errors import AzureError
from adf_triggers.azure.service import RETENTION
from adf_triggers.catchup.claims import Claims, InLedger, of_records
from adf_triggers.catchup.likeness import fingerprints, has_fingerprints
from adf_triggers.expressions.system_variables import trigger_variables
from adf_triggers.kinds.body import link
from adf_triggers.kinds.specs import EventSpec, Spec
from adf_triggers.ledger.format import digest
from adf_triggers.ledger.record import Record, Sent
from adf_triggers.model.fields import Json
from adf_triggers.model.names import same_name
from adf_triggers.model.times import parse_time
from adf_triggers.runtimes.factory import QUERY_LAG
from adf_triggers.runtimes.stack import Notice, Stack
from adf_triggers.runtimes.wrapper.binding import is_wrapper, user_bindings

S = TypeVar("S", bound=Spec)
SETTLED = timedelta(minutes=10)
"""After this long, a run that no query shows was never made."""
_ATTEMPTS = 3
_FORGOTTEN = "forgotten"
_SKEW = timedelta(seconds=5)


@dataclass(frozen=True)
class Firing:
    key: str
    label: str
    evaluate: Callable[[], list[tuple[str, Json]]]
    """Gives its pipelines with their parameters."""
    behind: Callable[[], list[tuple[str, Json]]]
    """The same for the user's own pipelines, where it has a wrapper."""
    window_start: datetime | None = None

    @classmethod
    def of(cls, key: str, label: str, spec: S, evaluate: Callable[[S], list[tuple[str, Json]]]) -> Self:
        def unwrapped() -> S:
            links = [link(*one) for one in user_bindings(spec.body)]
            return replace(spec, body=spec.body | {"pipeline": None, "pipelines": links})

        return cls(key, label, lambda: evaluate(spec), lambda: evaluate(unwrapped()))

    def stable(self) -> list[tuple[str, Json]]:
        """Its pipelines with the parameters that tell its runs from others: not those of `guid()` or `rand()`."""
        return [
            (pipeline, {key: value for key, value in first.items() if second[key] == value})
            for (pipeline, first), (_, second) in zip(self.evaluate(), self.evaluate(), strict=True)
        ]


def is_custom(event: Json) -> bool:
    return not str(event.get("eventType")).startswith("Microsoft.Storage.")


def event_key(event: Json) -> str:
    """Nothing makes a publisher give each event an id of its own."""
    rest = [event.get(key) for key in ("subject", "eventType", "eventTime", "data")]
    return digest(str(event.get("id")), *[json.dumps(rest, sort_keys=True)] * is_custom(event))


def event_firing(spec: EventSpec, event: Json, at: datetime) -> Firing:
    return Firing.of(event_key(event), f"event {event.get('id')}", spec, lambda one: one.parameters(event, at))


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
    claims, left = claims or InLedger(stack, record.id), dict(enumerate(firing.evaluate()))
    runs: list[str | None] = []
    while left:
        place, (pipeline, parameters) = next(iter(left.items()))
        claim = Sent(
            key=firing.key,
            slot=len(runs),
            slots=len(runs) + len(left),
            pipeline=pipeline,
            given=fingerprints(parameters),
            at=stack.now,
            window_start=firing.window_start,
        )
        sent = await _send_one(stack, claims, firing, place, claim, parameters)
        runs.append(sent.run)
        if (done := _stands_for(sent, {place: name for place, (name, _) in left.items()})) is not None:
            del left[done]
        if not sent.run:
            doubt = f"cannot tell whether {sent.pipeline or pipeline} ran for {firing.label}"
            later = f"It stays recorded, and a deploy {SETTLED.seconds // 60} minutes from now will settle it."
            stack.say(record, f"{doubt}: the call may have been lost, and no run shows yet. {later}", "uncertain")
    return None if None in runs else [run for run in runs if run and run != _FORGOTTEN]


def _stands_for(sent: Sent, left: dict[int, str]) -> int | None:
    """Which of the pipelines that are left a run was for. They may have changed since the firing was begun."""
    first = next(iter(left))
    is_whole_firing = sent.slots == 1 or is_wrapper(left[first])
    return next((at for at, name in left.items() if same_name(name, sent.pipeline)), first if is_whole_firing else None)


async def _send_one(stack: Stack, claims: Claims, firing: Firing, place: int, claim: Sent, parameters: Json) -> Sent:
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
        given = sent.given if sent.pipeline else fingerprints(firing.stable()[place][1])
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
    await claims.swap(sent, settled := sent.model_copy(update={"by": None, "given": {}, "run": run}))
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
            and has_fingerprints(run, given)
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

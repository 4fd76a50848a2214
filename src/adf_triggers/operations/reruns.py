"""Running a run again, and cancelling one."""

import secrets
from collections.abc import Awaitable, Callable

from adf_triggers.azure.errors import AzureError
from adf_triggers.azure.together import each
from adf_triggers.catchup.waiting import BAD, ENDED
from adf_triggers.model.fields import Json, suggestion
from adf_triggers.model.findings import UserError
from adf_triggers.model.names import same_name
from adf_triggers.model.variables import leaves
from adf_triggers.operations.dependencies import is_awaited, maker_of, waits_in_vain
from adf_triggers.operations.deployed import Deployed
from adf_triggers.operations.recovery import (
    call_of,
    firing_of,
    is_window,
    latest_attempt,
    launched,
    rerun_pipeline,
    rerun_window,
    run_again,
    send_again,
    still_wanted,
)
from adf_triggers.operations.runs import GOOD, Run, parent_of
from adf_triggers.runtimes.factory import run_time
from adf_triggers.runtimes.stack import Notice
from adf_triggers.runtimes.windows_run import WAITING
from adf_triggers.runtimes.wrapper.binding import user_bindings


async def rerun(deployed: Deployed, run: Run) -> list[str]:
    """Run all of it again, and give the new pipeline runs. A window that must wait has none yet."""
    _require_ended(run)
    fired = run.trigger_run
    if fired and is_window(fired) and reruns_in_service(deployed, fired):
        return launched(await rerun_window(deployed.service, fired))
    known = deployed.owned.get(run.trigger or "")
    # A pipeline run that is named by its own id is repeated as it was.
    firing = firing_of(fired, known.spec) if fired and known and run.id == fired["triggerRunId"] else None
    record = known.record if known else None
    attempts = [await _last_attempt(deployed, one) for one in run.started]
    if attempts := still_wanted(deployed.stack, record, attempts, firing):
        return [new for one in attempts for new in await run_again(deployed.stack, record, one, firing)]
    if not firing or not record:
        raise UserError(f"Run {run.id} started no pipeline, and the service does not say what it was for.")
    return await send_again(deployed.stack, record, firing, secrets.token_hex(4))


def reruns_in_service(deployed: Deployed, window: Json) -> bool:
    """Only the service's own rerun frees the windows that wait for this one, and it needs the trigger started."""
    name, maker = window["triggerName"], maker_of(window, deployed.live)
    if not (maker and (start := run_time(window, "windowStartTime"))):
        return False
    unmet = waits_in_vain(deployed, maker, start)
    if is_awaited(window, deployed.live):
        if unmet:
            advice = f"First take that link out of {name}'s `dependsOn`."
            raise UserError(f"Other windows wait for this one, which would now wait for {unmet}. {advice}")
        if not maker.running:
            raise UserError(
                f"Other windows wait for this one, so {name} must be running. First `resume` or `start` it."
            )
    return maker.running and not unmet


async def recover(deployed: Deployed, run: Run, activity: str | None) -> list[str]:
    """Take up the user's pipelines at an activity, or else where they failed."""
    _require_ended(run)
    chosen = [one for one in run.pipeline_runs if activity or one["status"] in BAD]
    chosen = list({call_of(one): one for one in chosen}.values())  # Of a wrapper's retries, the last.
    if not chosen:
        raise UserError(f"No pipeline of run {run.id} has failed. Leave out --from-failure to run it all again.")
    options = [{"startFromFailure": "true"}] * len(chosen)
    if activity:
        if len(chosen) > 1:
            raise UserError(f"Run {run.id} has several pipelines. Name one: {', '.join(o['runId'] for o in chosen)}.")
        options = [{"startActivityName": await _activity_name(deployed, chosen[0]["pipelineName"], activity)}]
    if run.trigger_run and is_awaited(run.trigger_run, deployed.live):
        advice = f"To free the windows that wait for it: `adf-triggers rerun {run.trigger_run['triggerRunId']}`."
        deployed.stack.report(
            Notice(run.trigger or "", f"the service does not count this towards the window. {advice}", "warning")
        )
    known = deployed.owned.get(run.trigger or "")
    if known and known.record and known.record.policy.awaited:
        advice = f"For that, run all of it again: `adf-triggers rerun {run.id}`."
        deployed.stack.say(known.record, f"the triggers that run after it do not count this. {advice}", "warning")
    return [
        await rerun_pipeline(deployed.service, await _last_attempt(deployed, one), **option)
        for one, option in zip(chosen, options, strict=True)
    ]


async def _activity_name(deployed: Deployed, pipeline: str, wanted: str) -> str:
    definition = (await deployed.service.get("pipelines", pipeline) or {}).get("properties", {})
    names = [
        str(name)
        for path, name in leaves(definition)
        if path[-1] == "name" and "activities" in str(path[-3:-2]).lower()
    ]
    if found := next((name for name in names if same_name(name, wanted)), None):
        return found
    raise UserError(f"{pipeline} has no activity {wanted!r}; {suggestion(wanted, names)}")


async def _last_attempt(deployed: Deployed, run: Json) -> Json:
    last = await latest_attempt(deployed.stack, run)
    if last["status"] not in ENDED:
        raise UserError(f"Run {run['runId']} is being run again already, as {last['runId']}.")
    return last


def _require_ended(run: Run) -> None:
    if run.status not in (*GOOD, *BAD):
        raise UserError(f"Run {run.id} has not ended: it is {run.status}. Wait for it, or cancel it first.")


def can_cancel(run: Run) -> bool:
    going = any(one["status"] not in (*ENDED, "Canceling") for one in run.started)
    return going or (is_window(run.trigger_run) and run.status in WAITING)


async def cancel_all(deployed: Deployed, look: Callable[[], Awaitable[list[Run]]]) -> list[str]:
    """Cancel all that `look` finds, and give the ids. One that has begun or ended meanwhile gets a second look."""
    cancelled: list[str] = []
    refusals: dict[str, AzureError] = {}

    async def attempt(run_id: str) -> None:
        try:
            cancelled.extend(await cancel(deployed, found[run_id]))
        except AzureError as error:
            refusals[run_id] = error

    for _ in range(2):
        found = {run.id: run for run in await look() if not refusals or run.id in refusals}
        refusals.clear()
        # Windows that wait go first, or they would take the places of the others.
        await each([key for key, run in found.items() if run.status in WAITING], attempt)
        await each([key for key, run in found.items() if run.status not in WAITING], attempt)
        if not refusals:
            return cancelled
    told = "".join(f"\n{run_id}: {error}" for run_id, error in refusals.items())
    raise UserError(f"Cancelled {len(cancelled):,}, but not these:{told}")


async def cancel(deployed: Deployed, run: Run) -> list[str]:
    """Cancel what is still going, with the pipelines that it has called. Give the ids."""
    service, fired = deployed.service, run.trigger_run
    known = deployed.owned.get(run.trigger or "")
    # A wrapper takes the end of its pipeline for a failure, and would retry it or trip the breaker.
    alone = known is not None and len(user_bindings(known.spec.body)) == 1
    if going := [(alone and parent_of(one)) or one["runId"] for one in run.started if one["status"] not in ENDED]:
        for run_id in going:
            await service.cancel_run(run_id)
        return going
    if not fired or run.status in (*GOOD, *BAD):
        raise UserError(f"Run {run.id} has already ended: {run.status}.")
    await service.call("POST", "triggers", fired["triggerName"], "triggerRuns", fired["triggerRunId"], "cancel")
    return [fired["triggerRunId"]]

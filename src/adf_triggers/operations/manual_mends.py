"""Knowing a failed call that a person has since made again as a new run, with `run` or Studio's Trigger now."""

from datetime import datetime

from adf_triggers.catchup.sending import Firing, has_parameters, unrecorded
from adf_triggers.catchup.waiting import BAD
from adf_triggers.model.fields import Json
from adf_triggers.model.times import parse_time
from adf_triggers.operations.recovery import closest_calls, unwrapped
from adf_triggers.runtimes.stack import Stack
from adf_triggers.runtimes.wrapper.binding import is_wrapper


class ManualMends:
    """Several firings can make the same call, so each manual run stands for only one of them."""

    def __init__(self, stack: Stack) -> None:
        self._stack = stack
        self._seen: dict[str, tuple[datetime, list[Json]]] = {}
        self._taken: set[str] = set()

    async def last_try(self, run: Json, firing: Firing | None) -> Json:
        """The manual run that makes the same call as a failed run and has not failed, or else the run itself."""
        if run["status"] not in BAD or is_wrapper(run["pipelineName"]) or not run.get("runEnd"):
            return run
        failed = parse_time(run["runEnd"])
        for one in await self._manual_runs(run["pipelineName"], failed):
            is_later = not one.get("runStart") or parse_time(one["runStart"]) >= failed
            if is_later and one["runId"] not in self._taken and _repeats(one, run, firing):
                self._taken.add(one["runId"])
                return one
        return run

    async def _manual_runs(self, pipeline: str, since: datetime) -> list[Json]:
        """Reruns and our own runs look manual too, but are the work of other firings."""
        if (key := pipeline.lower()) not in self._seen or since < self._seen[key][0]:
            runs = {
                run["runId"]: run
                for run in await self._stack.service.pipeline_runs(since, PipelineName=[pipeline])
                if run["invokedBy"]["invokedByType"] == "Manual"
                and (run.get("runGroupId") or run["runId"]) == run["runId"]
                if run["status"] not in (*BAD, "Canceling")
            }
            self._seen[key] = since, [runs[run_id] for run_id in await unrecorded(self._stack, list(runs))]
        return self._seen[key][1]


def _repeats(manual: Json, failed: Json, firing: Firing | None) -> bool:
    """Whether it has the failed run's parameters, or those that the trigger would give that call now."""
    shown, old = _lowered(manual.get("parameters")), _lowered(failed.get("parameters"))
    choices = [(old, set[str]())]
    if firing and len(calls := closest_calls(failed, firing := unwrapped(firing))) == 1:
        slot, (_, stable) = calls[0]
        # Those of `guid()` or `rand()` may have any value.
        free = _lowered(firing.evaluate()[slot][1]).keys() - _lowered(stable).keys()
        choices.append((old | _lowered(stable), free))
    return any(
        shown.keys() - free == given.keys() - free
        and has_parameters(manual, {name: value for name, value in given.items() if name not in free})
        for given, free in choices
    )


def _lowered(parameters: Json | None) -> Json:
    return {name.lower(): value for name, value in (parameters or {}).items()}

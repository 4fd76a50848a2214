"""How far a tumbling trigger has got, as its runs tell."""

from dataclasses import dataclass
from datetime import datetime, timedelta

from adf_triggers.azure.service import RETENTION, Service
from adf_triggers.ledger.record import Record, Runner
from adf_triggers.model.times import EPOCH, format_time
from adf_triggers.runtimes.factory import run_time
from adf_triggers.runtimes.wrapper.binding import is_wrapper

WAITING = ("Waiting", "WaitingOnDependency")
"""Of a window that has not begun."""
# A window gives up on its dependencies after seven days, so an unfinished one is never older.
_RECENT = timedelta(days=8)


@dataclass(frozen=True)
class History:
    reached: datetime | None = None
    """The end of the latest window whose pipeline was started."""
    unfinished: bool = False
    """Whether a recent window has not succeeded."""
    left_behind: datetime | None = None
    """The end of the last one before `reached` that has yet to begin, as when its upstream has failed."""

    def has_left_behind(self, start: datetime) -> bool:
        """For the trigger with that start. An earlier window was a deleted one's."""
        return bool(self.left_behind and self.left_behind > start)

    def resume_at(self, start: datetime) -> datetime:
        """The start of the first window still to run. Runs leave out the fraction of a second that `start` has."""
        return max(start, self.reached.replace(microsecond=start.microsecond)) if self.reached else start


async def history(service: Service, runner: Runner, record: Record | None = None) -> History:
    """With its `record`, a window has also succeeded once a rerun of its pipeline has."""
    for period in (_RECENT, RETENTION):
        since = max(service.client.now - period, runner.made or EPOCH)
        ends = (
            (run_time(run, "windowEndTime"), run)
            for run in await service.trigger_runs(since, TriggerName=[runner.name])
        )
        windows = [(end, run) for end, run in ends if end and end <= (runner.until or end)]
        if launched := {end for end, run in windows if run.get("triggeredPipelines")}:
            reached, waiting = max(launched), {end for end, run in windows if run["status"] in WAITING} - launched
            if behind := max((end for end in waiting if end < reached), default=None):
                return History(reached, unfinished=True, left_behind=behind)
            done = {
                end: run_time(run, "windowStartTime") or end for end, run in windows if run["status"] == "Succeeded"
            }
            for end in sorted({end for end, _ in windows} - done.keys()):
                if any(first < end < last for last, first in done.items()):  # It was made anew with longer windows.
                    continue
                tries = [run.get("triggeredPipelines") or {} for at, run in windows if at == end]
                ours = [one.run for one in record.sent if one.key.startswith(format_time(end))] if record else []
                groups = [run_id for run_id in (*(each for one in tries for each in one.values()), *ours) if run_id]
                if not (record and await _has_succeeded(service, groups, since)):
                    return History(reached, unfinished=True)
            return History(reached)
    return History()


async def _has_succeeded(service: Service, groups: list[str], since: datetime) -> bool:
    """Whether one of these runs or their reruns has, or else the pipeline that a wrapper among them called."""
    runs = [run for group in groups for run in await service.pipeline_runs(since, RunGroupId=[group])]  # One at a time.
    if not runs or any(run["status"] == "Succeeded" for run in runs):
        return bool(runs)
    activities = [one for run in runs if is_wrapper(run["pipelineName"]) for one in await service.activity_runs(run)]
    called = (
        (one.get("output") or {}).get("pipelineRunId") for one in activities if one["activityType"] == "ExecutePipeline"
    )
    return await _has_succeeded(service, [run_id for run_id in called if run_id], since)

"""What a tumbling window that has not begun is waiting for."""

from collections.abc import Iterator
from datetime import datetime, timedelta

from adf_triggers.catchup.waiting import BAD
from adf_triggers.kinds.specs import TumblingSpec
from adf_triggers.kinds.tumbling import Dependency
from adf_triggers.model.fields import Json
from adf_triggers.model.times import format_time, parse_time
from adf_triggers.operations.consent import command
from adf_triggers.operations.dependencies import needs_of, never_met, title_of
from adf_triggers.operations.deployed import Deployed, Known
from adf_triggers.operations.runs import spelled
from adf_triggers.runtimes.factory import run_time
from adf_triggers.runtimes.interface import Live
from adf_triggers.runtimes.windows_run import WAITING

# The service fails a window that has waited seven days for its dependencies.
_LONGEST_WAIT = timedelta(days=8)
_MOST_NAMED = 3


async def waiting_windows(deployed: Deployed, known: Known) -> list[Json]:
    """The trigger runs of its windows that wait, oldest window first."""
    if not isinstance(known.spec, TumblingSpec):
        return []
    names = [one.name for one in known.lives]
    fired = await deployed.service.trigger_runs(deployed.stack.now - _LONGEST_WAIT, TriggerName=names)
    return sorted((run for run in fired if run["status"] in WAITING), key=start_of)


async def waits_for(deployed: Deployed, window: Json | None) -> list[str]:
    """Worked out from the definitions and the runs, since a workspace does not say and a factory says little."""
    live = deployed.live.get(window["triggerName"]) if window and window["status"] in WAITING else None
    if not (window and live and isinstance(live.spec, TumblingSpec)):
        return []
    reasons = [] if live.running else [f"its trigger, which is off: `{command('show', title_of(deployed, live))}`"]
    if window["status"] == "Waiting":
        most = live.spec.settings.get("maxConcurrency")
        return reasons or [f"its turn: maxConcurrency lets {most} run at a time, oldest first"]
    for dependency, start, size in needs_of(live.spec, start_of(window)):
        never = never_met(deployed, dependency, start, size)
        reasons += [never] if never else await _unmet(deployed, live, dependency, start, size)
    return reasons or ["the service: the windows that it depends on have succeeded"]


async def _unmet(deployed: Deployed, own: Live, dependency: Dependency, start: datetime, size: timedelta) -> list[str]:
    upstream = deployed.live[dependency.upstream] if dependency.upstream else own
    spec = upstream.spec
    assert isinstance(spec, TumblingSpec)
    whose = "its own" if upstream is own else f"{title_of(deployed, upstream)}'s"
    first, last = spec.grid.index(start), spec.grid.index(start + size - timedelta.resolution)
    attempts: dict[int, list[Json]] = {}
    for run in await deployed.service.trigger_runs(spec.grid.floor(start), TriggerName=[upstream.name]):
        attempts.setdefault(spec.grid.index(start_of(run)), []).append(run)

    def unmet() -> Iterator[tuple[bool, str]]:
        for number in range(max(first, 0), last + 1):
            runs = sorted(attempts.get(number, []), key=lambda run: parse_time(run["triggerRunTimestamp"]))
            if not any(run["status"] == "Succeeded" for run in runs):
                due = spec.grid.boundary(number + 1) + spec.delay
                state = _of_run(runs[-1]) if runs else _of_unopened(upstream, due, deployed.stack.now)
                failed = bool(runs) and spelled(runs[-1]["status"]) in BAD
                yield not failed, f"{whose} window from {format_time(spec.grid.boundary(number))}, which {state}"

    found = [words for _, words in sorted(unmet())]  # Failures first, since only they need a person.
    rest = len(found) - _MOST_NAMED
    return found[:_MOST_NAMED] + [f"{rest:,} more of {whose} windows"] * (rest > 0)


def _of_run(run: Json) -> str:
    status, run_id = spelled(run["status"]), run["triggerRunId"]
    if status in BAD:
        return f"{'failed' if status == 'Failed' else 'was cancelled'}: `{command('rerun', run_id)}`"
    return f"waits too: `{command('show', run_id)}`" if status in WAITING else "is running"


def _of_unopened(upstream: Live, due: datetime, now: datetime) -> str:
    if not upstream.running:
        return "has not run, as that trigger is off"
    return f"is due at {format_time(due)}" if due > now else "has no run that the service shows"


def start_of(window: Json) -> datetime:
    return run_time(window, "windowStartTime") or parse_time(window["triggerRunTimestamp"])

"""What a tumbling window that has not begun is waiting for."""

from collections.abc import Iterator
from datetime import datetime, timedelta

from adf_triggers.catchup.waiting import BAD, WAITING
from adf_triggers.kinds.specs import TumblingSpec
from adf_triggers.kinds.tumbling import Dependency
from adf_triggers.model.fields import Json
from adf_triggers.model.times import format_time, parse_time
from adf_triggers.operations.consent import command
from adf_triggers.operations.deployed import Deployed, Known
from adf_triggers.operations.runs import spelled
from adf_triggers.runtimes.factory import run_time
from adf_triggers.runtimes.interface import Live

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
    reasons = [] if live.running else [f"its trigger, which is off: `{command('show', _title(deployed, live))}`"]
    if window["status"] == "Waiting":
        most = live.spec.settings.get("maxConcurrency")
        return reasons or [f"its turn: maxConcurrency lets {most} run at a time, oldest first"]
    for dependency, start, size in _needs(live.spec, start_of(window)):
        never = _never_met(deployed, dependency, start, size)
        reasons += [never] if never else await _unmet(deployed, live, dependency, start, size)
    return reasons or ["the service: the windows that it depends on have succeeded"]


def waits_in_vain(deployed: Deployed, live: Live, start: datetime) -> str | None:
    """What its window from `start` needs and will never have."""
    needs = _needs(live.spec, start) if isinstance(live.spec, TumblingSpec) else ()
    return next(filter(None, (_never_met(deployed, *need) for need in needs)), None)


def _needs(spec: TumblingSpec, start: datetime) -> list[tuple[Dependency, datetime, timedelta]]:
    length = spec.grid.boundary(spec.grid.index(start) + 1) - start
    return [(one, start + one.offset, one.size or length) for one in spec.dependencies]


def _never_met(deployed: Deployed, dependency: Dependency, start: datetime, size: timedelta) -> str | None:
    if not dependency.upstream:  # Its own windows before its start count as done.
        return None
    upstream = deployed.live.get(dependency.upstream)
    if not (upstream and isinstance(spec := upstream.spec, TumblingSpec)):
        return f"{dependency.name}, which is gone or is no tumbling trigger"
    if start < spec.grid.start:
        moment, where = start, "before that trigger's start"
    elif spec.end and (moment := max(start, spec.grid.floor(spec.end))) < start + size:
        where = "past that trigger's end"
    else:
        return None
    return f"{_title(deployed, upstream)}'s window from {format_time(moment)}, which is {where} and will never run"


async def _unmet(deployed: Deployed, own: Live, dependency: Dependency, start: datetime, size: timedelta) -> list[str]:
    upstream = deployed.live[dependency.upstream] if dependency.upstream else own
    spec = upstream.spec
    assert isinstance(spec, TumblingSpec)
    whose = "its own" if upstream is own else f"{_title(deployed, upstream)}'s"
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


def _title(deployed: Deployed, live: Live) -> str:
    record = deployed.stack.store.ledger.owners().get(live.key)
    return record.title if record else live.name

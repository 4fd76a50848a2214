"""Windows that wait for one that has failed, or for one that will never run."""

import asyncio
from collections import defaultdict
from datetime import timedelta

from adf_triggers.azure.service import RETENTION
from adf_triggers.catchup.waiting import BAD
from adf_triggers.kinds.specs import TumblingSpec
from adf_triggers.model.fields import Json
from adf_triggers.model.names import ByName
from adf_triggers.model.times import format_time, parse_time
from adf_triggers.operations.consent import command, counted
from adf_triggers.operations.dependencies import dependents, maker_of, waits_in_vain
from adf_triggers.operations.deployed import Deployed, Known
from adf_triggers.operations.recovery import firing_key
from adf_triggers.operations.runs import spelled
from adf_triggers.reporting.doctor.problem import UP, Problem
from adf_triggers.reporting.observation import Observation
from adf_triggers.reporting.waits import start_of, waiting_windows
from adf_triggers.runtimes.factory import run_time
from adf_triggers.runtimes.interface import Live


async def blocking_windows(deployed: Deployed, observations: list[Observation]) -> list[Problem]:
    live, service, records = deployed.live, deployed.service, {one.title: one.record for one in observations}
    upstreams = {key for one in live.values() for key in one.spec.upstreams}
    waiting = ByName((key, one) for key, one in live.items() if one.spec.settings.get("dependsOn"))
    awaited = {
        one.name: (known, found)
        for known in deployed.owned.values()
        for one in known.lives
        if (one.key in upstreams or one.key in waiting) and (found := dependents(waiting, one.name))
    }
    failures = await service.trigger_runs(deployed.stack.now - RETENTION, Status=list(BAD)) if awaited else []
    earliest: dict[str, Json] = {}
    for run in sorted(failures, key=lambda run: parse_time(run["triggerRunTimestamp"])):
        if run["triggerName"] in awaited and maker_of(run, live):
            earliest.setdefault(run["triggerName"], run)

    async def look(name: str) -> Problem | None:
        attempts = defaultdict(list)
        for run in await service.trigger_runs(parse_time(earliest[name]["triggerRunTimestamp"]), TriggerName=[name]):
            attempts[firing_key(run) or ""].append(run)
        stuck = [runs[-1] for _, runs in sorted(attempts.items()) if all(spelled(run["status"]) in BAD for run in runs)]
        if not stuck or not (start := run_time(stuck[0], "windowStartTime")):
            return None
        (known, blocked), run_id = awaited[name], stuck[0]["triggerRunId"]
        owners, record = deployed.stack.store.ledger.owners(), records[known.title]
        whom = [
            "its own later windows" if key == name.lower() else owners[key].title if key in owners else live[key].name
            for key in blocked
        ]
        more = f" So did {counted(len(stuck) - 1, 'later window')}." if stuck[1:] else ""
        message = f"its window from {format_time(start)} failed (run {run_id}), which blocks {', '.join(whom)}.{more}"
        fix = command("resume", known.title) if "tripped" in record.halts else command("rerun", run_id)
        return Problem("blocked-window", known.title, message, fix)

    return [problem for problem in await asyncio.gather(*map(look, earliest)) if problem]


async def hopeless_windows(deployed: Deployed) -> list[Problem]:
    """The service fails such a window only after seven days, and until then nothing shows that it is not just late."""
    owners = deployed.stack.store.ledger.owners()

    def is_ending(name: str) -> bool:
        return bool(name in owners and (generation := owners[name].generation(name)) and generation.until)

    async def look(known: Known) -> Problem | None:
        reasons = ((one, _why_hopeless(deployed, one)) for one in await waiting_windows(deployed, known))
        if not (found := [(window, why) for window, why in reasons if why]):
            return None
        window, why = found[0]
        more = f" It is the first of {len(found):,} such windows." if found[1:] else ""
        message = f"its window from {format_time(start_of(window))} waits for {why}.{more}"
        if is_ending(name := window["triggerName"]):
            advice = "It keeps that link from before its cut-over, so give its pipeline a `run` of its own."
            return Problem("waits-in-vain", known.title, f"{message} {advice}", None)
        if any(map(is_ending, deployed.live[name].spec.upstreams)):
            return Problem("waits-in-vain", known.title, f"{message} A cut-over was interrupted.", UP)
        return Problem("waits-in-vain", known.title, f"{message} Take that link out of `dependsOn`.", None)

    def may_have_one(live: Live) -> bool:
        """Only its first windows or its last can reach beyond an upstream's."""
        if not isinstance(spec := live.spec, TumblingSpec) or not spec.upstreams:
            return False
        latest = spec.grid.floor(min(deployed.stack.now, spec.end or deployed.stack.now) - timedelta.resolution)
        return any(waits_in_vain(deployed, live, start) for start in (spec.grid.start, latest))

    suspects = (known for known in deployed.owned.values() if any(map(may_have_one, known.lives)))
    return [problem for problem in await asyncio.gather(*map(look, suspects)) if problem]


def _why_hopeless(deployed: Deployed, window: Json) -> str | None:
    """One past its trigger's own end is left from a cut-over, and is the successor's to run."""
    live, start = deployed.live[window["triggerName"]], start_of(window)
    is_given_up = (
        isinstance(live.spec, TumblingSpec) and live.spec.end and live.spec.end.replace(microsecond=0) <= start
    )
    return None if is_given_up else waits_in_vain(deployed, live, start)

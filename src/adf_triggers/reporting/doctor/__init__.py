"""What is wrong with a deployed stack, each with the command that mends it. It goes by Azure, not by the files."""

import asyncio
from collections.abc import Awaitable
from dataclasses import replace

from adf_triggers.azure.errors import AzureError, or_else
from adf_triggers.azure.together import each
from adf_triggers.catchup import journal
from adf_triggers.lifecycle import looking
from adf_triggers.operations.deployed import Deployed
from adf_triggers.reporting.doctor import alerting, events, missed, of_service, outcomes, states, surroundings
from adf_triggers.reporting.doctor.aim import aimed
from adf_triggers.reporting.doctor.lost_roles import lost_roles
from adf_triggers.reporting.doctor.problem import UP, Problem
from adf_triggers.reporting.doctor.recent import Recent
from adf_triggers.reporting.doctor.windows import blocking_windows, hopeless_windows
from adf_triggers.reporting.observation import Observation, observations

__all__ = ["Problem", "examine"]

_REFUSALS = (403, 409)  # A read-only lock bars queries too.
_CAUSES = (
    "frozen",
    "off",
    "lost-subscription",
    "drift",
    "disabled-by-fabric",
    "blocked-window",
    "stuck",
    "failing",
    "missed",
    "unrun-events",
)


async def examine(deployed: Deployed) -> list[Problem]:
    """Errors first."""
    if not deployed.stack.store.exists:
        message = "The stack has no records here: it is not deployed yet, or they were deleted."
        return aimed([Problem("no-ledger", None, message, UP)], deployed.project)
    listed = looking.listing(deployed.stack)
    own = await observations(deployed, list(deployed.owned.values()), listed)
    looks = await asyncio.gather(
        _of_states(deployed, own),
        _tried("Runs and events were", _of_runs(deployed, own)),
        _tried("Event subscriptions were", events.lost_subscriptions(deployed, own, listed)),
        _tried("The keeping of events was", events.broken_journals(deployed, own)),
        _tried("Resource providers were", surroundings.unregistered(deployed)),
        _tried("Roles were", lost_roles(deployed, own)),
        _tried("Alert rules were", alerting.silenced(deployed)),
        surroundings.hindrances(deployed),
    )
    problems = [one for found in looks for one in found]
    masked = (replace(one, message=deployed.mask(one.message)) for one in _related(problems))
    return aimed(sorted(masked, key=lambda one: (one.severity, (one.trigger or "").lower())), deployed.project)


async def _of_states(deployed: Deployed, own: list[Observation]) -> list[Problem]:
    off = {one.title: one.record.journal for one in own if one.record.resumable and not one.known.running}
    held = await each(off, lambda title: or_else(journal.pending(deployed.stack, off[title]), {403: 0}))
    return list(states.problems(deployed, own, held))


async def _of_runs(deployed: Deployed, own: list[Observation]) -> list[Problem]:
    recent = await Recent.read(deployed, own)
    looks = await asyncio.gather(
        outcomes.problems(deployed, own, recent),
        blocking_windows(deployed, own),
        hopeless_windows(deployed),
        _tried("Events were", events.unrun(deployed, own, recent)),
    )
    return [
        *await of_service.problems(deployed, own),
        *missed.problems(own, recent),
        *(one for found in looks for one in found),
    ]


async def _tried(subject: str, look: Awaitable[list[Problem]]) -> list[Problem]:
    """What could not be looked at is not known to be well."""
    try:
        return await look
    except AzureError as error:
        if error.status not in _REFUSALS:
            raise
        return [Problem("unchecked", None, f"{subject} not checked. {error}", None, "warning")]


def _related(problems: list[Problem]) -> list[Problem]:
    """A late run is mostly mended by mending its cause, and a window that blocks others is not also told as failed."""
    causes = sorted((one for one in problems if one.rule in _CAUSES), key=lambda one: -_CAUSES.index(one.rule))
    first = {one.trigger: one for one in causes if one.fix and (one.trigger or one.rule == "frozen")}

    def fix_of(late: Problem) -> str | None:
        """A start does not run the firing that a schedule dropped while it was off."""
        cause = first.get(late.trigger) or first.get(None) or late
        is_dropped = cause.rule in ("off", "frozen") and f"{late.fix}".startswith("adf-triggers backfill")
        return late.fix if is_dropped else cause.fix

    blocking = {one.trigger for one in problems if one.rule == "blocked-window"}
    return [
        replace(one, fix=fix_of(one)) if one.rule == "late" else one
        for one in problems
        if not (one.rule in ("failing", "failed-earlier") and one.trigger in blocking)
    ]

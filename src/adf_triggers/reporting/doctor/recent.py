"""The runs that `doctor` begins with: all recent firings, and the pipeline runs that failed or are still going.

Most pipeline runs succeed and tell nothing, so they are read only for the triggers that these make suspect.
"""

import asyncio
from collections import defaultdict
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime, timedelta
from itertools import islice
from typing import Self

from adf_triggers.azure.service import RETENTION
from adf_triggers.azure.together import each
from adf_triggers.kinds.specs import Spec
from adf_triggers.ledger.format import JOURNAL_LIFE
from adf_triggers.model.fields import Json
from adf_triggers.model.times import parse_time
from adf_triggers.operations.deployed import Deployed
from adf_triggers.operations.runs import GOING
from adf_triggers.operations.status import MALFORMED
from adf_triggers.reporting.observation import Observation

LOOKS = (timedelta(days=2), JOURNAL_LIFE, RETENTION)
"""How far back a trigger is looked at: the more often it fires, the less."""
_OFTEN, _SELDOM = timedelta(hours=6), timedelta(days=3)
_NAMES_IN_A_QUERY = 25
"""Queries go side by side, and the pages of each in turn."""


@dataclass(frozen=True)
class Recent:
    now: datetime
    since: dict[str, datetime]
    fired: dict[str, list[Json]]
    """Both by title. These are trigger runs."""
    failed: list[Json]
    going: list[Json]
    """Pipeline runs, of the whole factory."""

    @classmethod
    async def read(cls, deployed: Deployed, observations: list[Observation]) -> Self:
        service, now = deployed.service, deployed.stack.now
        native = [one for one in observations if one.known.lives and not one.known.is_app]
        since = {one.title: now - _look(one.known.spec, now) for one in native}
        fired = await _firings(deployed, native, since)
        # The last run of a trigger that has had no event lately may have failed long ago.
        quiet = [one for one in native if one.record.takes_events and one.known.running and not fired[one.title]]
        since |= {one.title: now - RETENTION for one in quiet}
        fired |= await _firings(deployed, quiet, since)
        records = {one.title: one.record for one in native}
        for title, span in (await each(records, lambda title: deployed.stack.forgotten(records[title]))).items():
            if span.start < span.end:
                since[title] = max(since[title], span.end)
        failed, going = await asyncio.gather(
            service.pipeline_runs(min(since.values(), default=now - LOOKS[0]), Status=["Failed"]),
            service.pipeline_runs(now - RETENTION, Status=list(GOING)),
        )
        return cls(now, since, fired, failed, going)


def _look(spec: Spec, now: datetime) -> timedelta:
    with suppress(*MALFORMED):
        first, second = islice(spec.firings(now), 2)
        return LOOKS[0] if second - first < _OFTEN else LOOKS[1] if second - first <= _SELDOM else LOOKS[2]
    return LOOKS[1]


async def _firings(
    deployed: Deployed, observations: list[Observation], since: dict[str, datetime]
) -> dict[str, list[Json]]:
    """Under all the names that each has had."""
    holders, names = defaultdict(list), defaultdict(list)
    for one in observations:
        for name, until in deployed.names.of(one.record).items():
            holders[since[one.title], name.lower()].append((one.title, until))
            names[since[one.title]].append(name)
    queries = [
        (start, tuple(listed[first : first + _NAMES_IN_A_QUERY]))
        for start, listed in names.items()
        for first in range(0, len(listed), _NAMES_IN_A_QUERY)
    ]
    answers = await each(queries, lambda query: deployed.service.trigger_runs(query[0], TriggerName=list(query[1])))
    fired: dict[str, dict[str, Json]] = {one.title: {} for one in observations}
    for (start, _), runs in answers.items():
        for run in runs:
            for title, until in holders[start, run["triggerName"].lower()]:
                if not until or parse_time(run["triggerRunTimestamp"]) <= until:
                    fired[title][run["triggerRunId"]] = run
    return {title: list(runs.values()) for title, runs in fired.items()}

"""What `check`, `next` and `match` say, as values."""

import warnings
from datetime import UTC, date, datetime, timedelta
from itertools import islice, takewhile
from pathlib import Path

from adf_triggers.files.factories import for_rules, is_called, load_factories
from adf_triggers.files.stack_files import find_root, selected_stack
from adf_triggers.kinds.specs import EventSpec, spec_of
from adf_triggers.kinds.tumbling import first_starts
from adf_triggers.model.declared import Declared, Project
from adf_triggers.model.fields import Json, suggestion
from adf_triggers.model.findings import Finding, FindingsError, UserError
from adf_triggers.model.names import ByName, same_name
from adf_triggers.model.times import parse_time
from adf_triggers.reporting import rehearsal
from adf_triggers.rules.run import check_project

Time = datetime | date | str
"""A time with no zone is taken to be in UTC."""
MOST_FIRINGS = 100_000
_LONG_AGO = timedelta(days=400)


def load(
    folder: Path | str = ".", stack: str | None = None, *, factory: str | None = None, now: Time | None = None
) -> "Triggers":
    """Read a stack of the project that holds `folder`. `now` is for the rules and parameters that read the clock."""
    if not Path(folder).is_dir():
        raise UserError(f"There is no folder {folder}.")
    root = find_root(Path(folder).resolve())
    project, *others = load_factories(root, stack or selected_stack(root), factory)
    if others:
        names = ", ".join(one.in_code for one in (project, *others))
        raise UserError(f"The stack has several factories. Give `factory` one of {names}.")
    if not (project.in_code or is_called(project, factory)):
        raise UserError(f"There is no factory {factory!r} here.")
    return Triggers(for_rules(project), _time(now) if now else datetime.now(UTC))


def _time(given: Time) -> datetime:
    return parse_time(given if isinstance(given, str) else given.isoformat())


class Triggers:
    """A stack's triggers, each as if it were on. An answer that a mistake in the files puts in doubt raises."""

    def __init__(self, project: Project, now: datetime) -> None:
        self._project, self._now = project, now
        self.findings: list[Finding] = check_project(project, now=now)
        self._errors = [one for one in self.findings if one.severity == "error"]
        self._sound = ByName((one.name, one) for one in rehearsal.without_errors(project, self.findings))

    @property
    def names(self) -> list[str]:
        return sorted({*self._project.triggers, *self._project.unreadable})

    def firings(self, name: str, start: Time, end: Time) -> list[datetime]:
        """When it fires, in UTC, from `start` up to but not including `end`."""
        declared, first, limit = self._find(name), _time(start), _time(end)
        if limit < first:
            raise UserError(f"The end, {end}, is before the start, {start}.")
        # A tumbling trigger with no start of its own is taken to have been running for long.
        others = self._project.triggers.items() if declared.trigger.tumbling else ()
        starts = first_starts({key: one.trigger for key, one in others}, first - _LONG_AGO)
        try:
            spec = rehearsal.timed(declared.trigger, starts.get(name.lower()), first)
        except ValueError as error:
            raise UserError(self._project.mask(f"The times of {name} cannot be worked out: {error}")) from None
        times = (time for time in spec.firings(first - timedelta(seconds=1)) if time >= first)
        found = list(islice(takewhile(limit.__gt__, times), MOST_FIRINGS + 1))
        if len(found) > MOST_FIRINGS:
            raise UserError(f"{name} fires over {MOST_FIRINGS:,} times in that span. Give a shorter one.")
        return found

    def match(
        self,
        *,
        blob: str | None = None,
        event: Json | list[Json] | None = None,
        source: str | None = None,
        deleted: bool = False,
        empty: bool = False,
    ) -> list[Json]:
        """The runs, as `{trigger, pipeline, parameters}`, for the blob `container/name` or for Event Grid's events."""
        if (blob is None) == (event is None) or ((deleted or empty) and blob is None):
            raise TypeError("give either blob, with or without deleted or empty, or event")
        if blob is not None:
            samples = [rehearsal.sample_blob(blob, self._now, deleted=deleted, empty=empty)]
        else:
            samples = [rehearsal.sample_event(one) for one in (event if isinstance(event, list) else [event])]
        return [
            {"trigger": declared.name} | run
            for declared in self._listeners(source)
            for run in self._runs(declared, samples)
        ]

    def _find(self, name: str) -> Declared:
        if declared := self._sound.get(name):
            return declared
        own = [one for one in self.findings if same_name(one.trigger or "", name)]
        if reasons := [*own, *(one for one in self._errors if not one.trigger)]:
            raise FindingsError(reasons)
        raise UserError(f"There is no trigger {name!r}; {suggestion(name, self.names)}")

    def _listeners(self, source: str | None) -> list[Declared]:
        deaf = {name for name, one in self._project.triggers.items() if not one.trigger.source}
        if errors := [one for one in self._errors if one.trigger not in deaf]:
            raise FindingsError(errors)
        for name in sorted(self._project.unreadable):
            warnings.warn(f"{name} is left out, since it cannot be read offline", stacklevel=3)
        found = [
            declared
            for declared in self._sound.values()
            if (names := rehearsal.source_names(declared, self._project)) and (not source or source.lower() in names)
        ]
        if source and not found:
            raise UserError(f"No trigger listens to {source!r}.")
        return found

    def _runs(self, declared: Declared, samples: list[Json]) -> list[Json]:
        trigger, spec, entities = declared.trigger, spec_of(declared.trigger), set[str]()
        assert isinstance(spec, EventSpec)
        if doubt := rehearsal.doubt(trigger, self._project):
            warnings.warn(f"{declared.name}: {doubt}", stacklevel=3)
        try:
            made = [
                rehearsal.for_event(trigger, spec, one, self._now, entities) for one in samples if spec.matches(one)
            ]
        except (UserError, ValueError, OverflowError) as error:
            raise UserError(self._project.mask(f"{declared.name} matches, but its run would fail: {error}")) from None
        return [run for runs in made if not isinstance(runs, str) for run in rehearsal.shown_runs(declared, runs)]

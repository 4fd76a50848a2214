"""A stack's overrides: JSON merge patches on triggers, chosen by name or glob."""

from collections.abc import Collection, Iterator
from contextlib import suppress
from itertools import combinations
from typing import Any

from adf_triggers.model.definitions import read_runs
from adf_triggers.model.fields import Json, as_list, suggestion
from adf_triggers.model.names import ByName, matches
from adf_triggers.model.times import parse_clock
from adf_triggers.model.validation import Problem

_TIMING = ("every", "at", "hours", "minutes", "weekDays", "monthDays", "monthlyOccurrences", "asWritten")


class Overrides:
    def __init__(self, patches: dict[str, Json]) -> None:
        self.patches = patches
        self._exact = ByName((pattern, pattern) for pattern in patches)
        self._globs = [pattern for pattern in patches if not set(pattern).isdisjoint("*?[")]
        self._used: set[str] = set()

    def apply(self, name: str, form: Json) -> tuple[Json, list[str], list[Problem]]:
        """The patched form, the patterns that applied (the strongest last), and problems at paths in the settings."""
        exact = self._exact.get(name)
        globs = [glob for glob in self._globs if glob != exact and matches(name, glob)]
        settled = self.patches[exact] if exact else {}
        problems = [
            Problem("override", ("overrides", second, *path), f"{first!r} gives another value; set it under {name!r}")
            for first, second in combinations(globs, 2)
            for path in _disagreements(self.patches[first], self.patches[second], settled)
        ]
        for glob in globs:
            before, form = _pipelines(form), _patched(form, self.patches[glob])
            problems += [
                Problem("override", ("overrides", glob, "run", added), f"a glob may not add a pipeline; name {name!r}")
                for added in sorted(_pipelines(form) - before)
            ]
        patterns = [*globs, exact] if exact else globs
        self._used.update(patterns)
        return _patched(form, settled) if exact else form, patterns, problems

    def unused(self, names: Collection[str]) -> list[Problem]:
        return [
            Problem("override", ("overrides", pattern), f"this matches no trigger; {suggestion(pattern, names)}")
            for pattern in self.patches
            if pattern not in self._used
        ]


def _disagreements(first: Json, second: Json, settled: Json) -> Iterator[tuple[str, ...]]:
    for key in [key for key in first if key in second]:
        inner = settled.get(key, {})
        if not isinstance(inner, dict):
            continue
        if isinstance(first[key], dict) and isinstance(second[key], dict):
            yield from ((key, *path) for path in _disagreements(first[key], second[key], inner))
        elif first[key] != second[key]:
            yield (key,)


def _pipelines(form: Json) -> set[str]:
    with suppress(ValueError):  # Validation reports a malformed run.
        return {name for name, _ in read_runs(form.get("run"))}
    return set()


def _patched(form: Json, patch: Json) -> Json:
    if isinstance(patch.get("schedule"), dict) and isinstance(form.get("schedule"), dict):
        form = form | {"schedule": _in_terms_of(form["schedule"], patch["schedule"])}
    if isinstance(patch.get("run"), dict):
        with suppress(ValueError):
            # One pipeline may be run twice, so each entry is patched by itself.
            runs = read_runs(form.get("run"))
            runs += [(name, {}) for name in patch["run"] if name not in dict(runs)]
            entries = [_merge({name: given}, {name: patch["run"].get(name, {})}) for name, given in runs]
            patch = patch | {"run": [entry for entry in entries if entry]}
    return dict(_merge(form, patch))


def _in_terms_of(schedule: Json, patch: Json) -> Json:
    """A time can be said in several ways. The patch's way replaces the file's."""
    given = {key for key, value in patch.items() if value is not None}
    replaced = {"cron": _TIMING, "every": ("cron",), "at": ("hours", "minutes")}
    schedule = {key: value for key, value in schedule.items() if not any(key in replaced.get(new, ()) for new in given)}
    if given & {"hours", "minutes"} and "at" in schedule:
        with suppress(ValueError):
            clocks = [parse_clock(str(at)) for at in as_list(schedule["at"])]
            schedule |= {"hours": sorted({at.hour for at in clocks}), "minutes": sorted({at.minute for at in clocks})}
            del schedule["at"]
    return schedule


def _merge(target: Any, patch: Any) -> Any:
    """Apply a JSON merge patch, as RFC 7386 defines it."""
    if not isinstance(patch, dict):
        return patch
    merged = dict(target) if isinstance(target, dict) else {}
    for key, value in patch.items():
        if value is None:
            merged.pop(key, None)
        else:
            merged[key] = _merge(merged.get(key), value)
    return merged

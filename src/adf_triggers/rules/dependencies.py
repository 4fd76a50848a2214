"""What tumbling triggers wait for, and circles among those and `after`."""

from collections.abc import Iterator
from datetime import timedelta
from itertools import islice

from adf_triggers.kinds.after import AfterSpec
from adf_triggers.kinds.specs import TumblingSpec
from adf_triggers.kinds.tumbling import SELF_DEPENDENCY, Dependency
from adf_triggers.model.names import ByName
from adf_triggers.model.times import format_timespan
from adf_triggers.rules.registry import FactoryProblems, Problem, Problems, factory_rule, rule
from adf_triggers.rules.subjects import Factory, Subject
from adf_triggers.rules.tumbling import as_first_deployed, window_length

MAX_DEPENDENCIES = 5
PATIENCE = timedelta(days=7)
_SLACK = timedelta(seconds=1)  # Scripts that stamp two triggers with the time leave them a moment apart.
_PATH = ("tumbling", "dependsOn")


def _upstreams(trigger: Subject) -> Iterator[tuple[int, str]]:
    """The position and name of each dependency on another trigger."""
    if trigger.definition and trigger.definition.after:
        return enumerate(trigger.definition.awaits)
    dependencies = trigger.spec.dependencies if isinstance(trigger.spec, TumblingSpec) else []
    return ((index, one.name) for index, one in enumerate(dependencies) if one.name)


@rule("dependency-count", "error", "tumbling")
def count(trigger: Subject[TumblingSpec], _: Factory) -> Problems:
    """A tumbling trigger has at most five dependencies.

    It is not known whether one on itself counts towards the five, so here it does.
    """
    if (total := len(trigger.spec.dependencies)) > MAX_DEPENDENCIES:
        message = f"there are {total} dependencies, and the limit is 5; let a trigger in between wait for some of them"
        yield Problem(message, *_PATH)


@rule("dependency-self", "error", "tumbling")
def on_itself(trigger: Subject[TumblingSpec], _: Factory) -> Problems:
    """A trigger that depends on itself looks only at earlier windows.

    The offset is negative, and at least as long as the size, which defaults to one window. Otherwise each window
    waits for itself.
    """
    length, every = window_length(trigger.spec), trigger.spec.every
    for index, dependency in enumerate(trigger.spec.dependencies):
        entry, offset = dependency.written, dependency.offset
        if entry.get("type") != SELF_DEPENDENCY or "offset" in trigger.unknown:
            continue
        size = (length or timedelta()) if dependency.size is None else dependency.size
        # `length` takes a month at its shortest, and the offset must clear the longest.
        by_month = dependency.size is None and every and every.unit == "Month"
        enough = size / 28 * 31 if by_month else size
        fix = f"use {format_timespan(-enough)} or earlier" if size > timedelta() else "make it negative"
        if offset >= timedelta():
            given = f"the offset {entry['offset']!r}" if "offset" in entry else "no offset"
            yield Problem(f"a dependency on itself has {given}; {fix}", *_PATH, index, "offset")
        elif offset + size > timedelta() and "size" not in trigger.unknown:
            message = f"with the offset {entry['offset']!r} each window waits for itself; {fix}"
            yield Problem(message, *_PATH, index, "offset")


@factory_rule("dependency-target", "error")
def targets(factory: Factory) -> FactoryProblems:
    """A dependency names a tumbling trigger of the same factory.

    Offline, a name that the files lack is a warning if the factory may hold other triggers.
    """
    tumbling = [trigger.name for trigger in factory.of_kind(TumblingSpec)]
    for trigger in factory.of_kind(TumblingSpec):
        for index, name in _upstreams(trigger):
            declared, live = factory.by_name.get(name), (factory.live or ByName()).get(name)
            kind = declared.kind if declared else live.get("type") if live else None
            if kind not in (None, "tumbling", TumblingSpec.arm_type):
                message = f"it depends on {name!r}, which is of type {kind}; windows wait only for windows"
                yield trigger, Problem(f"{message}. A trigger with `after` can wait for any kind", *_PATH, index)
            elif not declared and factory.project and name.lower() not in factory.other_names:
                # Studio keeps each trigger in a file of its own.
                partial = factory.exists_already or (trigger.studio is not None and len(factory.triggers) == 1)
                others = (other for other in tumbling if other != trigger.name)
                message = f"it depends on {name!r}, which is not declared; {factory.nearest(name, others)}"
                yield trigger, Problem(message, *_PATH, index, unsure=partial and factory.live is None)


@factory_rule("dependency-cycle", "error")
def cycles(factory: Factory) -> FactoryProblems:
    """Dependencies do not go round in a circle.

    The service refuses to publish triggers that depend on each other, whatever their offsets. Triggers that run
    `after` each other would never fire.
    """
    seen: set[Subject] = set()
    for root in factory.of_kind(TumblingSpec, AfterSpec):
        # A search in depth without recursion, since a chain may be thousands long.
        trail: list[Subject] = [root]
        depths, branches = {trail[0]: 0}, [] if root in seen else [_upstreams(root)]
        seen.add(root)
        while branches:
            if (edge := next(branches[-1], None)) is None:
                branches.pop()
                del depths[trail.pop()]
            elif (upstream := factory.by_name.get(edge[1])) in depths and upstream:
                path = ("after", "triggers") if trail[-1].kind == "after" else _PATH
                yield trail[-1], Problem(_circle(trail, depths[upstream]), *path, edge[0])
            elif upstream and upstream not in seen:
                seen.add(upstream)
                depths[upstream] = len(trail)
                trail.append(upstream)
                branches.append(_upstreams(upstream))


def _circle(trail: list[Subject], first: int) -> str:
    if first == len(trail) - 1 and trail[first].kind == "after":
        return "it waits for itself, and would never fire; take its own name off the list"
    if first == len(trail) - 1:
        return "it names itself as another trigger; write `trigger: self`, with a negative offset"
    names = [trigger.name for trigger in trail[first : first + 10]] + ["…"] * (len(trail) - first > 10)
    return f"these wait for each other: {' -> '.join([*names, names[0]])}; remove one of the dependencies"


@factory_rule("dependency-unmet", "error")
def unmet(factory: Factory) -> FactoryProblems:
    """The windows that a trigger waits for exist, and come within seven days.

    A window that has waited seven days fails. This is an error where no window can succeed, and a warning where some
    cannot, or where the other trigger is not enabled.
    """
    tumbling = factory.of_kind(TumblingSpec)
    sound = ByName((each.name, each) for each in tumbling if each.sound and factory.by_name[each.name] is each)
    for trigger in tumbling:
        for index, dependency in enumerate(trigger.spec.dependencies if trigger.sound else ()):
            upstream = sound.get(dependency.upstream) if dependency.upstream else None
            if upstream and upstream is not trigger:
                for message, unsure in islice(_obstacles(trigger, dependency, upstream, factory), 1):
                    yield trigger, Problem(message, *_PATH, index, unsure=unsure)


def _obstacles(
    trigger: Subject[TumblingSpec], dependency: Dependency, upstream: Subject[TumblingSpec], factory: Factory
) -> Iterator[tuple[str, bool]]:
    """What keeps windows waiting, the worst first, and whether some windows may still get through."""
    own, other, name = trigger.spec, upstream.spec, upstream.name
    length, other_length = window_length(own), window_length(other)
    if not length or not other_length:
        return
    # A default start is put late enough for its upstreams, so only a start of its own can be too early.
    if own.start and factory.is_new(upstream):
        other = as_first_deployed(upstream, factory)
    reach = dependency.offset + (length if dependency.size is None else dependency.size)
    wait = reach - length + other.delay - own.delay
    starts, ends = other.settings.get("startTime"), other.settings.get("endTime")
    if wait > PATIENCE:
        message = f"each window would wait {format_timespan(wait)} for {name!r}, and fails after 7 days"
        yield f"{message}; shorten the offset or size, or add a delay", bool(own.every and own.every.unit == "Month")
    if own.start and other.end and other.end - own.start < reach:
        yield f"{name!r} ends at {ends}, before the first window that is needed; move that end", False
    if own.end and other.start and other.start - own.end > dependency.offset - length:
        yield f"{name!r} starts at {starts}, after the last window that is needed; move that start", False
    if own.start and other.start and other.start - own.start > dependency.offset:
        yield f"the first windows need {name!r} from before its start, {starts}; start later than it", True
    if other.end and (own.end is None or other.end - own.end < reach - length - _SLACK):
        yield f"windows after {ends}, when {name!r} ends, can never run; end this trigger too", True
    if wait + other_length - min(length, other_length) > PATIENCE:
        yield f"some windows would wait over 7 days for the longer ones of {name!r}, and fail; add a delay", True
    if trigger.enabled and upstream.enabled is False:
        yield f"it is enabled but {name!r}, which it waits for, is not; enable both or neither", True

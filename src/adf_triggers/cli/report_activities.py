"""A pipeline run as the report shows it: graphs of its activities, and a bounded share of their data."""

from collections import Counter, defaultdict
from dataclasses import dataclass

from adf_triggers.cli.ages import duration
from adf_triggers.cli.report_charts import Graph, laid_out
from adf_triggers.model.fields import Json
from adf_triggers.model.names import ByName
from adf_triggers.operations.outline import Step, all_steps

NOT_RUN = "Not run"
_MOST_LISTED = 60
# Characters: for all the inputs, outputs and errors of one pipeline run, and the limits of one of them.
_BUDGET, _SHORTEST, _LONGEST = 40_000, 200, 5000
_WORST_FIRST = ("Failed", "Cancelled", "InProgress", "Queued")


@dataclass(frozen=True)
class Box:
    type: str
    status: str
    note: str
    opens: int | None
    """Its place among the listed activity runs."""


@dataclass(frozen=True)
class Drawing:
    graphs: list[tuple[Step | None, Graph[Box, list[str]]]]
    """The outermost, then one for each loop or branch that has run. An edge has its conditions."""
    listed: list[Json]
    left_out: int
    longest_value: int


def drawing(activities: list[Json], outline: list[Step]) -> Drawing:
    """`activities` are in order of time. A loop's inner activity has one for each round."""
    rounds: dict[str, list[int]] = defaultdict(list)
    for number, activity in enumerate(activities):
        rounds[activity["name"]].append(number)

    def rank(number: int) -> int:
        status = activities[number]["status"]
        return _WORST_FIRST.index(status) if status in _WORST_FIRST else len(_WORST_FIRST)

    telling = {name: min(numbers, key=rank) for name, numbers in rounds.items()}
    firsts = set(telling.values())
    kept = sorted(sorted(range(len(activities)), key=lambda one: (one not in firsts, rank(one)))[:_MOST_LISTED])
    places = {number: place for place, number in enumerate(kept)}

    def box(step: Step) -> Box:
        if step.name not in rounds:
            return Box(step.type, NOT_RUN, "not run", None)
        own, shown = [activities[number] for number in rounds[step.name]], activities[telling[step.name]]
        # Outside a loop, more runs than one are retries, and the last decides.
        status = shown["status"] if step.name in looped else own[-1]["status"]
        note = f"{status} · {duration(shown['seconds'])}" if shown["seconds"] is not None else status
        if len(own) > 1:
            note = f"{Counter(one['status'] for one in own)[status]:,} of {len(own):,} {status}"
        return Box(shown["type"] or step.type, status, note, places.get(telling[step.name]))

    def graph(steps: list[Step]) -> Graph[Box, list[str]]:
        names = ByName((step.name, step.name) for step in steps)
        links = [
            (names[earlier], step.name, conditions)
            for step in steps
            for earlier, conditions in step.after.items()
            if earlier in names
        ]
        return laid_out({step.name: box(step) for step in steps}, links, height=56)

    defined = {step.name: step for step in all_steps(outline)}
    looped = {inner.name for step in defined.values() if step.is_loop for inner in all_steps(step.inside)}
    holders = [step for top in outline for step in reversed(list(all_steps([top]))) if step.inside]
    gone = [Step(name, "") for name in rounds if name not in defined]
    outermost = [(None, graph([*outline, *gone]))] if outline or gone else []
    inner = [(step, graph(step.inside)) for step in holders if step.name in rounds]
    values = sum(bool(activities[number][key]) for number in kept for key in ("input", "output", "error"))
    longest = max(_SHORTEST, min(_LONGEST, _BUDGET // max(values, 1)))
    return Drawing([*outermost, *inner], [activities[one] for one in kept], len(activities) - len(kept), longest)

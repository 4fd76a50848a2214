"""`show`: one trigger, or one run."""

import json
from datetime import datetime
from textwrap import indent
from typing import TYPE_CHECKING, Annotated, Any

import typer

from adf_triggers.cli.ages import duration
from adf_triggers.cli.options import Json, Stack
from adf_triggers.cli.output import print_json, say, say_wrapped
from adf_triggers.cli.runs import origin, print_runs
from adf_triggers.cli.session import operate
from adf_triggers.operations.consent import counted

if TYPE_CHECKING:
    from adf_triggers.operations.deployed import Deployed

View = dict[str, Any]
_FIRINGS, _RUNS = 5, 10


def show(
    subject: Annotated[str, typer.Argument(metavar="NAME|RUN", help="A trigger, a trigger run or a pipeline run.")],
    stack: Stack = None,
    as_json: Json = False,
) -> None:
    """Show a trigger with its definition, next firings and latest runs, or a run with its activities."""
    from adf_triggers.operations import details
    from adf_triggers.reporting import overview

    async def work(deployed: "Deployed") -> None:
        named = any(subject in names for names in (deployed.owned, deployed.others))
        if not named and details.looks_like_run(subject):
            view, print_view = await overview.run_view(deployed, subject), _print_run
        else:
            view, print_view = (
                await overview.trigger_view(deployed, subject, firings=_FIRINGS, latest=_RUNS),
                _print_trigger,
            )
        (print_json if as_json else print_view)(view)

    operate(stack, work, about=[subject], looks=True)


def _print_fields(fields: View, margin: str = "") -> None:
    from adf_triggers.model.times import format_time

    for label, value in fields.items():
        if value not in (None, "", [], {}):
            text = json.dumps(value, ensure_ascii=False) if isinstance(value, dict | list) else value
            text = format_time(text) if isinstance(text, datetime) else str(text)
            say_wrapped(text, f"{margin}{label:<14}")


def _print_trigger(view: View) -> None:
    from adf_triggers.files.yaml_writer import to_yaml
    from adf_triggers.kinds.local_time import local
    from adf_triggers.model.times import format_time

    zone, waiting = view["timeZone"], view["waiting"]
    firings = (f"{format_time(time)}  {local(time, zone):%a %H:%M} {zone}" for time in view["nextRuns"])
    _print_fields(
        {
            "Trigger": f"{view['name']} ({view['type']}{'' if view['owned'] else ', not of this stack'})",
            "State": view["state"],
            "Why": view["reason"],
            "Fires": view["when"],
            "Next": "\n".join(firings),
            "Waiting": waiting and f"{counted(len(waiting), 'window')}, from {format_time(waiting[0]['windowStart'])}",
            "Waits for": "\n".join(view["waitsFor"]),
            "Subscription": view["subscription"],
            "Pending": view["pending"] or None,
            "Folder": view["folder"],
            "Modified": view["lastModified"],
        }
    )
    say(f"\nDefinition\n{indent(to_yaml(view['definition']), '  ')}")
    say("Latest runs" if view["runs"] else "It has no runs.")
    if view["runs"]:
        print_runs(view["runs"])


def _print_run(view: View) -> None:
    labels = {"id": "Run", "trigger": "Trigger", "type": "Type", "time": "Time", "due": "For", "status": "Status"}
    _print_fields(
        {label: view[key] for key, label in labels.items()}
        | {
            "Type": origin(view),
            "Waits for": "\n".join(view["waitsFor"]),
            "Message": view["message"],
            "Payload": view["payload"],
        }
    )
    for run in view["pipelineRuns"]:
        say_wrapped(f"\nPipeline {run['pipeline']}: {outcome(run)} (run {run['id']})")
        _print_fields({"Parameters": run["parameters"]}, "  ")
        for activity in run["activities"]:
            say(f"  {activity['name']} ({activity['type']}): {outcome(activity)}")
            _print_fields({key.capitalize(): activity[key] for key in ("input", "output", "error")}, "    ")


def outcome(view: View) -> str:
    return str(view["status"]) + ("" if view["seconds"] is None else f" in {duration(view['seconds'])}")

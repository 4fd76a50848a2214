"""`runs`: what has run, for which firing, and how it ended."""

import json
from collections.abc import Sequence
from datetime import timedelta
from typing import TYPE_CHECKING, Annotated, Any

import typer

from adf_triggers.cli.ages import resolved, time_or_age
from adf_triggers.cli.listing import Everything
from adf_triggers.cli.options import Json, Stack
from adf_triggers.cli.output import print_json, print_table, say, terminal_width
from adf_triggers.cli.session import operate
from adf_triggers.model.names import same_name

if TYPE_CHECKING:
    from adf_triggers.operations.deployed import Deployed

_STATUSES = ("Succeeded", "Failed", "Cancelled", "Skipped", "InProgress", "Waiting", "WaitingOnDependency", "Uncertain")
_WEEK = timedelta(days=7)
_PAYLOAD_WIDTH = 100


def _status(text: str) -> str:
    from adf_triggers.operations.runs import spelled

    if not (found := next((status for status in _STATUSES if same_name(status, spelled(text.lower()))), None)):
        raise typer.BadParameter(f"choose from {', '.join(_STATUSES)}")
    return found


def runs(
    name: Annotated[str | None, typer.Argument(help="One trigger. Default: all, and manual runs too.")] = None,
    pipeline: Annotated[str | None, typer.Option(metavar="NAME", help="Only runs of this pipeline.")] = None,
    since: Annotated[
        Any, time_or_age("--from", "--since", text="A time, or an age such as 2h. Default: 7d; with NAME, 45d.")
    ] = None,
    until: Annotated[Any, time_or_age("--to", "--until", text="Only runs before this time or age.")] = None,
    status: Annotated[
        list[str] | None, typer.Option(parser=_status, metavar="WORD", help="Such as Failed. Repeatable.")
    ] = None,
    closed: Annotated[
        bool, typer.Option("--closed", help="Add the firings that a calendar turned away, as --status Skipped does.")
    ] = False,
    everything: Everything = False,
    stack: Stack = None,
    as_json: Json = False,
) -> None:
    """List runs, oldest first. The status is how a firing's pipelines ended, not just whether they began."""
    from adf_triggers.azure.service import RETENTION
    from adf_triggers.model.times import format_time
    from adf_triggers.operations.runs import view
    from adf_triggers.reporting import overview

    async def work(deployed: "Deployed") -> None:
        now = deployed.stack.now
        end = resolved(until, now) if until is not None else None
        start = resolved(since, now) if since is not None else (end or now) - (RETENTION if name else _WEEK)
        if end and end < start:
            raise typer.BadParameter("--to is before --from")
        names = [name] if name else overview.all_names(deployed, everything=everything)
        found = [
            view(deployed, run)
            for run in await overview.runs_of(
                deployed, names, start, manual=not name, turned_away=closed or "Skipped" in (status or ())
            )
            if not (end and run.time >= end) and (not status or run.status in status)
            if not pipeline or any(same_name(one["pipelineName"], pipeline) for one in run.pipeline_runs)
        ]
        if as_json:
            print_json(found)
        elif found:
            print_runs(found)
        else:
            say(f"No such runs since {format_time(start)}. The service keeps runs for at most {RETENTION.days} days.")

    operate(stack, work, about=[name] if name else None, looks=True)


def print_runs(views: Sequence[dict[str, Any]]) -> None:
    print_table(
        ["TIME", "TRIGGER", "TYPE", "STATUS", "RUN", "PIPELINES", "FOR"],
        (
            [
                *(view["time"], view["trigger"], origin(view), view["status"], view["id"]),
                ", ".join(one["pipeline"] for one in view["pipelineRuns"]),
                None if terminal_width() and _is_on_time(view) else cause(view),
            ]
            for view in views
        ),
        wrap=["PIPELINES", "FOR"],
        notes=["FOR"],
        spare=["TYPE", "PIPELINES"],
    )


def _is_on_time(view: dict[str, Any]) -> bool:
    """Then its time says what it was for."""
    from adf_triggers.model.times import parse_time

    return bool(view["due"]) and abs(view["time"] - parse_time(view["due"])) < timedelta(minutes=1)


def origin(view: dict[str, Any]) -> str:
    """A run's type in words. Scripts know the type of a catch-up by an older name, which JSON keeps."""
    from adf_triggers.operations.runs import MADE_UP

    return "catch-up" if view["type"] == MADE_UP else str(view["type"])


def cause(view: dict[str, Any]) -> str | None:
    """What a run was for, in a line."""
    payload = view["payload"]
    if isinstance(payload, dict) and "subject" in payload:
        blob = str(payload["subject"]).removeprefix("/blobServices/default/containers/")
        if blob != payload["subject"]:
            return blob.replace("/blobs/", "/", 1)
        payload = {key: payload[key] for key in ("subject", "data") if key in payload}
    text = view["due"] if payload is None else json.dumps(payload, ensure_ascii=False)
    return text and (text if len(text) <= _PAYLOAD_WIDTH else f"{text[: _PAYLOAD_WIDTH - 1]}…")

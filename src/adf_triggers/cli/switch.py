"""`start`, `stop`, `pause` and `resume`."""

from typing import TYPE_CHECKING, Annotated, Any

import typer

from adf_triggers.cli.options import DryRun, Json, Stack, Yes
from adf_triggers.cli.output import print_json, say, warn
from adf_triggers.cli.session import confirmation, operate
from adf_triggers.operations.consent import counted

if TYPE_CHECKING:
    from adf_triggers.operations.deployed import Deployed

Names = Annotated[list[str] | None, typer.Argument(metavar="[NAME]...", help="Names, or globs such as 'sales-*'.")]
Pipeline = Annotated[
    str | None, typer.Option("--pipeline", metavar="NAME", help="The triggers that run this pipeline.")
]
All = Annotated[bool, typer.Option("--all", help="All of the stack's own triggers.")]
Reason = Annotated[
    str | None,
    typer.Option("--reason", metavar="TEXT", help="Why. `history` keeps it, and `list` shows it while they are off."),
]
AtOnce = Annotated[int, typer.Option("--parallel", min=1, metavar="COUNT", help="How many firings may run at a time.")]
Done = Annotated[
    list[str] | None,
    typer.Option("--done", metavar="FAILED=RUN", help="A failed run, and the manual run that did its work."),
]

_DONE = {"start": "started", "stop": "stopped", "pause": "paused", "resume": "resumed"}
_LONGEST_REASON = 200


def start(
    names: Names = None, pipeline: Pipeline = None, all_: All = False, reason: Reason = None,
    dry_run: DryRun = False, yes: Yes = False, stack: Stack = None, as_json: Json = False,
) -> None:  # fmt: skip
    """Start triggers, upstream ones first, whatever stopped them. A lost event subscription is restored."""
    _switch(stack, dry_run, yes, as_json, "start", names or [], pipeline, all_, reason)


def stop(
    names: Names = None, pipeline: Pipeline = None, all_: All = False, reason: Reason = None,
    dry_run: DryRun = False, yes: Yes = False, stack: Stack = None, as_json: Json = False,
) -> None:  # fmt: skip
    """Stop triggers until someone starts them. Firings and events meanwhile are dropped; windows catch up."""
    _switch(stack, dry_run, yes, as_json, "stop", names or [], pipeline, all_, reason)


def pause(
    names: Names = None, pipeline: Pipeline = None, all_: All = False, reason: Reason = None,
    dry_run: DryRun = False, yes: Yes = False, stack: Stack = None, as_json: Json = False,
) -> None:  # fmt: skip
    """Stop running triggers and keep their events for `resume`. --all also holds the triggers deployed later."""
    _switch(stack, dry_run, yes, as_json, "pause", names or [], pipeline, all_, reason)


def resume(
    names: Names = None, pipeline: Pipeline = None, all_: All = False, reason: Reason = None,
    discard: Annotated[bool, typer.Option("--discard", help="Drop held events and missed firings.")] = False,
    catch_up: Annotated[bool, typer.Option("--catch-up", help="Also run the schedule firings of the pause.")] = False,
    done: Done = None, at_once: AtOnce = 1,
    dry_run: DryRun = False, yes: Yes = False, stack: Stack = None, as_json: Json = False,
) -> None:  # fmt: skip
    """Undo a pause or a tripped breaker, and run what is pending. A trigger that was plainly stopped stays so.

    After a trip, the failed run is run again first, and the trigger starts only if that succeeds.
    """
    from adf_triggers.model.resource_id import GUID

    if discard and catch_up:
        raise typer.BadParameter("--discard and --catch-up say opposite things")
    pairs = [[run_id.strip() for run_id in one.split("=")] for one in done or []]
    if not all(len(pair) == 2 and all(map(GUID.fullmatch, pair)) for pair in pairs):
        raise typer.BadParameter("--done takes the ids of two pipeline runs, as FAILED=RUN")
    options = discard, catch_up, at_once, dict(pairs)
    _switch(stack, dry_run, yes, as_json, "resume", names or [], pipeline, all_, reason, *options)


def _switch(stack: str | None, dry_run: bool, yes: bool, as_json: bool, *fields: Any) -> None:
    from adf_triggers.operations import selection, status

    order = selection.Order(*fields)
    if order.everything == bool(order.patterns or order.pipeline):
        raise typer.BadParameter("choose triggers either by names, globs and --pipeline, or with --all")
    if len(order.reason or "") > _LONGEST_REASON:
        raise typer.BadParameter(f"--reason takes at most {_LONGEST_REASON} characters")

    async def work(deployed: "Deployed") -> None:
        statuses = await status.statuses(deployed, selection.select(deployed, order))
        results = {one.name: selection.left_alone(order, one) for one in statuses}
        chosen = [one for one in statuses if not results[one.name]]
        plans = await selection.pending(deployed, order, chosen if dry_run or order.verb == "resume" else [])
        failures = {}
        if dry_run:
            for name, question in (await selection.questions(deployed, order, chosen)).items():
                if question:
                    warn(f"{name}: {question}")
        else:
            for name, plan in plans.items():
                if plan:
                    warn(f"{name}: {plan}")
            failures = await selection.carry_out(deployed, order, chosen, confirmation(yes))

        def view(name: str) -> dict[str, str | None]:
            if name in failures:
                return {"name": name, "result": "failed", "detail": deployed.project.mask(str(failures[name]))}
            if results[name]:
                return {"name": name, "result": "left alone", "detail": results[name]}
            result = f"would be {_DONE[order.verb]}" if dry_run else _DONE[order.verb]
            return {"name": name, "result": result, "detail": (plans[name] if dry_run else order.reason) or None}

        views = list(map(view, results))
        if as_json:
            print_json(views)
        for one in views:
            if one["result"] == "failed":
                warn(f"{one['name']}: {one['detail']}")
            elif not as_json:
                say(": ".join(filter(None, one.values())))
        if (
            order.everything
            and order.verb == "pause"
            and deployed.stack.store.ledger.freeze
            and not (dry_run or as_json)
        ):
            say("Triggers that are deployed from now on wait too, until `adf-triggers resume --all`.")
        if failures:
            warn(f"{counted(len(failures), 'trigger')} could not be {_DONE[order.verb]}.")
            raise typer.Exit(1)

    operate(stack, work, about=order.patterns or None)

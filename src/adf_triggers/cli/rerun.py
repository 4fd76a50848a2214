"""`rerun` and `cancel`."""

from typing import TYPE_CHECKING, Annotated

import typer

from adf_triggers.cli.options import Json, Stack
from adf_triggers.cli.output import print_json, say, warn
from adf_triggers.cli.run import Watch, attend
from adf_triggers.cli.session import operate
from adf_triggers.operations.consent import command

if TYPE_CHECKING:
    from adf_triggers.operations.deployed import Deployed

Subject = Annotated[
    str, typer.Argument(metavar="RUN|NAME", help="The id of a trigger run or of a pipeline run, or a trigger's name.")
]


def rerun(
    subject: Subject,
    last: Annotated[bool, typer.Option("--last", help="The trigger's last run, whatever its result.")] = False,
    from_failure: Annotated[bool, typer.Option("--from-failure", help="Begin at the activities that failed.")] = False,
    activity: Annotated[str | None, typer.Option("--from", metavar="ACTIVITY", help="Begin at this activity.")] = None,
    watch: Watch = False,
    stack: Stack = None,
    as_json: Json = False,
) -> None:
    """Run a run again, for the same scheduled time, window or event."""
    from adf_triggers.model.times import format_time
    from adf_triggers.operations import reruns
    from adf_triggers.reporting import overview

    if from_failure and activity:
        raise typer.BadParameter("give --from-failure or --from, not both")

    async def work(deployed: "Deployed") -> None:
        if last:
            run = await overview.last_run(deployed, subject)
            warn(f"The last run of {run.trigger} is {run.id}, at {format_time(run.time)}: {run.status}.")
        else:
            _refuse_name(deployed, subject, "--last for its last run")
            run = await overview.find_run(deployed, subject, acting=True)
        made = await (
            reruns.recover(deployed, run, activity) if from_failure or activity else reruns.rerun(deployed, run)
        )
        if not made:
            warn("The service has taken the window, and it waits for its turn or its dependencies.")
        views = [await attend(deployed, one, watch=watch, quietly=as_json) for one in made]
        if as_json:
            print_json(views)
        if watch and any(view["status"] != "Succeeded" for view in views):
            raise typer.Exit(1)

    operate(stack, work, about=[subject])


def cancel(
    subject: Subject,
    all_: Annotated[bool, typer.Option("--all", help="All the trigger's runs that are going or waiting.")] = False,
    stack: Stack = None,
    as_json: Json = False,
) -> None:
    """Cancel a run with the pipelines that it has called, or a window that is waiting."""
    from adf_triggers.operations import reruns
    from adf_triggers.reporting import overview

    async def work(deployed: "Deployed") -> None:
        if all_:
            cancelled = await reruns.cancel_all(deployed, lambda: overview.unended_runs(deployed, subject))
        else:
            _refuse_name(deployed, subject, "--all for all its runs")
            cancelled = await reruns.cancel(deployed, await overview.find_run(deployed, subject, acting=True))
        if as_json:
            print_json([{"id": one} for one in cancelled])
        else:
            say("\n".join(f"Cancelled {one}" for one in cancelled) or f"No run of {subject} is going or waiting.")
        if all_ and (known := deployed.known(subject)).running:
            warn(f"{known.title} is still on, and will fire again. To hold it: `{command('pause', known.title)}`.")

    operate(stack, work, about=[subject])


def _refuse_name(deployed: "Deployed", subject: str, advice: str) -> None:
    if subject in deployed.owned:
        raise typer.BadParameter(f"{subject} is a trigger, not a run; add {advice}")

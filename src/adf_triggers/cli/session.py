"""What the commands that talk to Azure share: connecting, notices, and asking for consent."""

import sys
from collections.abc import Awaitable, Callable, Collection
from typing import TYPE_CHECKING, TypeVar

import typer

from adf_triggers.cli.options import open_project
from adf_triggers.cli.output import printable, warn
from adf_triggers.model.findings import UserError
from adf_triggers.model.names import ByName
from adf_triggers.operations.consent import Confirm, agree, refuse

if TYPE_CHECKING:
    from adf_triggers.operations.deployed import Deployed

T = TypeVar("T")


def operate(
    stack: str | None,
    work: "Callable[[Deployed], Awaitable[T]]",
    *,
    about: Collection[str] | None = None,
    looks: bool = False,
) -> T:
    """Do some work on a deployed stack. A mistake in a trigger's file must not keep anyone from stopping it.

    `about` are the only triggers that it concerns, as they were typed. Work that `looks` changes nothing.
    """
    import asyncio

    from adf_triggers.operations.deployed import open_deployed

    project = open_project(stack)

    async def connected() -> T:
        async with open_deployed(project, lambda notice: warn(str(notice)), about) as deployed:
            if looks:
                deployed.service.look_only()
            if any(finding.severity == "error" for finding in project.findings):
                warn("The files have errors, so some triggers are known only from Azure. See `adf-triggers check`.")
            return await work(await _with_deployed_days(deployed))

    try:
        return asyncio.run(connected())
    except UserError as error:
        raise UserError(project.mask(str(error))) from None


async def _with_deployed_days(deployed: "Deployed") -> "Deployed":
    from adf_triggers.operations.deployed import Deployed
    from adf_triggers.runtimes.wrapper.deployed_days import FactoryWithDays, holiday_wrappers

    stack = deployed.stack
    if not (wrappers := await holiday_wrappers(stack.service, stack.store.ledger, deployed.live)):
        return deployed
    stack.factory = factory = FactoryWithDays(stack.service, wrappers)
    return Deployed(
        deployed.project, stack, ByName((key, factory.with_days(live)) for key, live in deployed.live.items())
    )


def confirmation(yes: bool) -> Confirm:
    def ask(question: str) -> None:
        if not typer.confirm(f"{printable(question)} Go ahead?", err=True):
            raise UserError("Nothing was done.")

    return agree if yes else ask if sys.stdin and sys.stdin.isatty() else refuse

"""All that the program learns and decides before it registers anything. Only here may it refuse."""

import asyncio
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cached_property

import pulumi

from adf_triggers.azure.client import Client
from adf_triggers.azure.clouds import STORAGE_AUDIENCE
from adf_triggers.azure.service import Service
from adf_triggers.deploy.assessment import Assessment, Engine, assess
from adf_triggers.deploy.finisher import Finisher
from adf_triggers.deploy.surroundings import read_surroundings
from adf_triggers.kinds.specs import EventSpec
from adf_triggers.ledger.format import digest
from adf_triggers.ledger.record import Record
from adf_triggers.ledger.store import Store
from adf_triggers.model.declared import Project
from adf_triggers.model.fields import Json
from adf_triggers.model.findings import UserError, raise_errors
from adf_triggers.model.names import ByName
from adf_triggers.model.times import format_time
from adf_triggers.planning.wanted import from_files, target
from adf_triggers.rules.run import check_project
from adf_triggers.runtimes.factory import Factory
from adf_triggers.runtimes.interface import Live
from adf_triggers.runtimes.services import service_at
from adf_triggers.runtimes.stack import Notice, Stack

from . import preflight
from .config import is_destroying, removals_given
from .inventory import Inventory, take_inventory
from .lifetime import close_at_end
from .provider import invoke
from .state import ACTION_GROUP, ALERT_RULE, STASH, WORKFLOW, State, stack_name
from .strangers import refuse_harmful_destroy

_GRANT_PATIENCE = 35 * 60


@dataclass(frozen=True)
class Survey(Assessment):
    deployer: str
    """The object id of whoever runs this."""
    state: State
    inventory: Inventory
    site: "Site"

    @cached_property
    def owners(self) -> ByName[Record]:
        return self.observed.owners()

    @property
    def absent(self) -> list[str]:
        """The ids of what we looked for and did not find."""
        sources = [key for key, found in self.surroundings.sources.items() if not found] + self.inventory.absent
        return sources if self.surroundings.service else [*sources, self.stack.service.id]

    def revision(self, live: Json | Live | None = None) -> str:
        """A mark that is new each time something needs writing again, and the same in a preview and its update."""
        etag = live.etag if isinstance(live, Live) else live["etag"] if live else ""
        return digest(self.stack.store.etag or format_time(self.observed.now), etag)


@dataclass(frozen=True)
class Site:
    """Where a deployment goes, signed in."""

    service: Service
    subscription: str
    deployer: str
    state: asyncio.Future[State]
    """The engine reads it while we read Azure."""
    finisher: Finisher
    destroying: bool
    is_removed: bool
    """It is destroyed, and the rest of the stack stays."""

    @property
    def client(self) -> Client:
        return self.service.client

    def open(self, project: Project, state: State, ledger: Json | None, live: ByName[Live]) -> Stack:
        def report(notice: Notice) -> None:
            (pulumi.log.info if notice.level == "info" else pulumi.log.warn)(project.mask(str(notice)))

        return Stack(self.service, Store(self.service, state.stack, ledger, from_files(project, live)), report)


@contextmanager
def masked(project: Project) -> Iterator[None]:
    try:
        yield
    except UserError as error:
        raise UserError(project.mask(str(error))) from None


def borrowing_client(parent: pulumi.Resource | None) -> Client:
    """Signed in with the token of that resource's provider."""

    async def borrow_token(audience: str) -> str:
        endpoint = {} if audience == client.cloud.audience else {"endpoint": audience.rstrip("/")}
        return str((await invoke("getClientToken", parent, **endpoint))["token"])

    client = Client(borrow_token)
    client.budget.on_wait = lambda seconds: pulumi.log.info(f"Waiting {seconds / 60:.0f} min for ARM's write limit.")
    return client


async def _sign_in(client: Client, project: Project) -> None:
    """Our token is fetched while the provider fetches its own."""
    await client.find_cloud(project.provider)
    with suppress(UserError):  # The provider's refusal says more, and otherwise the first call asks again.
        await client.token(client.cloud.audience)


def _refuse_mistakes(project: Project) -> None:
    if any(finding.severity == "error" for finding in project.findings):
        raise_errors(check_project(project))  # All at once, and with no need of Azure.


async def arrive(
    project: Project,
    parent: pulumi.Resource | None,
    state_at: Callable[[str], Awaitable[State]],
    *,
    is_removed: bool = False,
) -> Site:
    """`state_at` gives the part of Pulumi's state that belongs to a factory, by its id."""
    with masked(project):
        _refuse_mistakes(project)
        client, finisher = borrowing_client(parent), Finisher()
        close_at_end(client, finisher)
        finding = asyncio.ensure_future(_sign_in(client, project))
        try:
            caller = await invoke("getClientConfig", parent)
        finally:
            await finding  # A request that outlives the program ends in a traceback.
        subscription = caller["subscriptionId"]
        service = service_at(client, project.resource_id(target(project.settings), subscription))
        if not pulumi.runtime.is_dry_run():
            await asyncio.to_thread(finisher.take_turn, digest(client.cloud.arm, service.id.lower(), str(stack_name())))
    state, destroying = asyncio.ensure_future(state_at(service.id)), is_removed or is_destroying()
    return Site(service, subscription, caller["objectId"], state, finisher, destroying, is_removed)


async def survey(project: Project, site: Site) -> Survey:
    with masked(project):
        return await _survey(project, site)


async def _survey(project: Project, site: Site) -> Survey:
    _refuse_mistakes(project)
    service, subscription = site.service, site.subscription
    live, pipelines, surroundings, state = await asyncio.gather(
        Factory(service).all(),
        service.all("pipelines"),
        read_surroundings(project, service, subscription),
        site.state,
    )
    ledger = live.get(state.stack.ledger)
    stack = site.open(project, state, ledger.resource if ledger else None, live)
    stack.grant_patience = _GRANT_PATIENCE

    inventory = await take_inventory(project, stack, state, surroundings, subscription)
    engine = Engine(
        triggers=state.triggers.keys(),
        apps={one.name: _secrets_of(state, one.name) for one in state.all(WORKFLOW)},
        pipelines=state.pipelines,
        lineages=state.lineages,
        has_alerts=bool(state.all(ALERT_RULE) or state.all(ACTION_GROUP)),
        dropped_topics=inventory.dropped_topics,
        refusals=preflight.check(project, site, state, surroundings, inventory),
        deployer=site.deployer,
        removals=removals_given(),
        preview=pulumi.runtime.is_dry_run(),
        destroying=site.destroying,
    )
    assessed = await assess(project, stack, subscription, live, pipelines, surroundings, engine)
    found = Survey(**vars(assessed), deployer=site.deployer, state=state, inventory=inventory, site=site)
    if project.in_code != stack.store.stored.in_code:
        found.notes["in_code"] = project.in_code
    if site.destroying:
        await refuse_harmful_destroy(found)
    raise_errors(found.findings)
    preflight.refuse_taken_names(project, site, state, surroundings)
    if not engine.preview and any(isinstance(step.spec, EventSpec) for step in found.plan.steps.values()):
        await site.client.token(STORAGE_AUDIENCE)  # A sign-in by a fixed OIDC token is good for a few minutes only.
    return found


def _secrets_of(state: State, app: str) -> str:
    stash = state.get(STASH, app)
    return stash.outputs["input"].get("secrets", "") if stash else ""

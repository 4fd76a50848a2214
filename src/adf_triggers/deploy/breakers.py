"""What a trigger's wrapper calls in Azure: the triggers that its breaker stops and holds, and its gate's addresses."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from adf_triggers.azure import resources
from adf_triggers.azure.clouds import STORAGE_AUDIENCE
from adf_triggers.azure.errors import or_else
from adf_triggers.catchup import journal
from adf_triggers.kinds.specs import EventSpec, Spec
from adf_triggers.model.fields import Json
from adf_triggers.model.resource_id import ResourceId
from adf_triggers.planning.steps import Observed, Plan, Step
from adf_triggers.runtimes.stack import Stack
from adf_triggers.runtimes.wrapper.breaker import retargeted
from adf_triggers.runtimes.wrapper.overlap import RUN_ID
from adf_triggers.runtimes.wrapper.pipeline import Addresses, Target


@dataclass(frozen=True)
class Guarded:
    """A trigger that a breaker stops."""

    target: Target
    source: str
    """Where it takes events from, if it does."""


async def guarded_by(stack: Stack, step: Step, plan: Plan, observed: Observed) -> list[Guarded]:
    found = []
    for title in step.wanted.stops:
        own, other = plan.of_title(title), observed.live.get(title)
        for name, spec in [(one.name, one.spec) for one in own] or [
            (other.name, other.spec) if other else (title, Spec({}))
        ]:
            holds = []
            if isinstance(spec, EventSpec) and own and own[-1].wanted.trigger.catch_up != "none":
                key = journal.key_of(stack, own[-1].record)
                body = journal.body(stack, spec.source, key, title, journal.Route(held=True, filter=spec.filter))
                holds.append((journal.address(stack, spec.source, key), body))
            stop_url = await stack.service.url("triggers", name, "stop")
            found.append(Guarded(Target(stop_url, holds, stack.service.audience), spec.source))
    return found


def kept_wrapper(stack: Stack, live: Json | None, guarded: list[Guarded]) -> Json:
    """An old tumbling generation keeps the one that it has, but its breaker must stop the successor too."""
    return retargeted(live["properties"] if live else {}, [one.target for one in guarded], stack.client.cloud.audience)


async def addresses_for(stack: Stack, step: Step, plan: Plan, guarded: list[Guarded]) -> Addresses:
    """All but the storage addresses, which `with_storage` adds."""
    wanted, source = step.wanted, None
    if wanted.trigger.all:
        source = await or_else(resources.source(stack.client, step.spec.source), {403: None})
    addresses = Addresses(
        arm_audience=stack.client.cloud.audience,
        storage_audience=STORAGE_AUDIENCE,
        targets=[one.target for one in guarded],
        runs_url=await stack.service.url("queryPipelineRuns"),
        service_audience=stack.service.audience,
        run_url=await stack.service.url("pipelineruns", RUN_ID),
        source_url=source["properties"]["primaryEndpoints"]["blob"] if source else "",
    )
    return with_links(addresses, step, plan)


def with_links(addresses: Addresses, step: Step, plan: Plan) -> Addresses:
    """The records that it names, which takes no call."""

    def ids(titles: Sequence[str]) -> list[str]:
        return [plan.records[title].id for title in titles if title in plan.records]

    awaits, awaited_by = ids(step.wanted.trigger.awaits), ids(step.wanted.awaited_by)
    return replace(addresses, marker_owner=step.record.id, awaits=awaits, awaited_by=awaited_by)


def with_storage(addresses: Addresses, stack: Stack, step: Step, markers_url: str) -> Addresses:
    """An account that is still to be made, or that we may not read, has an address like that of our own."""
    if step.wanted.trigger.all and not addresses.source_url:
        own, other = (ResourceId(one).name.lower() for one in (stack.account_id, step.spec.source))
        addresses = replace(addresses, source_url=markers_url.rpartition("/")[0].replace(f"/{own}", f"/{other}", 1))
    return replace(addresses, markers_url=markers_url)

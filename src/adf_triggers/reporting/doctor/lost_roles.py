"""Whether the identities that the deployed triggers rely on still have their roles."""

from adf_triggers.access import roles
from adf_triggers.access.needs import Cast, Principal, Use, console_of, for_runs, for_topics, met
from adf_triggers.access.topics import Topic
from adf_triggers.azure import resources
from adf_triggers.azure.errors import or_else
from adf_triggers.azure.together import each
from adf_triggers.kinds.blob import BlobSpec
from adf_triggers.model.names import ByName
from adf_triggers.model.resource_id import ResourceId
from adf_triggers.model.settings import Storage
from adf_triggers.operations.deployed import Deployed
from adf_triggers.reporting.doctor.problem import REFRESH, Problem
from adf_triggers.reporting.observation import Observation


async def lost_roles(deployed: Deployed, observations: list[Observation]) -> list[Problem]:
    """Raises AzureError where the caller may not read role assignments."""
    stack, project, client = deployed.stack, deployed.project, deployed.stack.client
    titles = {one.record.id: one.title.lower() for one in observations}
    uses = ByName((one.title, _use(one, titles)) for one in observations if one.known.lives)
    kept = {use.source.lower() for use in uses.values() if use.keeps_events} & {*stack.keeping.by_identity}
    topics = await each(
        kept, lambda one: (resources.system_topic if Storage.is_id(one) else resources.source)(client, one)
    )
    cast = Cast(
        Principal("the deployer", None),
        resources.principal_of(await stack.service.describe()),
        await console_of(project, stack),
        {source: Topic(live, is_ours=False) for source, live in topics.items() if live},
        deployed.live,
    )
    needs = [*for_runs(uses, project.settings, stack, cast), *for_topics(stack, cast)]
    present = await met(stack, [*dict.fromkeys(needs)], cast.deployer)
    lacking = {(need.trigger, need): need for need in needs if need not in present}.values()
    # `met` takes what the caller may not see for absent, which here would be a false alarm.
    for need in dict.fromkeys(lacking):
        if need.role == roles.SYNAPSE_PUBLISHER:
            await roles.may_publish(stack, need.principal.id or "")
        else:
            await or_else(resources.role_assignments(client, need.scope), {404: None})
    fix = "adf-triggers grants" if project.settings.grants == "external" else REFRESH
    return [
        Problem(
            "missing-grant",
            need.trigger,
            f"{need.principal.who} lacks {need.role.actions[0] if need.role.is_custom else need.role.name} on "
            f"{ResourceId(need.scope).name}, so {need.otherwise}.",
            fix,
        )
        for need in lacking
    ]


def _use(observation: Observation, titles: dict[str, str]) -> Use:
    known, record = observation.known, observation.record
    return Use(
        title=known.title,
        source=known.spec.source,
        keeps_events=record.keeps_events,
        gate=record.policy.gate,
        container=known.spec.written_prefix.partition("/")[0] if isinstance(known.spec, BlobSpec) else "",
        expects=bool(record.policy.expect and record.enabled),
        stops=[titles[key] for key in record.policy.stops if key in titles],
        is_app=known.is_app and bool(known.pipelines),
        app=known.lives[-1] if known.is_app else None,
    )

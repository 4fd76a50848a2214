"""The checks that need Azure: what exists, what is registered, and what the deployer may do."""

from collections.abc import Iterator

from adf_triggers.azure import resources
from adf_triggers.azure.together import each
from adf_triggers.deploy.surroundings import Surroundings
from adf_triggers.model.declared import Project
from adf_triggers.model.fields import Json
from adf_triggers.model.findings import Finding
from adf_triggers.model.names import ByName, is_among, same_name
from adf_triggers.model.resource_id import ResourceId
from adf_triggers.planning.steps import Observed, Plan
from adf_triggers.planning.wanted import target
from adf_triggers.rules.facts import Facts
from adf_triggers.runtimes.interface import Live
from adf_triggers.runtimes.stack import Stack

GRANT_RULE = "source-grant"


def facts(stack: Stack, live: ByName[Live], pipelines: list[Json], surroundings: Surroundings) -> Facts:
    heads = {record.head.key: record.title for record in stack.store.ledger.records.values() if record.head}
    is_unread = any(pipeline.get("isUnread") for pipeline in pipelines)  # The caller may see only their names.
    return Facts(
        pipelines=None if is_unread else {pipeline["name"]: pipeline["properties"] for pipeline in pipelines},
        triggers={heads.get(key, trigger.name): trigger.resource["properties"] for key, trigger in live.items()},
        sources={key: found for key, found in surroundings.sources.items() if found},
        missing_grants=surroundings.forbidden,
        subscription=ResourceId(stack.service.id).subscription.name,
    )


def expected_pipelines(project: Project, live: list[Json]) -> tuple[list[Json], list[Finding]]:
    """The pipelines as the update may find them, once other tools and resources have written theirs.

    A preview judges by these, and warns of what is not there yet. The update judges by what it finds.
    """
    found, warnings = ByName((one["name"], one) for one in live), []
    unpublished = {} if project.settings.publishes_pipelines else project.pipelines or {}
    files = ByName(unpublished)
    for declared in project.triggers.values():
        for name, given in declared.trigger.runs:
            key, present = name.lower(), found.get(name, {}).get("properties")
            if key in project.coming:
                promised: Json = {parameter: {"defaultValue": None} for parameter in given}
            elif key in files and isinstance(parameters := files[key].properties.get("parameters") or {}, dict):
                promised = parameters
            else:
                continue
            has = (present or {}).get("parameters") or {}
            new = {one: entry for one, entry in promised.items() if not is_among(one, has)}
            passed = sorted(one for one in given if is_among(one, new))
            if present is None or passed:
                found[key] = {"name": name, "properties": (present or {}) | {"parameters": has | new}}
                lack = "is not in the factory" if present is None else f"does not take {', '.join(passed)}"
                message = f"the pipeline {name!r} {lack} yet. The update is refused unless that is published first."
                warnings.append(Finding("pipeline-missing", "warning", message, declared.name, declared.locate("run")))
    return list(found.values()), warnings


def relevant(findings: list[Finding], plan: Plan) -> list[Finding]:
    """A missing grant matters only on the sources that this deploy touches, so that a reader can preview."""
    repaired = {repair.record_id for repair in plan.repairs}
    sources = {step.spec.source for step in plan.steps.values() if step.writes or step.record.id in repaired}
    touched = {step.wanted.title for step in plan.steps.values() if step.spec.source in sources}
    return [finding for finding in findings if finding.rule != GRANT_RULE or finding.trigger in touched]


async def removals(stack: Stack, plan: Plan, observed: Observed) -> list[Finding]:
    """Leaving a source takes the same grant as coming to it."""
    leaving = {
        key: live.spec.source
        for key, live in observed.live.items()
        if key in observed.managed and key not in plan.released
        if key not in plan.steps or not same_name(plan.steps[key].spec.source, live.spec.source)
    }
    allowed = await each(
        set(leaving.values()) - {""}, lambda source: resources.may(stack.client, source, resources.SUBSCRIBE_ACTION)
    )
    advice = "Ask for the role EventGrid EventSubscription Contributor there."
    return [
        Finding(GRANT_RULE, "error", f"you may not remove its subscription from {source}. {advice}", key)
        for key, source in leaving.items()
        if allowed.get(source) is False
    ]


def missing(project: Project, stack: Stack, surroundings: Surroundings, subscription: str) -> list[Finding]:
    found = _missing(project, stack, surroundings, subscription)
    return [Finding(rule, "error", message, None, project.locate_setting(key)) for rule, key, message in found]


def _missing(
    project: Project, stack: Stack, surroundings: Surroundings, subscription: str
) -> Iterator[tuple[str, str, str]]:
    settings, service = project.settings, stack.service
    group = settings.resource_group
    for key, given in ((service.setting, service.id), ("resourceGroup", group and group.id)):
        if given and not same_name(ResourceId(given).subscription.name, subscription):
            advice = f"Set azure-native:subscriptionId to {given.split('/')[2]}."
            yield "missing-resource", key, f"{given} is not in the provider's subscription, {subscription}. {advice}"

    named = [*settings.storage.values(), *settings.topics.values()]
    made = {project.resource_id(found, subscription).lower() for found in named if found.name}
    absent = [("storage", key) for key, found in surroundings.sources.items() if not found and key not in made]
    absent += [(service.setting, service.id)] if not target(settings).name and not surroundings.service else []
    if settings.identity and settings.identity.id and not surroundings.identity:
        absent.append(("identity", settings.identity.id))
    for key, given in absent:
        yield "missing-resource", key, f"{given} does not exist. Correct the id, or give `name` to create it."

    for where, namespace in surroundings.unregistered:
        command = f"az provider register --namespace {namespace} --subscription {where.rpartition('/')[2]} --wait"
        yield "provider-registration", service.setting, f"Event triggers need {namespace} registered. Run `{command}`."

    triggers = {name: found.trigger for name, found in project.triggers.items()}
    acting = [name for name, one in triggers.items() if one.gate or one.stop_on_failure or one.expect]
    keys = f"`once`, `all`, `after`, `overlap`, `stopOnFailure` and `expect` off {', '.join(acting)}"
    if acting and surroundings.service and not resources.principal_of(surroundings.service):
        advice = f"Turn on its system-assigned identity, or take {keys}."
        yield "factory-identity", service.setting, f"The {service.noun} has no identity of its own. {advice}"
    properties = (surroundings.service or {}).get("properties") or {}
    sealed = (properties.get("managedVirtualNetworkSettings") or {}).get("preventDataExfiltration")
    if acting and settings.workspace and (sealed or properties.get("publicNetworkAccess") == "Disabled"):
        cause = "exfiltration protection" if sealed else "no public network access"
        advice = f"Take {keys}."
        yield "workspace-network", "workspace", f"The workspace has {cause}, which bars their Web activities. {advice}"

"""Judging a destroy: what would go with the stack although it is not the stack's own, or has yet to run."""

import asyncio
from typing import TYPE_CHECKING

from adf_triggers.azure import resources
from adf_triggers.azure.locks import locks_at
from adf_triggers.deploy.deletions import foreign_subscriptions
from adf_triggers.deploy.removals import holding_events, how_to_consent, some_of
from adf_triggers.kinds.body import bindings
from adf_triggers.model.fields import Json
from adf_triggers.model.findings import UserError
from adf_triggers.model.names import is_among, same_name
from adf_triggers.model.settings import LEDGER_PREFIX, Storage
from adf_triggers.planning.callers import pipeline_calls
from adf_triggers.planning.publishing import PREFIX
from adf_triggers.runtimes.wrapper.binding import is_wrapper

from .state import ACCOUNT, FACTORY, GROUP, TOPIC

if TYPE_CHECKING:
    from .survey import Survey

_ENTITIES = {
    "linkedservices": "linked-service",
    "datasets": "dataset",
    "dataflows": "data-flow",
    "integrationRuntimes": "integration-runtime",
}


async def refuse_harmful_destroy(survey: "Survey") -> None:
    state, stack = survey.state, survey.stack
    named = await resources.listed(stack.client, f"/subscriptions/{survey.subscription}")
    doomed = [one for one in named if _is_doomed(survey, one)]
    made = [one.azure_name for one in state.all(GROUP) if one not in survey.inventory.left]
    groups = [f"/subscriptions/{survey.subscription}/resourceGroups/{name}" for name in made]
    sources = [one["id"] for one in doomed if one["type"].lower().endswith(("/storageaccounts", "/topics"))]

    listening = {live.spec.source for key, live in survey.observed.live.items() if _owns(survey, key)} - {""}
    for where in {*groups, stack.service.scope, *listening, *(one["id"] for one in doomed)}:
        for lock in await locks_at(stack.client, where, inside=where in groups):
            raise UserError(f"Nothing was deleted: {lock} bars it. Lift it with `{lock.lift}`, and destroy again.")

    held = await foreign_subscriptions(stack, survey.observed, sources)
    if state.all(FACTORY):
        held += await _in_factory(survey)
    else:
        _refuse_pipelines_in_use(survey)
    for group in groups:
        inside = await resources.listed(stack.client, group)
        held += [_label(one) for one in inside if not await _goes_anyway(survey, one, sources)]
    losses = {
        "also delete what is not the stack's own: {}. Move or delete that first.": held,
        "lose the held events of {}. `adf-triggers resume` runs them.": await holding_events(
            stack, survey.plan, survey.observed
        ),
    }
    unasked = {loss: [one for one in labels if not survey.consent.covers(one)] for loss, labels in losses.items()}
    if lost := [label for labels in unasked.values() for label in labels]:
        said = " It would ".join(loss.format(some_of(labels)) for loss, labels in unasked.items() if labels)
        way_out = how_to_consent(lost, "up" if survey.site.is_removed else "destroy")
        raise UserError(f"Nothing was deleted. Destroying it would {said} {way_out}")


def _owns(survey: "Survey", trigger: str) -> bool:
    known = trigger in survey.observed.managed or trigger in survey.owners
    return (known and trigger not in survey.plan.released) or trigger == survey.state.stack.ledger


def _label(resource: Json) -> str:
    return f"{resource['type'].rpartition('/')[2].lower()}/{resource['name']}"


def _is_doomed(survey: "Survey", resource: Json) -> bool:
    """Whether it is the stack's own. An account that has left the settings still bears the stack's tag."""
    if _is_elsewhere_in_stack(survey, resource):
        return False
    if same_name(resource["type"], Storage.arm_type):
        recorded = survey.state.get(ACCOUNT, resource["name"])
        interrupted = same_name(resource["id"], survey.stack.own_account_id)
        return interrupted or (recorded is not None and recorded not in survey.inventory.left)
    is_factory = same_name(resource["id"], survey.stack.service.id) and bool(survey.state.all(FACTORY))
    is_topic = survey.state.get(TOPIC, resource["name"]) and resource["id"].lower() in survey.surroundings.sources
    return is_factory or bool(is_topic) or resources.owner_of(resource) == str(survey.state.stack)


def _is_elsewhere_in_stack(survey: "Survey", resource: Json) -> bool:
    """Whether another factory of the stack or the program itself made it. The state has no ids, so ETags must agree."""
    kind, name = resource["type"].rpartition("/")[2].lower(), resource["name"].lower()
    return any(
        one.azure_name.lower() == name
        and kind.startswith(one.type.rpartition(":")[2].lower()[:-1])
        and ("/" not in resource["type"].partition("/")[2] or one.outputs.get("etag") == resource.get("etag"))
        for one in survey.state.others
    )


async def _goes_anyway(survey: "Survey", resource: Json, sources: list[str]) -> bool:
    if _is_elsewhere_in_stack(survey, resource):
        return not survey.site.is_removed
    if _is_doomed(survey, resource) or not resource["type"].lower().endswith("/systemtopics"):
        return _is_doomed(survey, resource)
    client = survey.stack.client  # Event Grid makes these by itself, and they belong to their source.
    topic = await client.find(client.url(resource["id"], resources.EVENT_GRID_VERSION))
    return not topic or is_among(topic["properties"]["source"], sources)


async def _in_factory(survey: "Survey") -> list[str]:
    observed = survey.observed
    theirs = [live for key, live in observed.live.items() if not _owns(survey, key)]
    # Another stack's ledger and wrappers stand for its triggers, and mean nothing without them.
    labels = [live.name for live in theirs if not live.name.startswith(LEDGER_PREFIX)]
    labels += [
        PREFIX + live["name"]
        for key, live in observed.pipelines.items()
        if key not in survey.publishing.owned and not is_wrapper(key) and not _is_elsewhere_in_stack(survey, live)
    ]
    listings = await asyncio.gather(*map(survey.stack.service.all, _ENTITIES))
    return labels + [
        f"{noun}/{one['name']}"
        for noun, listed in zip(_ENTITIES.values(), listings, strict=True)
        for one in listed
        if not _is_elsewhere_in_stack(survey, one)
    ]


def _refuse_pipelines_in_use(survey: "Survey") -> None:
    """The factory stays, and the service would refuse half way to delete a pipeline that others run."""
    observed, owned = survey.observed, survey.publishing.owned
    callers = {live.name: bindings(live.spec.body) for key, live in observed.live.items() if not _owns(survey, key)}
    theirs = {name.lower() for calls in callers.values() for name, _ in calls}
    callers |= {
        PREFIX + live["name"]: pipeline_calls(live["properties"])
        for key, live in observed.pipelines.items()
        if key not in owned and (key in theirs or not is_wrapper(key))
    }
    for caller, calls in callers.items():
        if used := next((name for name, _ in calls if name.lower() in owned), None):
            raise UserError(
                f"Nothing was deleted. {caller} is not the stack's own, and runs its pipeline {used!r}. Change that "
                "first, or leave the pipelines behind by deploying once with `pipelines.publish: false`."
            )

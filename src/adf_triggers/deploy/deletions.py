"""Judging all that a deploy would take away: triggers, Logic Apps, topics, pipelines and their parameters."""

from collections.abc import Collection
from typing import TYPE_CHECKING

from adf_triggers.azure.errors import or_else
from adf_triggers.azure.subscriptions import subscriptions_of
from adf_triggers.azure.together import each
from adf_triggers.catchup import journal
from adf_triggers.deploy import removals
from adf_triggers.ledger import secret_uses
from adf_triggers.model.findings import Finding
from adf_triggers.model.names import ByName
from adf_triggers.model.resource_id import ResourceId
from adf_triggers.model.settings import is_check
from adf_triggers.planning.callers import Calls, workflow_calls
from adf_triggers.planning.plan import leaving
from adf_triggers.planning.publishing import harm_to_callers
from adf_triggers.planning.steps import Observed
from adf_triggers.runtimes.interface import Live
from adf_triggers.runtimes.stack import Stack
from adf_triggers.runtimes.wrapper.binding import user_bindings

if TYPE_CHECKING:
    from adf_triggers.deploy.assessment import Assessment


async def judge_deletions(survey: "Assessment", dropped_topics: Collection[str]) -> list[Finding]:
    """It adds to the survey's notes the consents that this deploy uses up, and the secrets that it leaves in runs."""
    stack, consent, observed = survey.stack, survey.consent, survey.observed
    own = (one for one in observed.records.values() if not is_check(one.title))
    serving = [one for one in own if one.head and one.head.key in observed.seen[one.id].live]
    going = {record.id for record in leaving(survey.plan, observed)}
    deleted = [record for record in serving if record.id in going]
    waiting = await removals.waiting_work(stack, deleted, survey.plan, observed)
    deferred = [one for one in stack.store.ledger.records.values() if one.title.lower() in survey.project.deferred]
    found = removals.judge(
        [one.title for one in deleted], len(serving) + sum(bool(one.head) for one in deferred), waiting, consent
    )

    listeners = await foreign_subscriptions(stack, survey.observed, dropped_topics)
    for label in listeners:
        if not consent.covers(label):
            message = f"Others subscribe to the topic {label.rpartition('/')[2]}, which this would delete."
            found.append(Finding(removals.RULE, "error", f"{message} {removals.how_to_consent([label], 'up')}"))
    labels = [*(one.title for one in deleted), *waiting, *listeners]
    found += consent.idle(labels, survey.project.locate_setting("remove"))
    if (used := consent.after(labels)) != consent.used:
        survey.notes["consents"] = used
    gone = (
        call
        for one in deleted
        for live in observed.seen[one.id].live.values()
        for call in user_bindings(live.spec.body)
    )
    before = stack.store.ledger.secrets
    if (uses := secret_uses.after_deploy(before, survey.project, gone, stack.now)) != before:
        survey.notes["secrets"] = uses
    return [*found, *harm_to_callers(survey.publishing, survey.plan, survey.observed, await _workflow_calls(survey))]


async def foreign_subscriptions(stack: Stack, observed: Observed, sources: Collection[str]) -> list[str]:
    """A label for each source to which others subscribe. The service's subscriptions have no telling names."""
    owners, seen = observed.owners(), observed.seen.values()
    journals = {name for one in seen if one.journal for name in (journal.PREFIX + one.journal.key, *one.journal.holds)}
    named = journals | owners.keys()  # A Logic App's subscription has its name.
    ours = [live.spec.source.lower() for key, live in observed.live.items() if key in owners]
    found = await each(sources, lambda source: subscriptions_of(stack.client, source))
    return [
        f"subscriptions/{ResourceId(source).name}"
        for source, names in found.items()
        if len(names.keys() - named) > ours.count(source.lower())
    ]


async def _workflow_calls(survey: "Assessment") -> dict[str, Calls]:
    """Of the Logic Apps beside the factory, ours as this deploy leaves them. The service knows of none of these."""
    publishing, service, apps = survey.publishing, survey.stack.service, survey.apps
    if not (publishing.dropped or any(one.live is not None and one.changes for one in publishing.pipelines.values())):
        return {}
    live = await or_else(survey.stack.logic_apps.all(), dict.fromkeys((400, 403, 409))) or ByName[Live]()
    specs = {one.name: one.spec for key, one in live.items() if key not in survey.observed.live}
    specs |= {app.step.wanted.title: app.step.spec for app in apps.by_name.values()} if apps else {}
    return {name: workflow_calls(spec.body, service.id) for name, spec in specs.items()}

"""The stack's alert rules beside those in Azure, and what would keep a deploy from writing them."""

from collections.abc import AsyncIterator
from dataclasses import dataclass

from adf_triggers.azure import resources
from adf_triggers.azure.errors import or_else
from adf_triggers.azure.locks import locks_at
from adf_triggers.deploy.live_alerts import is_on
from adf_triggers.model.declared import Project
from adf_triggers.model.fields import Json
from adf_triggers.model.findings import Finding
from adf_triggers.model.names import ByName
from adf_triggers.model.resource_id import ResourceId
from adf_triggers.model.settings import ActionGroup, Alerts
from adf_triggers.planning.alerts import AlertRule, alert_rules, own_name
from adf_triggers.planning.whole import Whole
from adf_triggers.runtimes.stack import Stack

NAMESPACE = "Microsoft.Insights"
RULES, GROUPS = f"{NAMESPACE}/metricAlerts", ActionGroup.arm_type
VERSIONS = {RULES: "2018-03-01", GROUPS: "2023-01-01"}


@dataclass(frozen=True)
class Alerting:
    setting: Alerts | None
    """None while the last rules are being deleted."""
    home: str
    """The id of the resource group."""
    action_group: str
    rules: list[AlertRule]
    live: dict[str, Json] | None
    """The stack's own rules and action group, by id in lower case. None if we may not see them."""

    def id_of(self, rule: AlertRule) -> str:
        return f"{self.home}/providers/{RULES}/{rule.name}"

    @property
    def makes_group(self) -> bool:
        return bool(self.setting and not self.setting.action_group)


async def survey_alerts(whole: Whole, stack: Stack, subscription: str) -> Alerting:
    project, client, name = whole.project, stack.client, stack.store.stack
    setting, home = project.settings.alerts, project.home(subscription)
    own_group = f"{home}/providers/{GROUPS}/{own_name('alerts', name, stack.service.id)}"
    published = [one.file.name for one in whole.publishing.pipelines.values()]
    rules = alert_rules(whole.plan, whole.observed, published, name, stack.service.id) if setting else []
    live: dict[str, Json] | None = {}
    for kind, version in VERSIONS.items():
        # A subscription in which the provider is not registered has none.
        absent: dict[int, list[Json] | None] = {403: None, 404: [], 409: []}
        listed = await or_else(client.pages(client.url(f"{home}/providers/{kind}", version)), absent)
        if listed is None and (kind == RULES or not (setting and setting.action_group)):
            live = None
        elif live is not None:
            live |= ByName((one["id"], one) for one in listed or [] if resources.owner_of(one) == str(name))
    return Alerting(
        setting, home, setting.action_group.id if setting and setting.action_group else own_group, rules, live
    )


async def refusals(alerting: Alerting, project: Project, stack: Stack, *, preview: bool) -> list[Finding]:
    found = [one async for one in _obstacles(alerting, stack, preview=preview)]
    return [Finding(rule, "error", message, None, project.locate_setting("alerts")) for rule, message in found]


async def _obstacles(alerting: Alerting, stack: Stack, *, preview: bool) -> AsyncIterator[tuple[str, str]]:
    client, given = stack.client, alerting.setting and alerting.setting.action_group
    for where in sorted({ResourceId(one).subscription.text for one in (alerting.home, alerting.action_group)}):
        if alerting.setting and not await or_else(resources.is_registered(client, where, NAMESPACE), {403: True}):
            command = f"az provider register --namespace {NAMESPACE} --subscription {ResourceId(where).name} --wait"
            yield "provider-registration", f"Alerts need {NAMESPACE} registered. Run `{command}`."
            return
    if given and not await resources.exists(client, given.id, VERSIONS[GROUPS]):
        yield "missing-resource", f"{given.id} does not exist. Correct the id, or give `email` to make a group."
        return
    written, deleted = _changes(alerting)
    for lock in await locks_at(client, alerting.home) if written or deleted else ():
        if deleted or lock.read_only:
            yield "locked", f"The alert rules must change, and {lock} bars that. Lift it with `{lock.lift}`."

    async def may(scope: str, action: str) -> bool:
        return await resources.nearest(scope, lambda at: resources.may(client, at, action)) is not False

    # A reader's preview shows what someone else's deploy would do.
    is_factory = stack.service.setting == "factory"
    if preview and is_factory and not await may(stack.service.id, "Microsoft.DataFactory/factories/triggers/write"):
        return
    actions = [*(f"{kind}/write" for kind in sorted(written)), *(f"{kind}/delete" for kind in sorted(deleted))]
    if lacking := [action for action in actions if not await may(alerting.home, action)]:
        advice = "Ask for the role Monitoring Contributor there."
        yield "missing-grant", f"The alerts must change, and you lack {lacking[0]} on {alerting.home}. {advice}"
    if given and RULES in written and not await may(given.id, f"{GROUPS}/read"):
        advice = "Ask for the role Monitoring Reader on it."
        yield "missing-grant", f"A rule cannot name the action group {given.id}, which you may not read. {advice}"


def _changes(alerting: Alerting) -> tuple[set[str], set[str]]:
    """The types of which the deploy writes something, and those of which it deletes something."""
    live, setting = dict(alerting.live or {}), alerting.setting
    written = set()
    for rule in alerting.rules:
        found = live.pop(alerting.id_of(rule).lower(), None)
        written |= (
            set()
            if found and is_on(found) and _is_as_wanted(found["properties"], rule, alerting.action_group)
            else {RULES}
        )
    if setting and alerting.makes_group:
        found = live.pop(alerting.action_group.lower(), None)
        written |= set() if found and is_on(found) and _has_receivers(found["properties"], setting) else {GROUPS}
    return written, {kind for kind in VERSIONS for key in live if ResourceId(key).type == kind.lower()}


def _is_as_wanted(found: Json, rule: AlertRule, action_group: str) -> bool:
    listed = (one for condition in found["criteria"].get("allOf") or [] for one in condition.get("dimensions") or [])
    groups = [one["actionGroupId"].lower() for one in found.get("actions") or []]
    return {one["name"]: one["values"] for one in listed} == rule.dimensions and groups == [action_group.lower()]


def _has_receivers(found: Json, setting: Alerts) -> bool:
    addresses = [one["emailAddress"] for one in found.get("emailReceivers") or []]
    urls = [one["serviceUri"] for one in found.get("webhookReceivers") or []]
    return addresses == setting.email and urls == [setting.webhook] * bool(setting.webhook)

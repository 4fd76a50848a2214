"""Azure Monitor's rules for the stack's triggers, and the action group that they notify."""

import secrets
from collections.abc import Mapping, Sequence

import pulumi

from adf_triggers.deploy.alerts import GROUPS, RULES, VERSIONS, Alerting
from adf_triggers.deploy.live_alerts import is_on, watched_by
from adf_triggers.model.fields import Json
from adf_triggers.model.names import ByName
from adf_triggers.model.resource_id import ResourceId
from adf_triggers.planning.alerts import AlertRule

from .guard import Args
from .hooks import Hooks
from .native import Native, Registrar, forced
from .state import ACTION_GROUP, ALERT_RULE
from .survey import Survey

Resources = Sequence[pulumi.Resource]
_ONE_RESOURCE = "Microsoft.Azure.Monitor.SingleResourceMultipleMetricCriteria"


class Alerts(pulumi.ComponentResource):
    def __init__(
        self, parent: pulumi.Resource, survey: Survey, alerting: Alerting, hooks: Hooks, tags: dict[str, str]
    ) -> None:
        super().__init__("adf-triggers:index:Alerts", "alerts", None, pulumi.ResourceOptions(parent=parent))
        self._survey, self._alerting = survey, alerting
        self._common = {"resourceGroupName": ResourceId(alerting.home).name, "location": "global", "tags": tags}
        self._clearing = pulumi.ResourceHookBinding(before_create=[hooks.guard.hook("clear-alert", self._clear)])

    def declare(self, after: Resources, scopes: Mapping[str, pulumi.Resource]) -> None:
        """A rule waits for what it is scoped to, which `scopes` has by id in lower case, but for no trigger."""
        ready = [*after, *self._action_group(after)]
        for rule in self._alerting.rules:
            self._rule(rule, [*ready, *filter(None, [scopes.get(rule.scope.lower())])])
        self.register_outputs({"actionGroupId": self._alerting.action_group})

    def _action_group(self, after: Resources) -> Resources:
        if not ((setting := self._alerting.setting) and self._alerting.makes_group):
            return []
        name, common = ResourceId(self._alerting.action_group).name, {"useCommonAlertSchema": True}
        inputs: Json = {"actionGroupName": name, "groupShortName": "adf-triggers", "enabled": True}
        inputs["emailReceivers"] = [{"name": one, "emailAddress": one, **common} for one in setting.email]
        if setting.webhook:
            receiver = {"name": "webhook", "serviceUri": setting.webhook, **common}
            inputs["webhookReceivers"] = pulumi.Output.secret([receiver])
        # `properties` is where the provider leaves ARM's body if it cannot read the resource back.
        secret = ["webhookReceivers", "properties"]
        return [self._resource(ACTION_GROUP, self._alerting.action_group, inputs, after, secret)]

    def _rule(self, rule: AlertRule, after: Resources) -> None:
        criteria = {"odataType": _ONE_RESOURCE, "allOf": [rule.condition]}
        names = [name for values in rule.dimensions.values() for name in values]
        is_secret = any(self._survey.project.mask(name) != name for name in names)
        inputs = {
            "ruleName": rule.name,
            "description": rule.description,
            "severity": rule.severity,
            "enabled": True,
            "scopes": [rule.scope],
            # Microsoft advises a window longer than the frequency, or the first of a rare failure can be missed.
            "evaluationFrequency": "PT1M",
            "windowSize": "PT5M",
            "autoMitigate": True,
            "criteria": pulumi.Output.secret(criteria) if is_secret else criteria,
            "actions": [{"actionGroupId": self._alerting.action_group}],
        }
        self._resource(ALERT_RULE, self._alerting.id_of(rule), inputs, after, [], names)

    def _resource(
        self, token: str, at: str, inputs: Json, after: Resources, secret: list[str], names: Sequence[str] = ()
    ) -> pulumi.Resource:
        """One that someone has deleted, turned off or cut down is written again."""
        name, live = ResourceId(at).name, self._alerting.live
        opts = pulumi.ResourceOptions(
            parent=self, depends_on=list(after), hooks=self._clearing, additional_secret_outputs=secret
        )
        is_spoilt = self._survey.state.get(token, name) and live is not None and not _works(live.get(at.lower()), names)
        # The survey's revision would not do: it stays the same until the stack's records are written.
        return Native(
            token, name, forced(self._common | inputs, opts, secrets.token_hex(4) if is_spoilt else None), opts
        )

    async def _clear(self, args: Args) -> None:
        """An interrupted deploy may have made it unrecorded. To import it would store the webhook in the clear."""
        kind, client = RULES if args.type == ALERT_RULE else GROUPS, self._survey.stack.client
        if (at := f"{self._alerting.home}/providers/{kind}/{args.name}").lower() in (self._alerting.live or {}):
            await client.send("DELETE", client.url(at, VERSIONS[kind]))


def _works(live: Json | None, names: Sequence[str]) -> bool:
    return bool(live and is_on(live) and {*map(str.lower, names)} <= watched_by(live))


def declare_alerts(
    parent: pulumi.Resource, survey: Survey, hooks: Hooks, registrar: Registrar, after: Resources
) -> None:
    if survey.alerting and survey.alerting.setting:
        scopes = ByName((at, made) for (at, _), made in registrar.tagged.items())
        Alerts(parent, survey, survey.alerting, hooks, registrar.tags).declare(after, scopes)

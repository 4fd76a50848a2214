"""Event Grid's topics, and the grant that lets an identity subscribe to one."""

from collections.abc import Mapping
from typing import Any, Literal

import pulumi

from adf_triggers.access import roles
from adf_triggers.azure import resources
from adf_triggers.azure.errors import AzureError, or_else
from adf_triggers.model.fields import Json
from adf_triggers.model.findings import UserError
from adf_triggers.model.names import same_name
from adf_triggers.model.resource_id import ResourceId
from adf_triggers.model.settings import NAMESPACE, Storage

from . import compat
from .config import provider_settings, read_project
from .given import Given
from .native import Native
from .roster import Roster
from .state import ASSIGNMENT, SYSTEM_TOPIC, TOPIC, Recorded, stack_name
from .survey import borrowing_client

Tags = pulumi.Input[Mapping[str, pulumi.Input[str]]]
# Not the tag of what a factory makes, since a factory deletes a topic with that tag when it has no more use for it.
_DECLARED_BY = "adf-triggers-declared-by"


class _Topic(pulumi.ComponentResource):
    id: pulumi.Output[str]
    name: pulumi.Output[str]
    principal_id: pulumi.Output[str]
    """Of its system-assigned identity, as which it delivers the copies of events that are kept."""

    def _declare(
        self, token: str, name_key: str, inputs: Json, tags: Tags | None, opts: pulumi.ResourceOptions
    ) -> Native:
        ours = (pulumi.Config(NAMESPACE).get_object("tags") or {}) | inputs.get("tags", {})
        inputs["tags"] = pulumi.Output.from_input(tags or {}).apply(lambda given: ours | dict(given or {}))
        inputs["identity"] = {"type": "SystemAssigned"}
        opts.parent, opts.delete_before_replace = self, True  # Its name is fixed.
        made = Native(token, self.pulumi_resource_name, inputs, opts, "endpoint")
        self.id = made.id
        self.name = pulumi.Output.all(inputs[name_key], made.urn).apply(lambda both: both[0])
        self.principal_id = made.principal()
        return made


class CustomTopic(_Topic):
    """A topic for an application's own events, in the one schema that triggers read."""

    endpoint: pulumi.Output[str]

    def __init__(
        self,
        name: str,
        *,
        resource_group_name: pulumi.Input[str],
        topic_name: pulumi.Input[str] | None = None,
        location: pulumi.Input[str] | None = None,
        tags: Tags | None = None,
        opts: pulumi.ResourceOptions | None = None,
    ) -> None:
        """
        :param topic_name: The name in Azure. Default: `name`.
        :param location: Default: the provider's.
        :param tags: Added to the stack's `adf-triggers:tags`.
        """
        super().__init__("adf-triggers:index:CustomTopic", name, None, opts)
        inputs = {"resourceGroupName": resource_group_name, "topicName": topic_name or name, "location": location}
        inputs["inputSchema"] = "EventGridSchema"
        made = self._declare(TOPIC, "topicName", inputs, tags, pulumi.ResourceOptions())
        self.endpoint = made.detail("endpoint")
        self.register_outputs({"id": self.id, "name": self.name, "endpoint": self.endpoint})


class SystemTopic(_Topic):
    """The one topic of a storage account. Each `Factory` of the program waits for it, and makes none of its own."""

    def __init__(
        self,
        name: str,
        *,
        storage_account_id: pulumi.Input[str],
        topic_name: pulumi.Input[str] | None = None,
        location: pulumi.Input[str] | None = None,
        tags: Tags | None = None,
        opts: pulumi.ResourceOptions | None = None,
    ) -> None:
        """
        :param topic_name: The name in Azure. Default: the account's, and `-events`.
        :param location: Default: the account's, which Azure demands. It is read from the account.
        :param tags: Added to the stack's `adf-triggers:tags`.
        """
        super().__init__("adf-triggers:index:SystemTopic", name, None, opts)
        roster, account = Roster.current(), pulumi.Output.from_input(storage_account_id).apply(self._checked)
        topic_name = topic_name or account.apply(lambda found: f"{found.name.lower()}-events")
        found = pulumi.Output.all(account, topic_name, location).apply(lambda given: self._look(roster, *given))
        inputs = {
            "resourceGroupName": account.apply(lambda found: found.group.name),
            "systemTopicName": topic_name,
            "location": found,
            "source": storage_account_id,
            "topicType": "Microsoft.Storage.StorageAccounts",
            "tags": {_DECLARED_BY: "/".join(stack_name()[1:])},
        }
        # To delete it would delete every subscription to the account, whoever made it. It goes with its account.
        own = pulumi.ResourceOptions(retain_on_delete=True, transforms=None if compat.is_mocked() else [self._take_up])
        self._existing: str | None = None
        made = self._declare(SYSTEM_TOPIC, "systemTopicName", inputs, tags, own)
        roster.system_topics.append((storage_account_id, made))
        self.register_outputs({"id": self.id, "name": self.name})

    def _checked(self, account: str) -> ResourceId:
        if not (compat.is_mocked() or Storage.is_id(account)):
            raise pulumi.RunError(f"{self.pulumi_resource_name}: {account!r} is not of the form {Storage.id_form()}")
        return ResourceId(account)

    async def _look(self, roster: Roster, account: ResourceId, name: str, location: str | None) -> Any:
        """Gives the location, once it is clear that the account can have this topic."""
        if compat.is_mocked():
            return location
        client = borrowing_client(self)
        try:
            provider = await provider_settings(self.get_provider(SYSTEM_TOPIC))
            await client.find_cloud(read_project(Given({}), [], provider).provider)
            if live := await or_else(resources.system_topic(client, account.text), {403: None, 404: None, 409: None}):
                self._continue(live, name, (await roster.snapshot).all(SYSTEM_TOPIC))
            if location:
                return location
            found = await resources.source(client, account.text)
        except UserError as error:
            advice = " Or give `location`." * (isinstance(error, AzureError) and not location)
            raise pulumi.RunError(f"{self.pulumi_resource_name}: {error}{advice}") from None
        finally:
            await client.close()
        if not (found or pulumi.runtime.is_dry_run()):
            raise pulumi.RunError(f"{self.pulumi_resource_name}: {account} does not exist.")
        return found["location"] if found else pulumi.UNKNOWN

    def _continue(self, live: Json, name: str, recorded: list[Recorded]) -> None:
        """The account has a topic. The stack's own is taken up, whether a factory made it or it was left behind."""
        holders = [one for one in recorded if same_name(one.azure_name, live["name"])]
        makers = (resources.owner_of(live), (live.get("tags") or {}).get(_DECLARED_BY))
        said = f"The account has the system topic {live['name']}, and can have only one."
        if not (holders or stack_name()[1:] in (tuple(str(one).split("/")[-2:]) for one in makers)):
            raise UserError(f"{said} It is not the stack's own, so leave this SystemTopic out: triggers use that one.")
        if not same_name(live["name"], name):
            raise UserError(f"{said} Give that as `topic_name`.")
        if not any(one.label is None and one.name == self.pulumi_resource_name for one in holders):
            self._existing = live["id"]

    def _take_up(self, args: pulumi.ResourceTransformArgs) -> pulumi.ResourceTransformResult | None:
        """Only a transform can set an option after the inputs have come."""
        if not self._existing:
            return None
        args.opts.import_ = self._existing
        return pulumi.ResourceTransformResult(args.props, args.opts)


class EventGridGrant(pulumi.ComponentResource):
    """EventGrid EventSubscription Contributor, which it takes to start or stop a trigger on an account or a topic."""

    id: pulumi.Output[str]
    name: pulumi.Output[str]

    def __init__(
        self,
        name: str,
        *,
        principal_id: pulumi.Input[str],
        scope: pulumi.Input[str],
        principal_type: Literal["ServicePrincipal", "User", "Group"] = "ServicePrincipal",
        opts: pulumi.ResourceOptions | None = None,
    ) -> None:
        """
        :param principal_id: An Entra object id.
        :param scope: The id of a storage account or a topic.
        """
        super().__init__("adf-triggers:index:EventGridGrant", name, None, opts)
        role = roles.SUBSCRIPTION_CONTRIBUTOR
        # Not the name that a factory would give the same grant, or it would take this one for its own.
        guid = pulumi.Output.all(scope, principal_id).apply(
            lambda both: roles.guid_of("grant", *stack_name()[1:], str(both[0]), str(both[1]), role.guid)
        )
        inputs = {
            "scope": scope,
            "roleAssignmentName": guid,
            "principalId": principal_id,
            "principalType": principal_type,
            "roleDefinitionId": pulumi.Output.from_input(scope).apply(lambda where: roles.id_at(where, role)),
        }
        made = Native(ASSIGNMENT, name, inputs, pulumi.ResourceOptions(parent=self))
        self.id, self.name = made.id, guid
        self.register_outputs({"id": self.id, "name": self.name})

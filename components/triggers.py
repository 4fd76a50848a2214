"""The resources of a factory's triggers. The plan has decided everything; these only tell the engine."""

from collections.abc import Sequence

import pulumi

from adf_triggers.kinds.after import AfterSpec
from adf_triggers.kinds.body import to_inputs
from adf_triggers.kinds.specs import BY_TYPE
from adf_triggers.model.fields import Json
from adf_triggers.model.names import ByName, same_name
from adf_triggers.planning.steps import Step
from adf_triggers.planning.wanted import Wanted
from adf_triggers.rules.subjects import WAIVER_MARK
from adf_triggers.runtimes.interface import Live

from . import compat
from .given import Member
from .hosts import Host
from .native import forced
from .state import STASH

TYPES = {spec.kind: spec.arm_type for spec in BY_TYPE.values()} | {AfterSpec.kind: AfterSpec.arm_type}


def type_of(member: Member) -> str | None:
    """None for a kind that becomes a Logic App."""
    return next((name for kind, name in TYPES.items() if kind in member.fields), None)


def _is_secret(wanted: Wanted, key: str, *, is_ending: bool) -> bool:
    """Whether an input is made from a secret. Preview goes on showing the others."""
    secrets, kind = wanted.declared.secrets, wanted.declared.trigger.kind
    if key == "type":
        return False
    # An ending generation comes from Azure, and may hold a secret that the stack no longer knows.
    if is_ending and key in ("pipeline", "description", "annotations"):
        return True
    if key in ("pipeline", "pipelines"):
        return secrets.within("run") or secrets.within(kind, "where")
    return secrets.within(key) if key in ("description", "annotations") else secrets.within(kind, but="where")


def inputs_of(wanted: Wanted, body: Json, opts: pulumi.ResourceOptions, *, is_ending: bool = False) -> Json:
    inputs = to_inputs(body)
    for key, value in inputs.items():
        if _is_secret(wanted, key, is_ending=is_ending):
            inputs[key] = pulumi.Output.secret(value)
            opts.additional_secret_outputs = ["properties"]
    opts.ignore_changes = [WAIVER_MARK + rule for rule in wanted.declared.trigger.waive]
    return inputs


class Triggers:
    """Each lies under its own component, or else under the one for its type. That keeps the state small."""

    def __init__(self, root: pulumi.Resource, label: str, members: list[Member]) -> None:
        self._root, self._label = root, label
        self._members = ByName((one.name, one) for one in members)
        self._holders: dict[str, pulumi.ComponentResource] = {}

    def resource_name(self, name: str) -> str:
        """Two factories' triggers may have parents of the same type."""
        return f"{self._label}/{name}" if self._label else name

    def options(self, title: str, kind: str | None, after: Sequence[pulumi.Resource]) -> pulumi.ResourceOptions:
        member = self._members.get(title)
        parent = (member and member.parent) or self._holder(kind)
        return pulumi.ResourceOptions(parent=parent, depends_on=[*after, *(member.given.resources if member else ())])

    def _holder(self, kind: str | None) -> pulumi.Resource:
        kind = kind if kind and kind in TYPES.values() else TYPES["schedule"]  # A released one may be of a legacy type.
        if kind not in self._holders:
            # In a `Factory` it holds only checks and released triggers, and goes with the last of them.
            opts = pulumi.ResourceOptions(parent=self._root, protect=False if self._label else None)
            name = self.resource_name("triggers")
            self._holders[kind] = pulumi.ComponentResource(f"adf-triggers:index:{kind}", name, None, opts)
        return self._holders[kind]

    def deploy(self, host: Host, step: Step, after: list[pulumi.Resource]) -> pulumi.Resource:
        survey, opts = host.survey, self.options(step.wanted.title, step.spec.body["type"], after)
        opts.hooks = host.hooks.trigger
        opts.protect = False if step.until else None  # One that a cut-over has ended is deleted by a later deploy.
        inputs = inputs_of(step.wanted, step.spec.body, opts, is_ending=bool(step.until))
        if step.verbatim:
            opts.ignore_changes = ["properties", *(opts.ignore_changes or [])]
        else:
            revision = survey.revision(survey.observed.live.get(step.key)) if step.writes else None
            inputs = forced(inputs, opts, revision, "properties.revision")
        # An import would put what it reads into the state in the clear.
        stashed = step.imports and step.wanted.secret
        return self._declare(host, step.name, inputs, opts, imports=step.imports, stashed=stashed)

    def release(self, host: Host, live: Live) -> None:
        """Keep it in the state, untouched, so that the engine lets go of it without deleting it."""
        kind = live.spec.body["type"]
        opts = pulumi.ResourceOptions(parent=self._holder(kind), retain_on_delete=True, ignore_changes=["properties"])
        self._declare(host, live.name, {"type": kind if kind in TYPES.values() else TYPES["schedule"]}, opts)

    def defer(self, host: Host, member: Member, after: list[pulumi.Resource]) -> None:
        """For a preview, which shows that it will be written and not how."""
        records = host.survey.stack.store.ledger.records.values()
        head = next((one.head for one in records if one.head and same_name(one.title, member.name)), None)
        if (kind := type_of(member)) and member.is_in_stack and not (head and head.runtime == "logic"):
            self._declare(
                host, head.name if head else member.name, compat.unknown(), self.options(member.name, kind, after)
            )

    def _declare(
        self,
        host: Host,
        name: str,
        inputs: pulumi.Input[Json],
        opts: pulumi.ResourceOptions,
        *,
        imports: bool = False,
        stashed: bool = False,
    ) -> pulumi.Resource:
        recorded = host.survey.state.triggers.get(name)
        if stashed or (recorded and recorded.type == STASH):
            return host.stashed_trigger(self.resource_name(name), inputs, opts)
        return host.trigger(self.resource_name(name), inputs, opts, imports=imports)

    def finish(self) -> None:
        for component in self._holders.values():
            component.register_outputs({})

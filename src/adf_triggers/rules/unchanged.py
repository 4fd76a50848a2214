"""Triggers that a deploy leaves as they are in Azure. Refusing one would mend nothing, and block the whole stack."""

from collections.abc import Iterable
from functools import cache

from adf_triggers.kinds.specs import Spec
from adf_triggers.model.names import ByName
from adf_triggers.rules.registry import Found
from adf_triggers.rules.subjects import Factory, Subject
from adf_triggers.runtimes.wrapper.pipeline import needs_wrapper

# Of the rules on several triggers, these look no further than the ones that a trigger waits for.
_ABOUT_UPSTREAMS = ("dependency-target", "dependency-unmet")


def excuse(alone: Iterable[Found], together: Iterable[Found], factory: Factory) -> None:
    """Lower the errors of such triggers to warnings, unless the stack's `rules` asks for them."""
    unchanged = cache(lambda trigger: _is_unchanged(trigger, factory))
    chosen = factory.project.settings.rules if factory.project else {}
    for trigger, rule, problem in (*alone, *(found for found in together if found[1].name in _ABOUT_UPSTREAMS)):
        if trigger is None or rule.severity != "error" or problem.unsure or rule.name in chosen or not rule.adjustable:
            continue
        names = trigger.spec.upstreams if rule.name in _ABOUT_UPSTREAMS else []
        if unchanged(trigger) and all(map(unchanged, filter(None, map(factory.by_name.get, names)))):
            problem.unsure = True
            problem.message += " (allowed only while the trigger is unchanged)"


def _is_unchanged(trigger: Subject, factory: Factory) -> bool:
    declared = trigger.declared
    if declared is None or trigger.is_workflow or needs_wrapper(declared.trigger):
        return False
    if trigger.name in factory.awaited:
        return False
    if factory.live is None:
        return declared.as_imported
    if (live := factory.live.get(trigger.name)) is None:
        return False
    may_be_started = trigger.enabled and live.get("runtimeState") != "Started" and not declared.as_imported
    same = trigger.spec.means_the_same(Spec(live))
    return same and not may_be_started and _meets_the_same_parameters(trigger, factory)


def _meets_the_same_parameters(trigger: Subject, factory: Factory) -> bool:
    """Whether its pipelines keep all their parameters. One that the stack publishes can change under it."""
    coming = factory.pipelines or ByName()
    live = ByName((factory.facts and factory.facts.pipelines) or {})
    return all(
        {*(live[name].get("parameters") or ())} <= {*(coming[name].get("parameters") or ())}
        for name in dict(trigger.runs)
        if name in live
    )

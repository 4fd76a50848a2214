"""Pipelines and triggers that change together, and so must never meet half changed. It calls nothing.

The pipelines' writes wait until every such trigger is stopped and written, and the triggers' starts wait for the
pipelines. So no trigger is stopped before the engine asks to write it.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field

from adf_triggers.kinds.specs import parse
from adf_triggers.model.findings import Finding
from adf_triggers.planning.callers import CallGraph, Calls, into, suits
from adf_triggers.planning.publishing import Publishing
from adf_triggers.planning.steps import Observed, Plan, Step
from adf_triggers.runtimes.wrapper.binding import user_bindings

RULE = "changed-together"


@dataclass
class Joint:
    """Names are in lower case."""

    pipelines: set[str] = field(default_factory=set)
    above: set[str] = field(default_factory=set)
    """Those, and the pipelines that run them."""
    rebound: set[str] = field(default_factory=set)
    """The triggers that pass them something new."""
    written: set[str] = field(default_factory=set)
    """Those, and the triggers that are written after them because they depend on them."""
    owed: set[str] = field(default_factory=set)
    """Triggers that an earlier deploy left off, perhaps half way through this very change."""
    findings: list[Finding] = field(default_factory=list)


def plan_joint(
    publishing: Publishing, plan: Plan, observed: Observed, workflows: Mapping[str, tuple[Calls, Calls]]
) -> Joint:
    """`workflows` has the calls of each running Logic App, before and after. It may rewrite ending generations."""
    changing = {key for key, one in publishing.pipelines.items() if one.live is not None and one.changes}
    if not changing:
        return Joint()
    graph = CallGraph(
        {key: live["properties"] for key, live in observed.pipelines.items()},
        {key: one.file.properties for key, one in publishing.pipelines.items()},
    )
    affected, steps = graph.above(changing), {key: plan.steps[key] for key, _ in plan.in_order()}
    found = ((key, step.record.generation(key)) for key, step in steps.items() if key in observed.live)
    owed = {key for key, one in found if one and one.phase == "writing" and not observed.is_running(key)}
    met = {
        name
        for key, step in steps.items()
        if key in owed or _is_rebound(step, observed, affected)
        for name, _ in into(_old_calls(step, observed), affected)
    }
    joint = Joint(above=graph.above(graph.below(met) & changing))
    joint.pipelines = joint.above & changing
    joint.findings += _carry_to_ending_generations(joint, plan, observed)
    for key, needed in plan.in_order():
        step = plan.steps[key]
        if _is_rebound(step, observed, joint.above):
            joint.rebound.add(key)
            joint.findings += _not_in_place(step, observed, joint)
        if key in joint.rebound or (step.writes and needed & joint.written):
            joint.written.add(key)
        if key in owed and into(_old_calls(step, observed), joint.above):
            joint.owed.add(key)
    for title, (before, after) in workflows.items():
        if (old := into(before, affected)) and not suits(old, into(after, affected), graph.latest):
            message = (
                f"it changes together with the pipeline {old[0][0]!r}, and a Logic App cannot be stopped for that "
                "without losing firings. Deploy first a pipeline that suits both the old and the new parameters, "
                "and then the trigger. Or stop the trigger for this deploy."
            )
            joint.findings.append(Finding(RULE, "error", message, title))
    return joint


def _old_calls(step: Step, observed: Observed) -> Calls:
    live = observed.live.get(step.name) or observed.live.get(step.after or "")
    return user_bindings(live.spec.body) if live else []


def _is_rebound(step: Step, observed: Observed, pipelines: set[str]) -> bool:
    return step.writes and into(_old_calls(step, observed), pipelines) != into(user_bindings(step.spec.body), pipelines)


def _not_in_place(step: Step, observed: Observed, joint: Joint) -> Iterator[Finding]:
    """Only an edit in place can be taken back if the rest of the change fails."""
    live = observed.live.get(step.name)
    if step.after or (live and not live.spec.can_become(step.spec)):
        yield step.wanted.finding(
            RULE,
            f"its parameters change together with the pipeline {min(joint.pipelines)!r}, so its name, type, source "
            "and windows cannot change in the same deploy. Deploy the pipeline and the parameters first.",
            "run",
        )


def _carry_to_ending_generations(joint: Joint, plan: Plan, observed: Observed) -> Iterator[Finding]:
    """The last windows of an earlier cut-over will meet the new pipeline too."""
    for *ending, head in plan.by_record.values():
        if head.after or not _is_rebound(head, observed, joint.above):
            continue
        for step in ending:
            calls = _old_calls(step, observed)
            if calls == _old_calls(head, observed) and "pipeline" in head.spec.body:
                step.spec = parse(step.spec.body | {"pipeline": head.spec.body["pipeline"]})
                step.writes, step.verbatim = True, False
            elif into(calls, joint.above) != into(user_bindings(head.spec.body), joint.above):
                yield step.wanted.finding(
                    RULE,
                    f"{step.name} still runs its earlier windows, with other parameters, and would meet the changed "
                    "pipeline. Deploy when those are done, or publish the change under a new pipeline name.",
                    "run",
                )

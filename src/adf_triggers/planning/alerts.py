"""The Azure Monitor rules that a plan calls for. Each lists its triggers or pipelines, so others' never raise it."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from zlib import crc32

from adf_triggers.kinds.body import bindings
from adf_triggers.ledger.format import StackName, digest
from adf_triggers.model.fields import Json
from adf_triggers.model.names import ByName
from adf_triggers.model.resource_id import ResourceId
from adf_triggers.model.settings import GENERATED_PREFIX, is_check
from adf_triggers.planning.steps import Observed, Plan
from adf_triggers.runtimes.wrapper.binding import is_wrapper, user_bindings

_NAMES_A_RULE = 250
"""On average. A rule may watch 5,000 time series, but Microsoft does not say how long its list of names may be."""
_WORKFLOWS = "Microsoft.Logic/workflows"
# The metric of failed runs, and its dimension that holds the name. Synapse has one metric for all results.
_METRICS: dict[str, dict[str, tuple[str, str, dict[str, list[str]]]]] = {
    "Microsoft.DataFactory/factories": {
        "trigger": ("TriggerFailedRuns", "Name", {}),
        "pipeline": ("PipelineFailedRuns", "Name", {}),
    },
    "Microsoft.Synapse/workspaces": {
        "trigger": ("IntegrationTriggerRunsEnded", "Trigger", {"Result": ["Failed"]}),
        "pipeline": ("IntegrationPipelineRunsEnded", "Pipeline", {"Result": ["Failed"]}),
    },
}
# What is counted, the severity, and what the notification says.
_INCIDENTS = {
    "trigger-failed": ("trigger", 2, "A trigger run failed. See `adf-triggers runs`."),
    "pipeline-failed": ("pipeline", 2, "A pipeline run failed. See `adf-triggers runs`."),
    "breaker-tripped": ("pipeline", 1, "A failed run has stopped triggers. See `adf-triggers list`, then `resume`."),
    "late": ("pipeline", 1, "A successful run that `expect` asks for is late. See `adf-triggers doctor`."),
}
# A Logic App's metrics have no dimensions, and a rule with two conditions would need both to hold.
_APP_INCIDENTS = {
    "trigger-failed": ("TriggersFailed", "could not poll, subscribe or fire"),
    "start-failed": ("RunsFailed", "fired, and could not start its pipelines"),
}


@dataclass(frozen=True)
class AlertRule:
    name: str
    description: str
    severity: int
    scope: str
    namespace: str
    metric: str
    dimensions: dict[str, list[str]]

    @property
    def condition(self) -> Json:
        """Azure judges each name apart, and says in the alert which one it was."""
        listed = [{"name": name, "operator": "Include", "values": values} for name, values in self.dimensions.items()]
        return {
            "criterionType": "StaticThresholdCriterion",
            "name": "failures",
            "metricNamespace": self.namespace,
            "metricName": self.metric,
            "timeAggregation": "Total",
            "operator": "GreaterThan",
            "threshold": 0,
        } | ({"dimensions": listed} if listed else {})


def own_name(label: str, stack: StackName, service_id: str) -> str:
    return f"{GENERATED_PREFIX}{label}-{digest(str(stack), service_id.lower())[:8]}"


def alert_rules(
    plan: Plan, observed: Observed, published: Iterable[str], stack: StackName, service_id: str
) -> list[AlertRule]:
    """`published` are the pipelines that the stack writes from its files."""
    service, rules = ResourceId(service_id), []
    namespace = next(name for name in _METRICS if name.lower() == service.type)
    for incident, names in _watched(plan, observed, published).items():
        counted, severity, text = _INCIDENTS[incident]
        metric, dimension, fixed = _METRICS[namespace][counted]
        for number, part in _parts(names):
            name = own_name(f"{incident}-{number}", stack, service_id)
            description = f"{service.name}, stack {stack}: {text}"
            rules.append(
                AlertRule(name, description, severity, service_id, namespace, metric, fixed | {dimension: part})
            )
    for step in (step for step in plan.steps.values() if step.runtime == "logic"):
        scope = f"{service.group.text}/providers/{_WORKFLOWS}/{step.name}"
        for incident, (metric, text) in _APP_INCIDENTS.items():
            description = f"{service.name}, stack {stack}: {step.wanted.title} {text}. See `adf-triggers runs`."
            name = own_name(f"{incident}-{step.name}", stack, service_id)
            rules.append(AlertRule(name, description, 2, scope, _WORKFLOWS, metric, {}))
    return rules


def _watched(plan: Plan, observed: Observed, published: Iterable[str]) -> dict[str, list[str]]:
    """A wrapper is watched beside what it runs, since its own steps can fail. With a breaker, its failure is a trip."""
    own = {*plan.steps, *observed.owners()} - plan.released
    others = (live for key, live in observed.live.items() if key not in own)
    shared = {pipeline.lower() for live in others for pipeline, _ in user_bindings(live.spec.body)}
    found: dict[str, list[str]] = {incident: [] for incident in _INCIDENTS}
    found["pipeline-failed"] += published
    for step in plan.steps.values():
        if is_check(step.name):
            found["late"] += (pipeline for pipeline, _ in bindings(step.spec.body))
        elif step.runtime == "logic":
            found["pipeline-failed"] += (pipeline for pipeline, _ in step.wanted.trigger.runs)
        else:
            found["trigger-failed"].append(step.name)
            wrappers = [pipeline for pipeline, _ in bindings(step.spec.body) if is_wrapper(pipeline)]
            found["breaker-tripped" if step.wanted.stops else "pipeline-failed"] += wrappers
            # The metric cannot tell whose run failed. A wrapper can, so it stands for a pipeline that others run too.
            run = (pipeline for pipeline, _ in user_bindings(step.spec.body))
            found["pipeline-failed"] += (one for one in run if not (wrappers and one.lower() in shared))
    spelled = ByName((name, name) for name in reversed(found["pipeline-failed"]))
    spelled |= {key: live["name"] for key, live in observed.pipelines.items() if key in spelled}
    return found | {"pipeline-failed": [*spelled.values()]}


def _parts(names: list[str]) -> Iterator[tuple[int, list[str]]]:
    """By a hash, so that a new name changes one rule and moves no other name."""
    count, parts = 1 << (max(0, len(names) - 1) // _NAMES_A_RULE).bit_length(), defaultdict(list)
    for name in sorted(set(names)):
        parts[crc32(name.lower().encode()) % count + 1].append(name)
    yield from sorted(parts.items())

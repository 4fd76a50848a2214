"""The pipelines and workflows that are generated for triggers."""

from adf_triggers.expressions.evaluation import uses
from adf_triggers.expressions.syntax import ExpressionError
from adf_triggers.expressions.system_variables import trigger_variables
from adf_triggers.expressions.where_text import bound_refusal
from adf_triggers.model.conditions import COMPARISONS
from adf_triggers.model.definitions import Trigger
from adf_triggers.model.findings import UserError
from adf_triggers.model.names import ByName
from adf_triggers.model.variables import leaves
from adf_triggers.rules.pipelines import declared_parameters
from adf_triggers.rules.registry import Problem, Problems, rule
from adf_triggers.rules.subjects import Factory, Subject
from adf_triggers.runtimes.logic_apps.definition import build
from adf_triggers.runtimes.wrapper.body import BODY_FIELDS, inside_body
from adf_triggers.runtimes.wrapper.pipeline import MAX_PARAMETERS, wrap, wrapped_for

# A Logic App calls createRun as it fires, and with no parent pipeline, so these are as a trigger would give them.
_RIGHT_FROM_LOGIC_APP = {
    "pipeline().TriggerTime",
    "pipeline().TriggeredByPipelineName",
    "pipeline().TriggeredByPipelineRunId",
}


@rule("wrapper-limit", "error", derived=True)
def limits(trigger: Subject, factory: Factory) -> Problems:
    """The pipeline that is generated for a trigger fits the service's limits.

    A condition becomes up to 25 expressions of 8,192 characters, or one if it holds a secret. The pipeline may have
    50 parameters and 80 activities; with `stopOnFailure`, each retry of a window takes two of those.
    """
    definition, waiting = trigger.definition, factory.awaited.get(trigger.name, [])
    key = definition and wrapped_for(definition, is_awaited=bool(waiting))
    if not (definition and key and _parameters_pass(trigger)):
        return
    pipelines = {name: {"parameters": declared_parameters(name, factory)} for name, _ in trigger.runs}
    secrets = trigger.declared.secrets if trigger.declared else None
    try:
        wrap(trigger.name, definition, trigger.spec.body, pipelines, secrets, awaited_by=waiting)
    except UserError as error:
        path = (trigger.kind, "where") if definition.where else ("run" if key == "schedule" else key,)
        yield Problem(str(error), *path)


@rule("workflow-expression", "error", derived=True)
def workflow_limits(trigger: Subject, factory: Factory) -> Problems:
    """What is generated for a Logic App's `where` and parameters fits the limits of Logic Apps.

    An expression has at most 8,192 characters, and a condition may take up to 25 of them.
    """
    if (definition := trigger.definition) and _is_app(definition, factory) and _parameters_pass(trigger):
        try:
            build(definition, secrets=factory.project.secrets if factory.project else frozenset())
        except UserError as error:
            yield Problem(str(error), *((trigger.kind, "where") if definition.where else ("run",)))


@rule("where-order", "error", "blob", "event", "poll", "webhook", "request")
def text_order(trigger: Subject, _: Factory) -> Problems:
    """Text under `$gt`, `$gte`, `$lt` or `$lte` has at most 64 characters, all printable ASCII.

    The service orders text by a culture's rules, which differ between its machines. `where` therefore compares
    character by character, which it can do only with such a bound. The field itself may hold any text. Compare with the
    bound's ASCII beginning, or list the values under `$in`.
    """
    for path, bound in leaves(trigger.where):
        if path[-1] in COMPARISONS and isinstance(bound, str) and (refusal := bound_refusal(bound)):
            yield Problem(f"{path[-1]} {refusal}", trigger.kind, "where", *path)


@rule("trigger-variable", "error")
def hidden_trigger(trigger: Subject, factory: Factory) -> Problems:
    """A pipeline that a wrapper or a Logic App starts does not read `pipeline().TriggerName` or its kin.

    With a wrapper they describe the generated pipeline's call, and from a Logic App a manual
    run, so the pipeline would work with wrong values. Give it a parameter, and pass the name as text or the time as
    `@trigger().startTime`. If it only logs them, and the other values will do, lower this rule in `rules`.
    """
    definition = trigger.definition
    key = definition and wrapped_for(definition, is_awaited=trigger.name in factory.awaited)
    if definition is None or not (_is_app(definition, factory) or key):
        return
    if _is_app(definition, factory):
        starter, harmless = "a Logic App starts it as a manual run", _RIGHT_FROM_LOGIC_APP
    else:
        key = "this schedule" if key == "schedule" else key
        starter, harmless = f"with {key} a generated pipeline starts it", set()
    for pipeline in dict(trigger.runs):
        properties = (factory.pipelines or ByName()).get(pipeline, {})
        if read := [name for name in trigger_variables(properties) if name not in harmless]:
            message = f"{pipeline!r} reads {', '.join(read)}, which would not describe this trigger, since {starter}"
            yield Problem(f"{message}; pass what it needs as a parameter", "run", pipeline)


@rule("whole-body", "warning", "blob", "event")
def whole_body(trigger: Subject, _: Factory) -> Problems:
    """A parameter names the field of `triggerBody()` that it reads.

    The service fills in `triggerBody().fileName`, `.folderPath` and `.event` by their spelling. For the body as a
    whole it is likely to give nothing, or something else.
    """
    fields = " or ".join(f"triggerBody().{field.name}" for field in BODY_FIELDS[trigger.kind])
    for pipeline, parameters in trigger.runs if _parameters_pass(trigger) else ():
        for name, value in parameters.items():
            if () in map(inside_body, uses(value).paths):
                message = f"parameter {name!r} of {pipeline!r} reads the whole body, which the service may not supply"
                yield Problem(f"{message}; read {fields}", "run", pipeline, name)


def _is_app(definition: Trigger, factory: Factory) -> bool:
    return factory.project.settings.in_logic_app(definition) if factory.project else definition.is_workflow


def _parameters_pass(trigger: Subject) -> bool:
    """Whether its parameters can be parsed and are not too many. Other rules report those faults."""
    try:
        uses([parameters for _, parameters in trigger.runs])
    except ExpressionError:
        return False
    return all(len(parameters) <= MAX_PARAMETERS for _, parameters in trigger.runs)

"""From what the files hold to validated triggers, with a stack's overrides, variables and `stacks` applied."""

from collections.abc import Collection
from dataclasses import replace
from functools import partial

from adf_triggers.files import nominal_time
from adf_triggers.files.imported import is_as_imported
from adf_triggers.files.overrides import Overrides
from adf_triggers.files.secret_text import fill
from adf_triggers.files.sources import Entry, Sources
from adf_triggers.model.declared import Declared, Locate, Project
from adf_triggers.model.definitions import KINDS, Trigger
from adf_triggers.model.event_sources import SOURCE_KEYS, source_refusal
from adf_triggers.model.fields import as_list, suggestion
from adf_triggers.model.findings import Finding, Location, Severity
from adf_triggers.model.names import same_name
from adf_triggers.model.secrecy import MASK, SecretPlaces
from adf_triggers.model.settings import NAMESPACE
from adf_triggers.model.validation import Problem, validate
from adf_triggers.model.variables import Path, keys_in, leaves, secret_paths

# Text that no rule judges, so a variable may stay open there.
_FREE_TEXT = {"description", "annotations", "storage", "topic", "prefix", "suffix", "subjectPrefix", "subjectSuffix"}
_FREE_TEXT |= {"where", "headers", "body", "auth", "waive"}


def resolve_loose(sources: Sources) -> Project:
    project = Project(sources.root)
    Resolver(project).resolve(sources)
    return project


def report(
    project: Project, problem: Problem, locate: Locate, name: str | None = None, severity: Severity = "error"
) -> None:
    project.findings.append(Finding(problem.rule, severity, str(problem), name, locate(*problem.path)))


class Resolver:
    """Adds a project's triggers and their findings to it. What follows from a broken setting is not reported."""

    def __init__(self, project: Project, broken_settings: Collection[str] = (), stacks: Collection[str] = ()) -> None:
        self.project, self.settings = project, project.settings
        self.broken_settings, self.stacks = broken_settings, stacks
        self.overrides = Overrides(self.settings.overrides)
        self.report = partial(report, project)

    def resolve(self, sources: Sources) -> None:
        project = self.project
        # A deploy would delete a trigger that could not be read, so in a stack that is never a mere warning.
        project.findings += [replace(each, severity="error") if project.stack else each for each in sources.findings]
        project.findings += sources.notes
        project.pipelines, project.unreadable = sources.pipelines, set(sources.unreadable)
        for entry in sources.entries.values():
            self._resolve(entry)
        # A name may be missing only because its file could not be read.
        if not any(finding.severity == "error" for finding in sources.findings):
            for problem in self.overrides.unused(sources.entries):
                self.report(problem, project.locate_setting)

    def _resolve(self, entry: Entry) -> None:
        project, name, form, locate = self.project, entry.name, entry.form, entry.locate
        if isinstance(form, dict):
            # A bare `request:` is a kind with all its defaults, and any other empty value is a key left out.
            form = {
                key: {} if value is None else value for key, value in form.items() if value is not None or key in KINDS
            }
            form, patterns, problems = self.overrides.apply(name, form)
            locate = partial(self._locate, entry, patterns) if patterns else locate
            for problem in problems:
                self.report(problem, project.locate_setting, name)
        as_imported = is_as_imported(form)
        secrets = SecretPlaces.of(secret_paths(form, self.settings.vars, project.secrets) if project.secrets else ())
        form, is_marked = nominal_time.marked(form, self.settings.vars)
        form, undefined = fill(form, self.settings.vars, project.secrets)
        trigger, problems = validate(Trigger, form)
        # A value that holds an open variable, or a secret that is not decrypted here, cannot be judged.
        open_paths = [path for path, _ in undefined]
        if MASK in project.secrets:
            open_paths += [path for path, value in leaves(form) if isinstance(value, str) and MASK in value]
        for problem in problems:
            is_open = any(problem.path[: len(path)] == path for path in open_paths)  # One value can be a list of one.
            if not is_open or problem.rule == "unknown-key":
                # A message may quote a part of its value, which no mask would find.
                discreet = replace(problem, message="its value is not valid here, and is not shown since it is secret")
                self.report(discreet if secrets.covers(*problem.path) else problem, locate, name)
        if not self._in_stack(name, form, locate):
            return
        # The rules cannot judge a trigger that lacks one of these values.
        blind = [path for path in open_paths if not (_FREE_TEXT & set(path) or (path[:1] == ("run",) and path[2:]))]
        self._report_open(entry, locate, undefined, blind)
        if trigger is None and not undefined and problems and all(each.path in open_paths for each in problems):
            message = "this holds a secret, which only a deploy decrypts, so the trigger is not checked here"
            self.report(Problem("undefined-variable", problems[0].path, message), locate, name, "warning")
        if trigger is None or (blind and undefined) or not self._has_source(name, trigger, locate):
            project.unreadable.add(name)
            return
        if trigger.schedule and trigger.schedule.calendar:
            trigger = trigger.model_copy(update={"schedule": trigger.schedule.resolved(self.settings.calendars)})
        trigger = nominal_time.spelled(trigger) if is_marked else trigger
        project.triggers[name] = Declared(name, trigger, entry.folder, locate, secrets, entry.studio, as_imported)

    def _locate(self, entry: Entry, patterns: list[str], *path: str | int) -> Location | None:
        """A value that an override set is mended in the stack's file."""
        for pattern in reversed(patterns):
            written = (keys_in(at) for at, _ in leaves(self.settings.overrides[pattern]))
            if path and any(keys[: len(keys_in(path))] == keys_in(path) for keys in written):
                return self.project.locate_setting("overrides", pattern, *path)
        return entry.locate(*path)

    def _in_stack(self, name: str, form: object, locate: Locate) -> bool:
        stacks = form.get("stacks") if isinstance(form, dict) else None
        if stacks is None or self.project.stack is None:
            return True
        names = [str(stack) for stack in as_list(stacks)]
        for stack in [stack for stack in names if stack not in self.stacks]:
            message = f"no stack is called {stack!r}; {suggestion(stack, sorted(self.stacks))}"
            # Leaving a trigger out deletes it, so this stack's own name in another case is an error.
            mistyped = same_name(stack, self.project.stack)
            self.report(
                Problem("unknown-stack", ("stacks",), message), locate, name, "error" if mistyped else "warning"
            )
        return self.project.stack in names

    def _report_open(self, entry: Entry, locate: Locate, undefined: list[tuple[Path, str]], blind: list[Path]) -> None:
        for path, variable in dict.fromkeys(undefined):
            if self.project.stack is None and (path in blind or entry.studio):
                rule = "template-value" if entry.studio else "undefined-variable"
                unchecked = ", so this trigger is not checked" if path in blind else ""
                message = f"${{{variable}}} has no value here{unchecked}; a stack's vars can give it one"
                self.report(Problem(rule, path, message), locate, entry.name, "warning")
            elif self.project.stack and "vars" not in self.broken_settings:
                hint = f"; {suggestion(variable, self.settings.vars)}" if self.settings.vars else ""
                message = f"${{{variable}}} is not in {NAMESPACE}:vars (write $${{ for a literal ${{){hint}"
                self.report(Problem("undefined-variable", path, message), locate, entry.name)

    def _has_source(self, name: str, trigger: Trigger, locate: Locate) -> bool:
        if (source := trigger.source) is None or "${" in source or MASK in source:
            return True
        key, setting = SOURCE_KEYS[trigger.kind]
        keys = getattr(self.settings, setting)
        if "/" in source:
            message = source_refusal(trigger.kind, source)
        elif source in keys or self.project.stack is None:
            message = None
        elif setting in self.broken_settings:
            return False
        else:
            message = f"{source!r} is not a key of {NAMESPACE}:{setting}; {suggestion(source, keys)}"
        if message:
            self.report(Problem("unknown-source", (trigger.kind, key), message), locate, name)
        return message is None

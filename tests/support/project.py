"""A Pulumi project in a temporary folder, run by the real engine against a sandbox."""

import json
import os
import signal
import subprocess
import tempfile
import textwrap
from contextlib import suppress
from pathlib import Path

import psutil
from ruamel.yaml import YAML

REPOSITORY = Path(__file__).parents[2]
PROGRAM = "from adf_triggers.components.program import main\n\nmain()\n"


class Running:
    """A command in the background."""

    def __init__(self, command, folder, env):
        self.files = [tempfile.TemporaryFile("w+") for _ in range(2)]  # noqa: SIM115 - `wait` closes them
        self.process = subprocess.Popen(
            command, cwd=folder, env=env, stdin=subprocess.DEVNULL, stdout=self.files[0], stderr=self.files[1]
        )

    def wait(self, seconds=300):
        """The finished process, with `output` for both streams together."""
        result = subprocess.CompletedProcess(self.process.args, self.process.wait(seconds))
        for name, file in zip(("stdout", "stderr"), self.files, strict=True):
            with file:
                file.seek(0)
                setattr(result, name, file.read())
        result.output = result.stdout + result.stderr
        return result

    def interrupt(self):
        self.process.send_signal(signal.SIGINT)

    def kill(self, *, all_it_started=True):
        """As when a machine is lost, unless it is to be the one process alone."""
        process = psutil.Process(self.process.pid)
        family = [process, *(process.children(recursive=True) if all_it_started else [])]
        for act in ("suspend", "kill"):  # None of them may see another end.
            for one in family:
                with suppress(psutil.NoSuchProcess):
                    getattr(one, act)()
        return self.wait()


class Project:
    def __init__(self, folder, sandbox, stack="dev"):
        self.folder, self.stack, self.started = folder, stack, []
        # A developer's own Azure and Pulumi settings stay out.
        inherited = {
            key: value for key, value in os.environ.items() if not key.startswith(("ARM_", "AZURE_", "PULUMI_"))
        }
        self.env = inherited | sandbox.env
        folder.mkdir(parents=True, exist_ok=True)

    def create(self, name="test"):
        """Write a project with our program and no triggers, and make its stack."""
        self.write("Pulumi.yaml", YAML().load(REPOSITORY / "Pulumi.yaml") | {"name": name})
        self.write("__main__.py", PROGRAM)
        (self.folder / "stacks" / "triggers").mkdir(parents=True)
        self.pulumi("stack", "init", self.stack)
        return self

    def write(self, name, content):
        """Write text, less its indentation, or data: as JSON or YAML, by the file's suffix."""
        file = self.folder / name
        file.parent.mkdir(parents=True, exist_ok=True)
        if isinstance(content, str):
            file.write_text(textwrap.dedent(content))
        elif file.suffix == ".json":
            file.write_text(json.dumps(content, indent=2))
        else:
            YAML().dump(content, file)

    def configure(self, **settings):
        """Set `adf-triggers:` settings, or others by their full key. None removes one."""
        name = f"stacks/Pulumi.{self.stack}.yaml"
        document = YAML().load(self.folder / name)
        config = {"azure-native:location": "westeurope", **document.get("config", {})}
        config |= {key if ":" in key else f"adf-triggers:{key}": value for key, value in settings.items()}
        self.write(name, {**document, "config": {key: value for key, value in config.items() if value is not None}})

    def start(self, *command, env=None):
        self.started.append(Running([*map(str, command)], self.folder, self.env | (env or {})))
        return self.started[-1]

    def run(self, *command, ok=True, env=None):
        """Run to the end. It must succeed, or with `ok=False` fail; `ok=None` allows both."""
        result = self.start(*command, env=env).wait()
        assert ok is None or ok == (result.returncode == 0), f"{command} gave {result.returncode}:\n{result.output}"
        return result

    def pulumi(self, *arguments, **options):
        return self.run("pulumi", *arguments, **options)

    def cli(self, *arguments, **options):
        return self.run("adf-triggers", *arguments, **options)

    def up(self, *flags, **options):
        return self.pulumi("up", "--yes", "--skip-preview", *flags, **options)

    def start_up(self, *flags, **options):
        return self.start("pulumi", "up", "--yes", "--skip-preview", *flags, **options)

    def outputs(self):
        return json.loads(self.pulumi("stack", "output", "--json").stdout)

    def state(self):
        """The stack's resources as Pulumi stores them, secrets encrypted."""
        return json.loads(self.pulumi("stack", "export").stdout)["deployment"].get("resources", [])

    def close(self):
        for running in self.started:
            if running.process.poll() is None:
                running.kill()


def has_traceback(output):
    """After a failed step the engine may cut off a registration, and Pulumi's SDK then prints one of its own."""
    endings = "Resource monitor has terminated", "context canceled"
    return "Traceback" in output and not any(ending in output for ending in endings)

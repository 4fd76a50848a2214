"""The sandbox in a process of its own, for tests that deploy a project and see what runs."""

import json
import os
import ssl
import subprocess
import sys
import time
from collections.abc import Mapping
from datetime import datetime, timedelta
from pathlib import Path
from typing import Any, Self
from urllib.error import HTTPError
from urllib.parse import quote, urlencode
from urllib.request import HTTPSHandler, ProxyHandler, Request, build_opener
from uuid import uuid4

from adf_triggers import system
from adf_triggers.azure.clouds import STORAGE_AUDIENCE
from adf_triggers.azure.resources import EVENT_GRID_VERSION, GROUP_VERSION, STORAGE_VERSION
from adf_triggers.files.stack_files import find_root, selected_stack
from adf_triggers.model.fields import Json, suggestion
from adf_triggers.model.findings import UserError
from adf_triggers.model.names import same_name
from adf_triggers.model.settings import GENERATED_PREFIX, Factory, Storage, Topic
from adf_triggers.testing.trial_project import copy_project

_COMMAND = [sys.executable, "-P", "-c", "from adf_triggers.cli.main import main; main()"]
_EVER = {"lastUpdatedAfter": "1970-01-01T00:00:00Z", "lastUpdatedBefore": "9999-01-01T00:00:00Z"}


class Sandbox:
    """Runs for the length of a `with` block, and keeps its files in `folder`. Its clock moves only by `advance`."""

    def __init__(self, folder: Path, now: datetime | str = "2027-01-04T00:00:00Z") -> None:
        self._folder, self._start = folder.resolve(), str(now)
        self._project, self._stack = self._folder / "project", ""
        self.env: dict[str, str] = {}
        """The whole environment for a process that is to use the sandbox. Your own Azure settings are left out."""
        self.outputs: Json = {}
        """The stack's outputs, as of the last deploy."""

    def __enter__(self) -> Self:
        own = {key: one for key, one in os.environ.items() if not key.startswith(("ARM_", "AZURE_", "PULUMI_"))}
        home, log = self._folder / "sandbox", self._folder / "sandbox.log"
        home.mkdir(parents=True, exist_ok=True)
        (ready := home / "env.json").unlink(missing_ok=True)
        command = [*_COMMAND, "sandbox", "serve", "--dir", str(home), "--now", self._start]
        with log.open("wb") as said:
            self._process = subprocess.Popen(command, cwd=home, env=own, stdout=said, stderr=said)
        try:
            while not ready.exists():  # With no limit, since the first start may have to install Pulumi.
                if self._process.poll() is not None:
                    raise UserError(f"The sandbox did not start:\n{log.read_text('utf-8', 'replace')}")
                time.sleep(0.02)
            self.env = own | json.loads(ready.read_bytes())
            trust = ssl.create_default_context(cafile=home / "ca.pem")
        except BaseException:
            self.__exit__()
            raise
        self._opener = build_opener(ProxyHandler({}), HTTPSHandler(context=trust))
        return self

    def __exit__(self, *_: object) -> None:
        self._process.terminate()
        self._process.wait()

    @property
    def url(self) -> str:
        return f"https://{self.env['ARM_METADATA_HOSTNAME']}"

    @property
    def subscription(self) -> str:
        """The id of its one subscription."""
        return f"/subscriptions/{self.env['ARM_SUBSCRIPTION_ID']}"

    def deploy(self, folder: Path | str = ".", stack: str | None = None, settings: Json | None = None) -> None:
        """Run `pulumi up` on a copy of the project. `settings` replace the stack's own, such as `{"factory": …}`."""
        root = find_root(Path(folder).resolve())
        stack = (stack or selected_stack(root)).rpartition("/")[2]
        if self._stack not in ("", stack):
            raise UserError(f"This sandbox holds the stack {self._stack}. Start another for {stack}.")
        copy_project(root, stack, settings or {}, self._project)
        self._run(["pulumi", "stack", "select", "--create", stack])
        self._stack = stack
        self.command("up", "--yes", "--skip-preview")
        self.outputs = json.loads(self._run(["pulumi", "stack", "output", "--json"]))

    def command(self, *arguments: str) -> str:
        """Run `adf-triggers` on what was deployed, and give its standard output. A failure raises."""
        self._require_deploy()
        return self._run([*_COMMAND, *arguments, "--stack", self._stack])

    def advance(self, by: timedelta) -> None:
        """Move the clock, and fire all that falls due."""
        self.request("POST", "/_sandbox/clock", {"advance": by.total_seconds()})

    def upload(self, storage: str, path: str, content: bytes = b"x") -> None:
        """Write the blob `container/name` to the account with that key in the stack's settings, name or id."""
        account = self._source("storage", storage, Storage.arm_type, STORAGE_VERSION)
        url = account["properties"]["primaryEndpoints"]["blob"] + quote(path.lstrip("/"))
        self._send("PUT", url, content, STORAGE_AUDIENCE, {"x-ms-blob-type": "BlockBlob", "x-ms-version": "2023-11-03"})

    def publish(self, topic: str, event: Json) -> None:
        """Send an event to the topic with that key, name or id. It needs only `eventType` and `subject`."""
        now = self.request("GET", "/_sandbox/clock")["now"]
        whole = {"id": str(uuid4()), "eventTime": now, "data": {}, "dataVersion": "1"} | event
        url = self._source("topics", topic, Topic.arm_type, EVENT_GRID_VERSION)["properties"]["endpoint"]
        self._send("POST", url, json.dumps([whole]).encode(), "https://eventgrid.azure.net")

    def runs(self, pipeline: str | None = None, *, factory: str | None = None) -> list[Json]:
        """The runs of your pipelines, oldest first, as Azure gives them: `status`, `parameters` and so on.

        With several factories, `factory` is the name in Azure or the id of one.
        """
        known = self._ids(Factory.arm_type)
        if not factory and len(known) != 1 and "factoryId" not in self.outputs:
            raise UserError(f"Give `factory`; {suggestion('', known)}")
        chosen = _chosen(factory, known) if factory else self.outputs.get("factoryId") or next(iter(known.values()))
        url = f"{chosen}/queryPipelineRuns?api-version=2018-06-01"
        query = _EVER | {"orderBy": [{"orderBy": "RunStart", "order": "ASC"}]}
        pages = [self.request("POST", url, query)]
        while token := pages[-1].get("continuationToken"):
            pages.append(self.request("POST", url, query | {"continuationToken": token}))
        found = (run for page in pages for run in page["value"] if not run["pipelineName"].startswith(GENERATED_PREFIX))
        return [run for run in found if not pipeline or same_name(run["pipelineName"], pipeline)]

    def request(self, method: str, path: str, body: object = None) -> Any:
        """Call an ARM path, with its `?api-version=`, or a control call, as someone who may do everything."""
        content = None if body is None else json.dumps(body).encode()
        return self._send(method, f"{self.url}/{path.lstrip('/')}", content, self.url)

    def _send(
        self, method: str, url: str, content: bytes | None, audience: str, headers: Mapping[str, str] | None = None
    ) -> Any:
        form = {"grant_type": "client_credentials", "scope": f"{audience.rstrip('/')}/.default"}
        form |= {"client_id": self.env["ARM_CLIENT_ID"], "client_secret": self.env["ARM_CLIENT_SECRET"]}
        signed = self._open(
            Request(f"{self.url}/{self.env['ARM_TENANT_ID']}/oauth2/v2.0/token", urlencode(form).encode())
        )
        sent = {"Authorization": f"Bearer {signed['access_token']}", "Content-Type": "application/json"}
        return self._open(Request(url, content, sent | dict(headers or {}), method=method))

    def _open(self, request: Request) -> Any:
        try:
            with self._opener.open(request) as reply:
                return json.loads(reply.read() or "null")
        except HTTPError as error:
            with error:
                detail = error.read().decode(errors="replace")
            raise UserError(f"The sandbox answered {request.full_url} with {error.code}: {detail}") from None

    def _require_deploy(self) -> None:
        if not self._stack:
            raise UserError("Nothing is deployed. Call `deploy` first.")

    def _ids(self, arm_type: str) -> dict[str, str]:
        """The ids of the sandbox's resources of a type, by name."""
        self._require_deploy()
        query = urlencode({"api-version": GROUP_VERSION, "$filter": f"resourceType eq '{arm_type}'"})
        pages = [self.request("GET", f"{self.subscription}/resources?{query}")]
        while link := pages[-1].get("nextLink"):
            pages.append(self._send("GET", link, None, self.url))
        return {one["name"]: one["id"] for page in pages for one in page["value"]}

    def _source(self, setting: str, given: str, arm_type: str, version: str) -> Any:
        keys = {key: one["id"] for key, one in self.outputs.get("sources", {}).get(setting, {}).items()}
        return self.request("GET", f"{_chosen(given, self._ids(arm_type) | keys)}?api-version={version}")

    def _run(self, command: list[str]) -> str:
        done = subprocess.run(
            system.located(command, self.env),
            cwd=self._project,
            env=self.env,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            encoding="utf-8",
            errors="replace",
        )
        if done.returncode:
            raise UserError(f"The command failed with {done.returncode}:\n{done.stdout}{done.stderr}")
        return done.stdout


def _chosen(given: str, known: Mapping[str, str]) -> str:
    if given not in (*known, *known.values()):
        raise UserError(f"The sandbox has no {given!r}; {suggestion(given, known)}")
    return known.get(given, given)

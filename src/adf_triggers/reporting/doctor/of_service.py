"""What only the service's own adapter can tell."""

from adf_triggers.model.names import ByName
from adf_triggers.operations.consent import command
from adf_triggers.operations.deployed import Deployed
from adf_triggers.reporting.doctor.problem import UP, Problem
from adf_triggers.reporting.observation import Observation


async def problems(deployed: Deployed, observations: list[Observation]) -> list[Problem]:
    own = ByName((one.known.name, one) for one in observations if one.known.lives and not one.known.is_app)
    found = []
    for trouble in await deployed.service.troubles(own):
        one = own[trouble.trigger]
        if one.known.running or "outside" in one.record.halts:  # Otherwise it is off by our doing.
            pause, resume, start = (command(verb, one.title) for verb in ("pause", "resume", "start"))
            fixes = {"deploy": UP, "restart": f"{pause} && {resume}" if one.known.running else start}
            fix = fixes[trouble.cure] if trouble.cure else None
            found.append(Problem(trouble.rule, one.title, trouble.message, fix, trouble.severity))
    return found

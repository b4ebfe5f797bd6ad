"""Driving a dialogue: one call per agent per round, against the clock."""

import asyncio
import logging
import secrets
from collections.abc import Collection

from grpc import StatusCode
from grpc.aio import AioRpcError

from aitia.argumentation import Absence, Act, Dialogue, Reply
from aitia.errors import InputError
from aitia_api.channels import explain
from aitia_api.v1.agent_pb2 import ArgueRequest
from aitia_api.v1.argumentation_pb2 import Turn
from aitia_services.coalition.registry import Registry
from aitia_services.runtime import logs, wire
from aitia_services.runtime.rpc import Call

_SHORTEST_ROUND_SECONDS = 0.005
_ABSENCES = {
    StatusCode.DEADLINE_EXCEEDED: Absence.TIMEOUT,
    StatusCode.UNAVAILABLE: Absence.UNREACHABLE,
    StatusCode.CANCELLED: Absence.UNREACHABLE,  # by a server that is stopping
    StatusCode.UNAUTHENTICATED: Absence.UNREACHABLE,  # its token is being replaced, or another has its port
    StatusCode.NOT_FOUND: Absence.UNREACHABLE,
    StatusCode.UNIMPLEMENTED: Absence.UNREACHABLE,
}

log = logging.getLogger(__name__)


async def drive(
    dialogue: Dialogue, registry: Registry, unreached: Collection[str], limit: Call
) -> wire.Received:
    """Run the dialogue to its close, which comes by the deadline of `limit`. Returns the valid responses."""
    dialogue_id = secrets.token_hex(12)
    received = {}

    async def ask(name: str, turn: Turn, seconds: float) -> None:
        absence = Absence.UNREACHABLE
        if (entry := registry.registered.get(name)) and name not in unreached:
            request = ArgueRequest(agent=name, dialogue_id=dialogue_id, turn=turn)
            try:
                response = await entry.stub.Argue(request, timeout=seconds)
                message = response.reply
                if (message.agent, message.round) != (name, turn.round):
                    raise InputError("it is for another agent or round")
                dialogue.receive(wire.get_reply(message))
                received[name, turn.round] = response
                return
            except AioRpcError as error:
                # Only the code is kept: the details are the agent's own business.
                absence = _ABSENCES.get(error.code(), Absence.FAILED)
                logs.seldom(
                    log, name, f"agent {name} at {entry.agent.address} did not argue: {explain(error)}"
                )
            except InputError as error:
                log.warning("agent %s sent an invalid reply: %s", name, error)
                absence = Absence.FAILED
        dialogue.receive(Reply(name, turn.round, Act.ABSENT, absence=absence))

    while turns := dialogue.turns():
        # A silent agent uses up half of what is left, so the others still have time to finish.
        seconds = limit.remaining() / 2
        if seconds < _SHORTEST_ROUND_SECONDS:
            dialogue.cut()
        else:
            await asyncio.gather(*[ask(name, turn, seconds) for name, turn in wire.put_turns(turns).items()])
    return received

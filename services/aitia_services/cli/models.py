"""`aitia models`: the versions that a running server has learnt, and whom it trusts."""

from collections.abc import Sequence
from enum import StrEnum
from typing import TYPE_CHECKING, Annotated

import typer

from aitia.errors import AitiaError, InputError
from aitia_services.cli import connecting, output

if TYPE_CHECKING:
    from aitia_api.client import Client
    from aitia_api.v1.feedback_pb2 import GetTrustResponse, ModelHistory, ModelVersion

_RETRAIN_SECONDS = 3600


class Action(StrEnum):
    LIST = "list"
    TRUST = "trust"
    RETRAIN = "retrain"
    ROLLBACK = "rollback"


@connecting.connected
def models(
    connection: connecting.Connection,
    action: Annotated[Action, typer.Argument(case_sensitive=False, help="What to do.")] = Action.LIST,
    agent: Annotated[str, typer.Option(metavar="NAME", help="Only this agent's model.")] = "",
    combination: Annotated[
        bool, typer.Option("--combination", help="Only the manager's combination.")
    ] = False,
    to: Annotated[
        int,
        typer.Option(
            metavar="N", min=0, max=2**31, help="The version to roll back to.", show_default="the one before"
        ),
    ] = 0,
    json: output.JsonFlag = False,
) -> None:
    """List the versions of the models that learn from feedback, retrain or roll back one, or show trust."""
    from aitia_api.v1 import feedback_pb2 as pb

    connecting.check_text(agent)
    if (agent and combination) or (action is Action.ROLLBACK and not (agent or combination)):
        raise InputError("give either --agent NAME or --combination")
    if to and action is not Action.ROLLBACK:
        raise InputError("--to goes with `aitia models rollback`")
    if action is Action.TRUST:
        asked = pb.GetTrustRequest(agent=agent)
        _show_trust(connection.run(lambda c: c.feedback.GetTrust(asked, timeout=c.timeout)), json)
    elif action is Action.ROLLBACK:
        back = pb.RollBackModelRequest(agent=agent, version=to)
        _show([connection.run(lambda c: c.feedback.RollBackModel(back, timeout=c.timeout)).model], json)
    else:
        listing = pb.ListModelVersionsRequest(agent=agent)
        found = connection.run(lambda c: c.feedback.ListModelVersions(listing, timeout=c.timeout)).models
        chosen = [model for model in found if not (combination and model.agent)]
        if not chosen:
            raise InputError("this token may see no such model")
        if action is Action.LIST:
            _show(chosen, json)
        else:
            _retrain(connection, [model.agent for model in chosen], json)


def _name(agent: str) -> str:
    return f"agent {agent}" if agent else "the combination"


def _retrain(connection: connecting.Connection, agents: Sequence[str], json: bool) -> None:
    """Among several models, one that has too little to learn from, or is down, does not stop the others."""
    from grpc import StatusCode
    from grpc.aio import AioRpcError

    from aitia_api.v1 import feedback_pb2 as pb
    from aitia_services.runtime.feedback_wire import as_json

    async def retrain(client: "Client", agent: str) -> bool:
        request = pb.RetrainModelRequest(agent=agent)
        try:
            result = (await client.feedback.RetrainModel(request, timeout=_RETRAIN_SECONDS)).result
        except AioRpcError as error:
            if len(agents) == 1 or error.code() not in (
                StatusCode.FAILED_PRECONDITION,
                StatusCode.UNAVAILABLE,
            ):
                raise
            output.note(f"{_name(agent)}: {error.details()}")
            return error.code() is StatusCode.FAILED_PRECONDITION
        if json:
            output.emit({"agent": agent} | as_json(result))
        else:
            typer.echo(
                f"{_name(agent)}, version {result.version}, {as_json(result)['state']}: {result.reason}"
            )
        return result.state != pb.MODEL_STATE_FAILED

    async def work(client: "Client") -> list[str]:
        return [_name(agent) for agent in agents if not await retrain(client, agent)]

    if failed := connection.run(work):
        raise AitiaError(f"could not retrain {', '.join(failed)}")


def _row(version: "ModelVersion") -> list[str]:
    from aitia_services.runtime.feedback_wire import as_json

    start = [str(version.version), as_json(version)["state"], f"{version.create_time.ToDatetime():%F %T}Z"]
    if not version.held_out:
        return [*start, "", "", "", "", version.reason]
    loss = f"{version.loss_before:.3f} -> {version.loss:.3f}"
    error = f"{version.error_before:.0%} -> {version.error:.0%}"
    return [
        *start,
        f"{version.verdicts:,}",
        f"{version.held_out:,}",
        loss,
        error,
        f"against {version.against}",
    ]


def _show(histories: Sequence["ModelHistory"], json: bool) -> None:
    from aitia_services.runtime.feedback_wire import as_json

    for number, model in enumerate(histories):
        if json:
            output.emit(as_json(model))
            continue
        state = f"version {model.serving} serves; new verdicts: {model.fresh_verdicts:,}"
        state += "; learning is paused until `aitia models retrain`" * model.paused
        typer.secho("\n" * bool(number) + f"{_name(model.agent)}: {model.problem or state}", bold=True)
        if model.versions:
            header = ["version", "state", "made", "verdicts", "held out", "log loss", "wrong", ""]
            output.table(header, map(_row, model.versions), right=(0, 3, 4))


def _show_trust(found: "GetTrustResponse", json: bool) -> None:
    from aitia_services.runtime.feedback_wire import as_json

    rows = []
    for agent in found.agents:
        if json:
            output.emit(as_json(agent) | {"version": found.version})
        everything = f"all, in {agent.verdicts:,} verdict{'s' * (agent.verdicts != 1)}"
        lines = [(everything, agent.trust, agent.threshold, ["", "", ""])]
        lines += [
            (c.cause, c.trust, c.threshold, [f"{n:,}" for n in (c.named, c.right, c.occurred)])
            for c in agent.causes
        ]
        for cause, trust, threshold, counts in lines:
            rows.append(
                [agent.agent, cause, f"{trust:.2f}", f"{threshold:.2f}" if threshold else "", *counts]
            )
    if not json:
        output.table(
            ["agent", "cause", "trust", "threshold", "named", "right", "occurred"], rows, right=range(2, 7)
        )

"""`aitia feedback`: confirm or correct diagnoses on a running server, and read verdicts back."""

from collections import Counter
from collections.abc import Sequence
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from aitia.errors import InputError
from aitia_services.cli import connecting, output

if TYPE_CHECKING:
    from aitia_api.client import Client
    from aitia_api.v1.feedback_pb2 import Feedback, GiveFeedbackResponse

_BATCH_SECONDS = 120  # enough for a batch of corrections that all wait for a silent agent
_COLUMNS = {
    "id": ("id", "incident", "incident_id", "case", "case_id"),
    **{name: (name,) for name in ("kind", "verdict", "cause", "resource", "revision", "note")},
}


@connecting.connected
def feedback(
    connection: connecting.Connection,
    name: Annotated[
        str, typer.Argument(metavar="[ID]", help="An incident or a case.", show_default=False)
    ] = "",
    confirm: Annotated[bool, typer.Option("--confirm", help="Its first cause was right.")] = False,
    cause: Annotated[str, typer.Option("--cause", metavar="CAUSE", help="The true cause was this.")] = "",
    resource: Annotated[
        str, typer.Option(metavar="NAME", help="What the cause struck, in an incident.")
    ] = "",
    no_fault: Annotated[bool, typer.Option("--no-fault", help="Nothing was wrong.")] = False,
    note: Annotated[str, typer.Option(metavar="TEXT", help="Kept with the verdict.")] = "",
    revision: Annotated[
        int,
        typer.Option(metavar="N", min=0, max=2**31, help="The one that you saw.", show_default="the latest"),
    ] = 0,
    kind: Annotated[str, typer.Option(metavar="incident|case", help="For an id that names both.")] = "",
    file: Annotated[
        Path | None,
        typer.Option("--file", metavar="FILE", help="A table of verdicts: id, verdict, cause, resource."),
    ] = None,
    limit: Annotated[int, typer.Option(metavar="N", min=1, help="The most verdicts to list.")] = 50,
    json: output.JsonFlag = False,
) -> None:
    """Confirm or correct a diagnosis. With only an id, show its verdict; with nothing, list the newest."""
    from aitia_services.runtime.feedback_wire import read_feedback

    connecting.check_text(name, cause, resource, note, kind)
    chosen = {"confirmed": confirm, "corrected": cause, "no_fault": no_fault}
    verdicts = [verdict for verdict, given in chosen.items() if given]
    if len(verdicts) > 1 or (not verdicts and (resource or note or revision)):
        raise InputError("give one of --confirm, --cause and --no-fault")
    if file and (name or verdicts or kind):
        raise InputError("give either --file, or an id and its verdict")
    if verdicts and not name:
        raise InputError("give the id of the incident or the case")
    terms = {"cause": cause, "resource": resource, "note": note, "revision": revision}
    given = read_feedback({"id": name, "kind": kind, "verdict": "".join(verdicts)} | terms)
    if file:
        _give_table(connection, file, json)
    elif verdicts:
        _report(connection.run(lambda client: client.give(given)), json)
    elif name:
        _show(connection, given, json)
    else:
        _list(connection.run(lambda client: _newest(client, limit)), json)


def _truth(verdict: "Feedback") -> str:
    return f"{verdict.cause} at {verdict.resource}" if verdict.resource else verdict.cause


def _word(verdict: "Feedback") -> str:
    from aitia_services.runtime.feedback_wire import VERDICTS

    return VERDICTS[verdict.verdict].replace("_", " ")


def _report(answer: "GiveFeedbackResponse", json: bool) -> None:
    from aitia_services.runtime.feedback_wire import as_json

    if json:
        return output.emit(
            as_json(answer.feedback) | {"repeated": answer.repeated, "replaced": answer.replaced}
        )
    verdict, truth = answer.feedback, _truth(answer.feedback)
    remark = (
        " (as before, so it counts once)" * answer.repeated
        + " (in place of the earlier verdict)" * answer.replaced
    )
    typer.echo(f"{verdict.id}: {_word(verdict)}{truth and f', {truth}'}{remark}")


def _give_table(connection: connecting.Connection, path: Path, json: bool) -> None:
    """A row that is refused costs no other, and sending the file again is harmless."""
    from aitia_api.v1.feedback_pb2 import GiveFeedbackBatchRequest
    from aitia_services.runtime.feedback_wire import MAX_VERDICTS, read_feedback

    verdicts, refused, counts = {}, {}, Counter[str]()
    for line, row in _read_table(path):
        try:
            verdicts[line] = read_feedback(row)
        except InputError as error:
            refused[line] = str(error)

    async def send(client: "Client") -> None:
        unsent = iter(verdicts)
        with output.progress("Sending", len(verdicts)) as advance:
            while lines := list(islice(unsent, MAX_VERDICTS)):
                batch = GiveFeedbackBatchRequest(feedback=[verdicts[line] for line in lines])
                answer = await client.feedback.GiveFeedbackBatch(batch, timeout=client.timeout)
                for line, outcome in zip(lines, answer.outcomes, strict=True):
                    if outcome.HasField("refusal"):
                        refused[line] = outcome.refusal
                        continue
                    counts["repeated" if outcome.stored.repeated else "stored"] += 1
                    if json:
                        _report(outcome.stored, json)
                advance(len(lines))

    try:
        connection.run(send, _BATCH_SECONDS)
    finally:
        for line in sorted(refused):
            output.note(f"{path}, line {line}: {refused[line]}")
    summary = f"{counts['stored']:,} stored, {counts['repeated']:,} repeated, {len(refused):,} refused"
    if refused:
        raise InputError(summary, file=path)
    output.note(f"Verdicts: {summary}.")


def _read_table(path: Path) -> list[tuple[int, dict[str, str]]]:
    from aitia import tables

    sheet = tables.read(path, expect=[name for names in _COLUMNS.values() for name in names])
    columns = {key: at for key, names in _COLUMNS.items() if (at := sheet.find(*names)) is not None}
    if "id" not in columns or not columns.keys() & {"verdict", "cause"}:
        raise InputError("it needs a column `id`, and a column `verdict` or `cause`", file=path)
    return [(line, dict(zip(columns, cells, strict=True))) for line, cells in sheet.rows(*columns.values())]


def _show(connection: connecting.Connection, given: "Feedback", json: bool) -> None:
    from aitia_api.v1.feedback_pb2 import GetFeedbackRequest

    request = GetFeedbackRequest(id=given.id, kind=given.kind)
    found = connection.run(lambda client: client.feedback.GetFeedback(request, timeout=client.timeout))
    if found.HasField("feedback"):
        _list([found.feedback], json)
    else:
        output.note(f"{given.id} has no verdict. Give --confirm, --no-fault, or --cause with one of these:")
        output.note(f"  {', '.join(found.causes)}")


async def _newest(client: "Client", limit: int) -> list["Feedback"]:
    from aitia_api.v1.feedback_pb2 import ListFeedbackRequest

    request, found = ListFeedbackRequest(page_size=min(limit, 1000)), list["Feedback"]()
    while True:
        page = await client.feedback.ListFeedback(request, timeout=client.timeout)
        found += page.feedback
        if len(found) >= limit or not page.next_page_token:
            return found[:limit]
        request.page_token = page.next_page_token


def _list(verdicts: Sequence["Feedback"], json: bool) -> None:
    from aitia_services.runtime.feedback_wire import as_json

    if json:
        for verdict in verdicts:
            output.emit(as_json(verdict))
    elif verdicts:
        rows = [
            [
                *(v.id, _word(v), _truth(v), v.author, f"{v.update_time.ToDatetime():%F %T}Z"),
                ", ".join(v.awaited),
                v.note,
            ]
            for v in verdicts
        ]
        output.table(["id", "verdict", "cause", "by", "time", "yet to reach", "note"], rows)
    else:
        output.note("No verdicts yet. Give one with `aitia feedback ID --confirm`.")

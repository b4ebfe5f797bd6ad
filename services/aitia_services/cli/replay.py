"""`aitia diagnose --topology --alarms`: recorded alarms become incidents, printed for people or as JSON."""

import textwrap
from collections import Counter
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime
from pathlib import Path

import msgspec
import typer

from aitia.alarms import mapping, reading
from aitia.alarms.records import Batch
from aitia.argumentation import Diagnosis, Relation
from aitia.errors import InputError, located
from aitia.files import read_text, write_bytes
from aitia.formats import save
from aitia.fragments import messages
from aitia.fragments.export import Situation
from aitia.fragments.library import Library
from aitia.incidents.claims import favourite, some
from aitia.incidents.records import UNEXPLAINED, Cause, Effect, Incident
from aitia.incidents.replay import Replay
from aitia.prose import printable
from aitia.sensitivity.briefs import Brief
from aitia.topology.reading import read
from aitia.topology.resources import kind_of, label_of
from aitia_services.cli.folders import make_folder
from aitia_services.cli.output import emit, note, table

_NAMED = 4
_WIDTH = 110


def replay(
    topology: Path,
    alarms: Path,
    fragments: Sequence[Path],
    message_files: Sequence[Path],
    names: mapping.Mapping,
    *,
    central: bool,
    export: Path | None,
    transcript: bool,
    as_json: bool,
) -> None:
    imported = read([topology])
    if imported.notes:
        note(f"{topology}: not all of it was taken as it stands; `aitia import` lists what changed")
    library, batch, told = Library.load(fragments), reading.read(alarms, names), []
    for path in message_files:
        with located(path):
            told.append(messages.parse(read_text(path)))
    if batch.rejected and not batch.alarms:
        first = batch.rejected[0]
        raise InputError(f"no record could be read; {first.place}: {first.reason}", file=alarms)
    player = Replay(imported.topology, library, names, central=central, explain=True)
    player.resolver.check_mapping()
    if export:
        make_folder(export)
        player.on_situation = lambda incident, situation: _export(export / incident, situation)
    play(player, batch, told, as_json=as_json, transcript=transcript)


def play(
    player: Replay,
    batch: Batch,
    told: Sequence[messages.Triples] = (),
    *,
    as_json: bool,
    transcript: bool,
    gist: bool = False,
) -> None:
    """With `gist`, the transcript is cut to how the first incident's argument opened and ended."""
    dialogues: dict[str, Diagnosis] = {}  # by incident: the last one about it

    def remember(diagnosis: Diagnosis, effects: Sequence[Effect]) -> None:
        for incident in (effect.incident for effect in effects):
            if incident.shared:
                dialogues[incident.id] = diagnosis

    if transcript:
        player.on_dialogue = remember
    incidents = player.run(batch, told)
    briefs = player.explanations()
    for incident in incidents:
        brief = briefs.get(incident.id)
        argued = incident.id in dialogues and (not gist or incident is incidents[0])
        argument = list((_gist if gist else _argument)(dialogues[incident.id])) if argued else []
        if as_json:
            why = {"explanation": brief and brief.as_json()}
            emit(incident.as_json() | why | ({"argument": argument} if transcript else {}))
        elif incident.causes[0].cause != UNEXPLAINED:
            _show(incident, brief, argument)
    residue = [incident for incident in incidents if incident.causes[0].cause == UNEXPLAINED]
    if residue and not as_json:
        table(("Unexplained", "From", "At", "Alarms", "Perhaps"), map(_row, residue))
    _account(player, batch, incidents)
    if told:
        note(f"The messages bear on {len({hint.node for hint in player.hints})} fault(s) of this network")


def _show(incident: Incident, brief: Brief | None, argument: Sequence[str]) -> None:
    first, *others = incident.causes
    flags = [flag for flag in ("planned", "partial") if getattr(incident, flag)]
    ending = "still raised" if incident.end is None else f"cleared {_clock(incident.end)}"
    typer.secho(printable(f"{incident.id}  {_cause(first)}"), bold=True)
    _line("When", ", ".join([f"from {_clock(incident.start)}", ending, *flags]))
    where = f" in {', '.join(incident.domains)}" if incident.domains else ""
    _line("Alarms", f"{incident.alarm_count}{where}: {_types(incident, 4)}")
    for number, (state, resources) in enumerate(incident.affected.items()):
        named = [label_of(resource) for resource in resources if kind_of(resource) != "circuit"]
        _line("" if number else "Affected", f"{state}: {some(named or [*map(label_of, resources)])}")
    if likely := [cause for cause in others if cause.probability >= 0.005] or others[:1]:
        _line("Or", "; ".join(map(_cause, likely[:3])))
    for title, text in brief.points() if brief else ():
        _line(title, text)
    if action := next((cause.action for cause in incident.causes if cause.action), ""):
        _line("Action", action)
    for number, line in enumerate(argument):
        _line("" if number else "Argument", line)
    print()


def _row(incident: Incident) -> list[str]:
    perhaps = [_cause(cause) for cause in incident.causes[1:2] if cause.probability >= 0.05]
    resource = incident.causes[0].resource
    return [incident.id, _clock(incident.start), resource, _types(incident, 2), "".join(perhaps)]


def _types(incident: Incident, most: int) -> str:
    types = Counter(alarm.type for alarm in incident.alarms).most_common()
    return some([f"{name} x{count}" if count > 1 else name for name, count in types], most)


def _argument(diagnosis: Diagnosis) -> Iterator[str]:
    """Each change in what an agent believes, or in how that bears on the others."""
    said: dict[str, tuple[str, list[str]]] = {}
    for entry in diagnosis.transcript:
        if entry.reply.argument is None:
            continue
        alone, best = (
            favourite(entry.reply.argument.assumptions[0]),
            favourite(entry.reply.argument.proposals[0]),
        )
        bearings = [
            f"supports {other}" if relation is Relation.SUPPORT else f"attacks {other} ({relation})"
            for other, relation in entry.relations.items()
        ]
        agent, claim = entry.reply.agent, f"{best[0]} ({_percent(best[1])})"
        if agent not in said and alone[0] != best[0]:
            claim = f"by its own alarms, {alone[0]} ({_percent(alone[1])}); having heard the others, {claim}"
        elif agent in said and said[agent][0] == best[0]:
            claim = "holds to that"
        if said.get(agent) != (best[0], bearings):
            said[agent] = best[0], bearings
            yield f"{entry.reply.round}. {agent}: {'; '.join([claim, *bearings])}"


def _gist(diagnosis: Diagnosis) -> Iterator[str]:
    """Each agent's first word, and the last word of those that changed their minds."""
    firsts: dict[str, str] = {}
    lasts: dict[str, tuple[str, str]] = {}
    for entry in diagnosis.transcript:
        if argument := entry.reply.argument:
            agent, (claim, chance) = entry.reply.agent, favourite(argument.proposals[0])
            allies = [other for other, relation in entry.relations.items() if relation is Relation.SUPPORT]
            rivals = [other for other in entry.relations if other not in allies]
            stances = [f"{v} {' and '.join(a)}" for v, a in (("attacks", rivals), ("supports", allies)) if a]
            stance = f"{agent} {', '.join(stances) or 'says'}"
            if agent not in firsts:
                yield f"{stance}: {claim} ({_percent(chance)})"
                firsts[agent] = claim
            lasts[agent] = claim, stance
    for agent, (claim, stance) in lasts.items():
        if claim != firsts[agent]:
            yield f"in the end {stance}: {claim}"


def _account(player: Replay, batch: Batch, incidents: Sequence[Incident]) -> None:
    caused = sum(incident.causes[0].cause != UNEXPLAINED for incident in incidents)
    counts = {reason.replace("_", " "): count for reason, count in player.outcomes.most_common()}
    counts |= {"not alarms": sum(batch.ignored.values()), "rejected": len(batch.rejected)}
    outcomes = ", ".join(f"{count:,} {reason}" for reason, count in counts.items() if count)
    note(f"{batch.records:,} records{f' ({outcomes})' if outcomes else ''}")
    note(
        f"{caused:,} incident(s) with a cause and {len(incidents) - caused:,} unexplained; "
        f"{player.background():,} lone or chronic alarm(s) are in none"
    )
    for rejected in batch.rejected[:_NAMED]:
        note(printable(f"Rejected {rejected.place}: {rejected.reason}"))
    for part in ("alarm", "device", "component"):
        if names := [f"{name} ({n:,})" for (kind, name), n in player.unmatched.most_common() if kind == part]:
            note(printable(f"Unknown {part} names: {some(names)}; `aitia check --draft` helps to map them"))


def _export(stem: Path, situation: Situation) -> None:
    save(situation.model, f"{stem}.aitia")
    write_bytes(f"{stem}.evidence.json", msgspec.json.encode(situation.evidence) + b"\n")
    sources = {
        name: {
            "fragment": p.fragment,
            "binding": p.binding,
            "parameters": {str(n): v for n, v in p.parameters},
        }
        for name, p in situation.provenance.items()
    }
    write_bytes(f"{stem}.fragments.json", msgspec.json.encode(sources) + b"\n")


def _cause(cause: Cause) -> str:
    return f"{cause.name}, {_percent(cause.probability)}"


def _percent(probability: float) -> str:
    return "over 99%" if probability > 0.99 else "under 1%" if probability < 0.01 else f"{probability:.0%}"


def _clock(time: float) -> str:
    return f"{datetime.fromtimestamp(time, UTC):%Y-%m-%d %H:%M:%S} UTC"


def _line(title: str, text: str) -> None:
    print(
        textwrap.TextWrapper(_WIDTH, f"  {title:<10}", " " * 15, break_on_hyphens=False).fill(printable(text))
    )

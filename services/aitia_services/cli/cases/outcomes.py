"""What became of each row, and how it is shown."""

from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import typer
from google.protobuf.json_format import MessageToDict

from aitia.errors import ImpossibleEvidence, InputError
from aitia.numerals import is_missing
from aitia_api.v1.diagnosis_pb2 import Diagnosis, Entry
from aitia_services.cli import output
from aitia_services.cli.explain import show_brief
from aitia_services.runtime import wire

if TYPE_CHECKING:
    from aitia.sensitivity.briefs import Brief

_NOTES_SHOWN = 10


class Outcome(NamedTuple):
    """A diagnosis, and what each agent told the holder of the table alone."""

    line: int
    diagnosis: Diagnosis
    unknown: Sequence[tuple[str, Mapping[str, str]]]
    clashes: Sequence[tuple[str, Mapping[str, str]]]
    briefs: Sequence["Brief"] = ()


def record(outcome: Outcome, arguments: bool) -> dict[str, object]:
    """The JSON form. It holds nothing private, so that it can be passed on."""
    diagnosis = outcome.diagnosis
    fields: dict[str, object] = {
        "line": outcome.line,
        "case": diagnosis.case_id,
        "causes": [
            {"cause": c.cause, "probability": c.probability, "variable": c.variable} for c in diagnosis.causes
        ],
        "partial": diagnosis.partial,
        "participants": diagnosis.participants[:],
        "dissenters": diagnosis.dissenters[:],
        "missing": {agent: wire.ABSENCE_OF[why] for agent, why in sorted(diagnosis.missing.items())},
        "disputes": [
            {"variable": d.variable, "readings": wire.get_dispute(d).readings} for d in diagnosis.disputes
        ],
        "unknown_states": [
            {"agent": u.agent, "variable": u.variable, "value": u.value} for u in diagnosis.unknown_states
        ],
        "rounds": diagnosis.rounds,
        "transcript": [_entry(entry, arguments) for entry in diagnosis.transcript],
    }
    if diagnosis.model_versions:  # only a server keeps versions
        fields["model_versions"] = dict(sorted(diagnosis.model_versions.items()))
        fields["combination_version"] = diagnosis.combination_version
    return fields


def _entry(entry: Entry, arguments: bool) -> dict[str, Any]:
    reply = entry.reply
    fields: dict[str, Any] = {"round": reply.round, "agent": reply.agent, "act": wire.ACT_OF[reply.act]}
    if reply.HasField("argument"):
        fields["relations"] = {agent: wire.RELATION_OF[r] for agent, r in sorted(entry.relations.items())}
        for proposal in map(wire.get_statement, reply.argument.proposals[:1]):
            fields["proposes"] = {"cause": ", ".join(proposal.top()), "probability": max(proposal.weights)}
        if arguments:
            fields["argument"] = MessageToDict(reply.argument, preserving_proto_field_name=True)
    return fields


def _percent(probability: float) -> str:
    if 0.9995 <= probability < 1:
        return ">99.9%"
    return "<0.1%" if 0 < probability < 0.0005 else f"{probability:.1%}"


def _cells(outcome: Outcome) -> list[str]:
    diagnosis = outcome.diagnosis
    several = len({cause.variable for cause in diagnosis.causes}) > 1
    cells = [str(outcome.line)]
    for cause in diagnosis.causes[:2]:
        cells += [f"{cause.variable}={cause.cause}" if several else cause.cause, _percent(cause.probability)]
    remarks = [
        f"without {a} ({wire.ABSENCE_OF[why].replace('_', ' ')})"
        for a, why in sorted(diagnosis.missing.items())
    ]
    if diagnosis.partial:
        remarks = [f"partial: {', '.join(remarks) or 'cut short'}"]
    if diagnosis.dissenters:
        remarks.append(f"dissent: {', '.join(diagnosis.dissenters)}")
    remarks += [str(wire.get_dispute(dispute)) for dispute in diagnosis.disputes]
    return [*cells, *[""] * (5 - len(cells)), "; ".join(remarks)]


def _transcript(diagnosis: Diagnosis) -> None:
    rows = []
    for entry in diagnosis.transcript:
        fields, argument = _entry(entry, arguments=False), entry.reply.argument
        gives = [f"readings ({len(argument.evidence)})"] if argument.evidence else []
        gives += ["a likelihood"] if argument.likelihoods else []
        proposal = fields.get("proposes")
        rows.append(
            [
                str(fields["round"]),
                fields["agent"],
                fields["act"],
                ", ".join(gives),
                f"{proposal['cause']} {_percent(proposal['probability'])}" if proposal else "",
                ", ".join(f"{agent}: {relation}" for agent, relation in fields.get("relations", {}).items()),
            ]
        )
    output.table(["round", "agent", "act", "gives", "proposes", "bears on"], rows, right=[0])
    typer.echo()


class Printer:
    """Results go out as they come. What is wrong with the table is summed up at the end."""

    def __init__(self, path: Path, json: bool, transcript: bool):
        self._path = path
        self._json = json
        self._transcript = transcript
        self._rows: list[list[str]] = []
        self._unknown: Counter[tuple[str, str, str]] = Counter()
        self._first_seen: dict[tuple[str, str, str], int] = {}
        self._impossible: list[tuple[int, str]] = []
        self._variables: set[str] = set()

    def add(self, outcome: Outcome) -> None:
        shared = {(u.agent, u.variable, u.value) for u in outcome.diagnosis.unknown_states}
        for key in sorted(
            shared.union((a, *item) for a, readings in outcome.unknown for item in readings.items())
        ):
            if not is_missing(key[2]):
                self._unknown[key] += 1
                self._first_seen.setdefault(key, outcome.line)
        self._variables |= {cause.variable for cause in outcome.diagnosis.causes if cause.variable}
        for agent, clash in outcome.clashes[:1]:
            self._impossible.append(
                (outcome.line, f"agent {agent}: {ImpossibleEvidence(dict(sorted(clash.items())))}")
            )
        if self._json:
            why = {"explanations": [brief.as_json() for brief in outcome.briefs]} if outcome.briefs else {}
            output.emit(record(outcome, self._transcript) | why)
            return
        self._rows.append(_cells(outcome))
        if self._transcript:
            self._flush()
            _transcript(outcome.diagnosis)
        for brief in outcome.briefs:
            self._flush()
            show_brief(brief)

    def _flush(self) -> None:
        if self._rows:
            output.table(
                ["line", "cause", "probability", "runner-up", "probability", "remarks"],
                self._rows,
                right=[0, 2, 4],
            )
            self._rows = []

    def finish(self) -> None:
        self._flush()
        if len(self._variables) > 1:
            output.note(
                f"The agents diagnose different variables ({', '.join(sorted(self._variables))}), so their "
                "answers are not combined. If these are one thing, give it one name in every model."
            )
        for key, count in self._unknown.most_common(_NOTES_SHOWN):
            agent, variable, value = key
            place = f"{self._path}, line {self._first_seen[key]}"
            output.note(
                f"{place}: agent {agent} has never seen {variable}={value!r}, "
                f"which counts as unobserved{_more(count)}"
            )
        if len(self._unknown) > _NOTES_SHOWN:
            output.note(f"{self._path}: and {len(self._unknown) - _NOTES_SHOWN:,} more unknown states")
        for line, reason in self._impossible[:1]:
            raise InputError(reason + _more(len(self._impossible)), file=self._path, line=line)


def _more(rows: int) -> str:
    return f" ({rows:,} such rows)" if rows > 1 else ""

"""The library's messages as protobuf, and back. What comes in is checked; what goes out is trusted."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from itertools import accumulate, chain
from typing import Any, TypeVar

from aitia.argumentation import (
    Absence,
    Act,
    Argument,
    Baseline,
    Diagnosis,
    Dispute,
    Relation,
    Reply,
    Statement,
    Turn,
)
from aitia.errors import InputError
from aitia_api.v1 import argumentation_pb2 as pb
from aitia_api.v1 import diagnosis_pb2
from aitia_api.v1.agent_pb2 import ArgueResponse

_Item = TypeVar("_Item")

MAX_CASE_ID = 200
MAX_REVISION = 2**31 - 1  # what a column holds
_PAGE_SIZE = 50
MAX_PAGE_SIZE = 1000
_PAGE_BYTES = 3 * 2**20  # below the 4 MB that a gRPC client takes by default

Received = Mapping[tuple[str, int], ArgueResponse]  # by agent and round, oldest first

_ACTS = {act: pb.Act.Value(f"ACT_{act.name}") for act in Act}
_ABSENCES = {absence: pb.Absence.Value(f"ABSENCE_{absence.name}") for absence in Absence}
_RELATIONS = {relation: pb.Relation.Value(f"RELATION_{relation.name}") for relation in Relation}
ACT_OF = {number: act for act, number in _ACTS.items()}
ABSENCE_OF = {number: absence for absence, number in _ABSENCES.items()}
RELATION_OF = {number: relation for relation, number in _RELATIONS.items()}


def check_case_id(case: str) -> None:
    if not (0 < len(case) <= MAX_CASE_ID and case.isprintable()):
        raise InputError(f"a case id is 1 to {MAX_CASE_ID} printable characters, not {case[:MAX_CASE_ID]!r}")


def position(page_token: str) -> int | None:
    """The sequence number at which a listing goes on."""
    if page_token and not (page_token.isascii() and page_token.isdigit() and len(page_token) < 19):
        raise InputError("page_token is not one that this service gave")
    return int(page_token) if page_token else None


def page_size(asked: int) -> int:
    return min(asked or _PAGE_SIZE, MAX_PAGE_SIZE)


def fitting(items: Sequence[_Item], size: Callable[[_Item], int]) -> Sequence[_Item]:
    """As many of the first items as one message can hold, and one at least."""
    return items[: sum(total <= _PAGE_BYTES for total in accumulate(map(size, items))) or 1]


def _put_statement(statement: Statement, message: pb.Statement) -> None:
    # Messages are filled in place, here and below: one that is built and then attached is copied.
    message.variables.extend(statement.variables)
    message.states.extend(chain.from_iterable(statement.configurations))
    message.weights.extend(statement.weights)
    message.remainder = statement.remainder


def _configurations(states: tuple[str, ...], width: int) -> tuple[tuple[str, ...], ...]:
    if width == 1:
        return tuple(zip(states))
    return tuple([states[at : at + width] for at in range(0, len(states), width)])


def get_statement(message: pb.Statement, distribution: bool = True) -> Statement:
    variables, states = tuple(message.variables[:]), message.states[:]
    configurations = _configurations(tuple(states), len(variables) or 1)
    statement = Statement(variables, configurations, tuple(message.weights[:]), message.remainder)
    statement.check(distribution=distribution)
    return statement


def put_disputes(disputes: Iterable[Dispute]) -> list[pb.Dispute]:
    return [
        pb.Dispute(
            variable=d.variable, readings=[pb.SourcedReading(source=s, value=v) for s, v in d.readings]
        )
        for d in disputes
    ]


def get_dispute(message: pb.Dispute) -> Dispute:
    return Dispute(message.variable, tuple((side.source, side.value) for side in message.readings))


def _put_argument(argument: Argument, message: pb.Argument) -> None:
    message.author = argument.author
    message.basis = argument.basis
    for statement in argument.likelihoods:
        _put_statement(statement, message.likelihoods.add())
    for statement in argument.assumptions:
        _put_statement(statement, message.assumptions.add())
    for statement in argument.proposals:
        _put_statement(statement, message.proposals.add())
    for baseline in argument.baselines:
        _put_statement(baseline.belief, message.baselines.add(given=sorted(baseline.given)).belief)
    if argument.evidence or argument.claims or argument.unknown or argument.disputes:
        message.MergeFrom(
            pb.Argument(
                evidence=argument.evidence,
                claims=sorted(argument.claims),
                unknown=argument.unknown,
                disputes=put_disputes(argument.disputes),
            )
        )


def _baselines(messages: Iterable[pb.Baseline]) -> tuple[Baseline, ...]:
    baselines = tuple([Baseline(frozenset(b.given[:]), get_statement(b.belief)) for b in messages])
    if len({(b.belief.variables, b.belief.configurations) for b in baselines}) > 1:
        raise InputError("the baselines of one argument must list the same configurations")
    return baselines


_ARGUMENT_FIELDS: dict[str, Callable[[Any], Any]] = {
    "basis": int,
    "author": str,
    "evidence": dict,
    "likelihoods": lambda messages: tuple([get_statement(m, distribution=False) for m in messages[:]]),
    "assumptions": lambda messages: tuple(map(get_statement, messages[:])),
    "proposals": lambda messages: tuple(map(get_statement, messages[:])),
    "baselines": lambda messages: _baselines(messages[:]),
    "claims": frozenset,
    "unknown": dict,
    "disputes": lambda messages: tuple(map(get_dispute, messages)),
}


def _get_argument(message: pb.Argument) -> Argument:
    # Most fields are empty, and even an empty one is slow to walk.
    fields = {field.name: _ARGUMENT_FIELDS[field.name](value) for field, value in message.ListFields()}
    return Argument(fields.pop("author", ""), **fields)


def put_turns(turns: Mapping[str, Turn]) -> dict[str, pb.Turn]:
    """The turns of one round, which have the same evidence."""
    first = next(iter(turns.values()))
    common = pb.Turn(
        case_id=first.case,
        round=first.round,
        threshold=first.threshold,
        adopt=first.adopt,
        subject=first.subject,
        evidence=first.evidence,
        basis=first.basis,
    )
    said: dict[int, pb.Argument] = {}  # by identity, as an argument may be worded for each hearer
    messages = {}
    for name, turn in turns.items():
        messages[name] = message = pb.Turn(opposed=turn.opposed)
        message.MergeFrom(common)
        for argument in turn.heard:
            if id(argument) not in said:
                _put_argument(argument, said.setdefault(id(argument), pb.Argument()))
            message.heard.append(said[id(argument)])
        for names in turn.wanted:
            message.wanted.add(names=sorted(names))
        if turn.contested:
            message.contested.extend(sorted(turn.contested))
            message.ceded.extend(sorted(turn.ceded))
    return messages


def get_turn(message: pb.Turn) -> Turn:
    check_case_id(message.case_id)
    if not message.round or not 0 < message.threshold < 1:
        raise InputError("a turn needs a round from 1 and a threshold between 0 and 1")
    return Turn(
        message.case_id,
        message.round,
        message.threshold,
        message.adopt,
        message.subject,
        message.evidence,  # not copied, as an agent that passes never reads it
        message.basis,
        tuple(map(_get_argument, message.heard[:])),
        tuple([frozenset(variables.names) for variables in message.wanted[:]]),
        frozenset(message.contested[:]),
        frozenset(message.ceded[:]),
        message.opposed,
    )


def put_reply(reply: Reply) -> pb.Reply:
    message = pb.Reply(agent=reply.agent, round=reply.round, act=_ACTS[reply.act], rests=reply.rests)
    if reply.argument:
        _put_argument(reply.argument, message.argument)
    if reply.absence:
        message.absence = _ABSENCES[reply.absence]
    return message


def get_reply(message: pb.Reply) -> Reply:
    act = ACT_OF.get(message.act)
    if act is None or (act is Act.ARGUE) != message.HasField("argument"):
        raise InputError("a reply needs an act, and an argument exactly when it argues")
    argument = _get_argument(message.argument) if act is Act.ARGUE else None
    return Reply(message.agent, message.round, act, argument, ABSENCE_OF.get(message.absence), message.rests)


def put_diagnosis(diagnosis: Diagnosis) -> diagnosis_pb2.Diagnosis:
    """All but the transcript."""
    return diagnosis_pb2.Diagnosis(
        case_id=diagnosis.case,
        revision=diagnosis.revision,
        causes=[
            diagnosis_pb2.Cause(cause=c.cause, probability=c.probability, variable=c.variable)
            for c in diagnosis.causes
        ],
        partial=diagnosis.partial,
        participants=diagnosis.participants,
        dissenters=diagnosis.dissenters,
        missing={agent: _ABSENCES[absence] for agent, absence in diagnosis.missing.items()},
        evidence=diagnosis.evidence,
        disputes=put_disputes(diagnosis.disputes),
        unknown_states=[
            diagnosis_pb2.UnknownState(agent=o.source, variable=o.variable, value=o.value)
            for o in diagnosis.unknown
        ],
        unused=diagnosis.unused,
        rounds=diagnosis.rounds,
    )


def put_transcript(diagnosis: Diagnosis, message: diagnosis_pb2.Diagnosis, received: Received) -> None:
    """Add the transcript to `message`. Replies that were `received` as messages are not converted again."""
    for entry in diagnosis.transcript:
        response = received.get((entry.reply.agent, entry.reply.round))
        line = message.transcript.add(reply=response.reply if response else put_reply(entry.reply))
        for agent, relation in entry.relations.items():
            line.relations[agent] = _RELATIONS[relation]

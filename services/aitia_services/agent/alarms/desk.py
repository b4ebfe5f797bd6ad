"""Where HTTP and gRPC hand in alarms: read them, give each to its domain's agent, and account for them."""

import asyncio
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress

from grpc import StatusCode

from aitia.alarms.mapping import Mapping as AlarmMapping
from aitia.alarms.records import Alarm, Batch, Rejected
from aitia.errors import AitiaError, InputError, unknown
from aitia.fragments.messages import Triples
from aitia_api.v1 import alarm_pb2 as pb
from aitia_services.agent.alarms.agent import AlarmAgent, Busy
from aitia_services.runtime.access import Caller, Forbidden
from aitia_services.runtime.domains import agent_name
from aitia_services.runtime.rpc import Refusal

Read = Callable[[AlarmMapping, float], Batch | Triples]

MAX_BYTES_IN_HAND = 2**26
_LEAST_BYTES = 2**15  # that a request counts for, which bounds their number
_REJECTIONS_SHOWN = 1000


class Desk:
    def __init__(self, agents: Mapping[str, AlarmAgent], any_name: bool):
        """With `any_name` there is no topology, and the one agent answers to every domain's name."""
        self._agents, self._any_name = agents, any_name
        self._in_hand = 0

    def agent(self, domain: str, caller: Caller) -> AlarmAgent:
        name = agent_name(domain).casefold()
        agent = next((a for a in self._agents.values() if self._any_name or a.name.casefold() == name), None)
        if agent is None:
            names = [name for name in self._agents if caller.sees(name)]
            raise Refusal(
                StatusCode.NOT_FOUND, str(unknown("domain", domain[:100], names, "at this address"))
            )
        caller.require_domain(agent.name)
        return agent

    def candidates(self, domain: str, caller: Caller) -> list[AlarmAgent]:
        """The agents that the caller may feed, with the named one first."""
        named = [self.agent(domain, caller)] if domain else []
        others = [a for name, a in sorted(self._agents.items()) if caller.sees(name) and a not in named]
        if not (named or others):
            raise Forbidden(f"the token {caller.name!r} is for no domain at this address")
        return named + others

    @contextmanager
    def room(self) -> Iterator[Callable[[int], None]]:
        """Admit a request, or refuse it. Gives a function to call with the size of each part that is read."""
        held = 0

        def hold(size: int) -> None:
            nonlocal held
            if self._in_hand + size > MAX_BYTES_IN_HAND:
                raise Busy("too many alarms are being read")
            held, self._in_hand = held + size, self._in_hand + size

        try:
            hold(_LEAST_BYTES)
            yield hold
        finally:
            self._in_hand -= held

    async def receive(
        self, agents: Sequence[AlarmAgent], read: Read, *, quick: bool = False
    ) -> pb.SendAlarmsResponse:
        """What belongs to none of `agents` goes to the first. A `quick` read is not worth a thread."""

        def prepare() -> Triples | tuple[Batch, list[int]]:
            content = read(agents[0].knowledge.resolver.mapping, time.time())
            return (content, _owners(content.alarms, agents)) if isinstance(content, Batch) else content

        try:
            content = prepare() if quick else await asyncio.to_thread(prepare)
        except InputError as error:
            await _note(agents[0], error)
            raise
        if isinstance(content, tuple):
            return await _deliver(agents, *content)
        told = await asyncio.gather(*(a.change(lambda live, now: live.tell(content, now)) for a in agents))
        return pb.SendAlarmsResponse(
            records=1, accepted=1, hints=dict.fromkeys(h for each in told for h in each)
        )


async def _note(agent: AlarmAgent, error: InputError) -> None:
    """A sender such as Alertmanager shows nobody the answer, so the domain's status must."""
    with suppress(AitiaError):
        await agent.take(Batch(rejected=[Rejected("the whole request", str(error)[:2000], "")]))


def _owners(alarms: Sequence[Alarm], agents: Sequence[AlarmAgent]) -> list[int]:
    """For each alarm, the position of its agent."""
    if len(agents) == 1:
        return [0] * len(alarms)
    exact: dict[str, int | None] = {}
    by_key: dict[str, int] = {}
    owners = []
    for alarm in alarms:
        if alarm.device not in exact:
            holders = (at for at, a in enumerate(agents) if alarm.device in a.knowledge.topology.devices)
            exact[alarm.device] = next(holders, None)
        owner = exact[alarm.device]
        if owner is None and alarm.device:
            resolved = (agent.knowledge.resolver.resolve(alarm) for agent in agents)
            owner = next((at for at, found in enumerate(resolved) if "device" not in found.unmatched), 0)
        if owner is not None and alarm.key:
            by_key[alarm.key] = owner
        owners.append(owner)
    return [_holder(a, by_key, agents) if at is None else at for a, at in zip(alarms, owners, strict=True)]


def _holder(alarm: Alarm, by_key: Mapping[str, int], agents: Sequence[AlarmAgent]) -> int:
    if alarm.key in by_key:
        return by_key[alarm.key]
    return next((at for at, agent in enumerate(agents) if agent.live and agent.live.holds(alarm)), 0)


async def _deliver(agents: Sequence[AlarmAgent], batch: Batch, owners: list[int]) -> pb.SendAlarmsResponse:
    shares = {at: Batch(windows=batch.windows, lifted=batch.lifted) for at in sorted(set(owners)) or [0]}
    for alarm, owner in zip(batch.alarms, owners, strict=True):
        shares[owner].alarms.append(alarm)
    if batch.rejected or batch.ignored:
        first = shares.setdefault(0, Batch())
        first.rejected, first.ignored = batch.rejected, batch.ignored
    takes = [agents[at].take(share) for at, share in shares.items()]
    receipts = await asyncio.gather(*takes) if takes[1:] else [await takes[0]]
    outcomes = {at: iter(receipt.outcomes) for at, receipt in zip(shares, receipts, strict=True)}
    return pb.SendAlarmsResponse(
        records=batch.records,
        accepted=len(batch.alarms),
        rejected=len(batch.rejected),
        ignored=sum(batch.ignored.values()),
        unmatched=sum(receipt.unmatched for receipt in receipts),
        outcomes=[next(outcomes[owner]) for owner in owners],
        rejections=[
            pb.Rejection(place=r.place, reason=r.reason, text=r.text)
            for r in batch.rejected[:_REJECTIONS_SHOWN]
        ],
        ignored_reasons=batch.ignored,
        domains={agents[at].name: len(share.alarms) for at, share in shares.items() if share.alarms},
    )

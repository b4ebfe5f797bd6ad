"""An alarm agent's explanations. They follow the commits of its incidents, while its correlator is idle."""

import asyncio
import logging
import time
from functools import partial

import sqlalchemy as sa
from grpc import StatusCode

from aitia.errors import InputError
from aitia.sensitivity.briefs import Brief
from aitia_services.agent.alarms import store
from aitia_services.agent.alarms.agent import AlarmAgent, Busy
from aitia_services.agent.alarms.live import Live
from aitia_services.agent.explaining.service import Outlet, explanations
from aitia_services.runtime.events import woken
from aitia_services.runtime.host import Host
from aitia_services.runtime.rpc import Call, Refusal

_GATHER_SECONDS = 1.0  # revisions often come in bursts
_SLICE_SECONDS = 0.01  # after which the correlator's thread is handed back
_COMMIT_SECONDS = 1.0  # explanations gather this long, since a commit costs about as much as making one
_SECONDS_AN_ALARM = 2e-4  # a generous guess at the work
_QUICK_ALARMS = 500

log = logging.getLogger(__name__)


class IncidentExplainer:
    def __init__(self, host: Host, agent: AlarmAgent):
        self._agent, self._explanations = agent, explanations(host)
        shares = host.config.content.alarms.shares(agent.name)
        self._outlet = Outlet(host, agent.database, agent.name, shares)
        self._explanations.sources[agent.name] = self
        self._entered: set[str] = set()  # those that took a result during the present round

    async def run(self) -> None:
        """For the length of a tenure. What is still to be explained is marked in the store."""
        agent = self._agent
        while True:
            await woken(agent.to_explain)
            await asyncio.sleep(_GATHER_SECONDS)
            owed = await agent.database.read(store.unexplained)
            while owed and await self._work_off(owed):
                owed = owed or await agent.database.read(store.unexplained)
            if owed:
                agent.to_explain.set()

    async def explain(self, name: str) -> Brief:
        """A reader never holds up the correlator for long: a large incident's last explanation will do."""
        agent = self._agent
        found = await agent.database.read(partial(store.explanation, name))
        if found is None:
            raise Refusal(StatusCode.NOT_FOUND, f"{agent.name} holds no incident {name[:100]!r}")
        brief = found.brief
        if agent.live and not found.recorded:  # the live view of one that a replay has adopted is stale
            brief = agent.live.briefs.get(name, brief)
            if brief is None or (brief.revision < found.revision and found.alarms <= _QUICK_ALARMS):
                brief = await agent.consult(lambda live: live.explain(name)) or brief
        if brief is None:
            raise Refusal(StatusCode.NOT_FOUND, f"{name} ended before it was explained")
        return brief

    async def enter(self, name: str, test: str, outcome: str, call: Call) -> None:
        def work(live: Live, now: float) -> None:
            try:
                live.enter(name, test, outcome, now)
            except InputError as error:  # raised before anything has changed
                raise Refusal(StatusCode.INVALID_ARGUMENT, str(error)) from None

        found = await self._agent.database.read(partial(store.explanation, name))
        if found and found.recorded:
            raise InputError(f"{name} comes from a replay, which takes no results of tests")
        await self._agent.change(work)
        # A result that moves no probability makes no revision, so the stored brief would pass for current.
        self._entered.add(name)
        self._agent.to_explain.set()
        if brief := await self._agent.consult(lambda live: live.explain(name)):
            await self._agent.write(lambda connection: store.put_explanations(connection, [brief]))

    async def _work_off(self, owed: list[store.Explained]) -> bool:
        """Explain and store some of `owed`, and take them off it. Says whether there was time for any."""
        done, until = list[store.Explained](), time.monotonic() + _COMMIT_SECONDS
        self._entered.clear()
        while owed and time.monotonic() < until and (some := await self._slice(owed)):
            done += some
        done = [each for each in done if each.id not in self._entered]  # those stay owed

        def work(connection: sa.Connection) -> None:
            store.mark_explained(connection, done)
            for each in done:
                if each.brief:
                    self._outlet.add(connection, each.brief)

        if done:
            await self._agent.write(work)
            self._agent.to_report.set()
        for each in done:
            if each.brief:
                self._outlet.count(each.brief)
        return bool(done)

    async def _slice(self, owed: list[store.Explained]) -> list[store.Explained]:
        async with self._explanations.paced():
            try:
                return await self._agent.consult(partial(_some, owed))
            except Busy:
                return []


def _some(owed: list[store.Explained], live: Live) -> list[store.Explained]:
    """None is begun that might still be running when the correlator has an answer to give."""
    done, stop = [], time.time() + _SLICE_SECONDS
    for each in list(owed):
        if (now := time.time()) > stop:
            break
        ready = each.recorded or each.id in live.briefs
        if not ready and now + _SLICE_SECONDS + each.alarms * _SECONDS_AN_ALARM > live.correlator.due:
            continue
        owed.remove(each)
        try:
            # What has ended keeps the explanation that it had, and a replay has left its own.
            left = each.brief if each.brief and each.brief.revision == each.revision else None
            brief = left if each.recorded else live.explain(each.id)
        except Exception:
            log.exception("incident %s could not be explained", each.id)
            brief = None
        done.append(each._replace(brief=brief))
    return done

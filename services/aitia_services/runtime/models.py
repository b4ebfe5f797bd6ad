"""The model cache and its gRPC service, which the inference and sensitivity services share."""

import asyncio
import hashlib
from collections import OrderedDict
from collections.abc import AsyncIterator
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from grpc import StatusCode
from prometheus_client import CollectorRegistry, Gauge

from aitia.errors import InputError, TooLarge
from aitia.files import MAX_FILE_BYTES
from aitia.formats import loads
from aitia.models import BayesianNetwork, FactorGraph, Finding
from aitia_api.v1 import model_pb2 as pb
from aitia_services.runtime.access import Role, allow
from aitia_services.runtime.host import Host
from aitia_services.runtime.rpc import Call, Refusal
from aitia_services.runtime.workers import Workers

if TYPE_CHECKING:
    from aitia.inference.engine import Engine

# What a cached model is charged for: its tables, flat and scaled copies and pruning masks, and its plans.
_BYTES_PER_ENTRY, _BYTES_PER_VARIABLE = 32, 4096
_UPLOAD_ROOM = 2 * MAX_FILE_BYTES  # for all files that are being received


@dataclass
class CachedModel:
    id: str
    model: FactorGraph
    all_targets: bytes = b""
    description: pb.GetModelResponse | None = None
    _engines: dict[int, "Engine"] = field(default_factory=dict)

    @property
    def size(self) -> int:
        return _BYTES_PER_ENTRY * self.model.size + _BYTES_PER_VARIABLE * len(self.model.variables)

    def engine(self, memory: int) -> "Engine":
        """Call it off the event loop: the first use compiles."""
        if memory not in self._engines:
            self._engines[memory] = self.model.compile(memory)
        return self._engines[memory]


class ModelCache:
    """Models by the hash of their file. The least recently used make room for a new one."""

    def __init__(self, room: int, metrics: CollectorRegistry):
        self._room, self._used = room, 0
        self._models: OrderedDict[str, tuple[CachedModel, int]] = OrderedDict()
        self._parsing = asyncio.Lock()  # one file at a time, since parsing takes several times its size
        gauge = Gauge("aitia_model_cache_bytes", "Estimated size of the cached models.", registry=metrics)
        gauge.set_function(lambda: self._used)

    async def resolve(self, reference: pb.ModelRef) -> CachedModel:
        if reference.WhichOneof("source") is None:
            raise InputError("the request names no model")
        if reference.HasField("content"):
            return await self.add(reference.content)
        if reference.id not in self._models:
            raise Refusal(StatusCode.NOT_FOUND, f"model {reference.id[:64]!r} is not here; upload it")
        self._models.move_to_end(reference.id)
        return self._models[reference.id][0]

    async def add(self, content: bytes, id: str | None = None) -> CachedModel:
        id = id or hashlib.sha256(content).hexdigest()
        if id not in self._models:
            async with self._parsing:
                if id not in self._models:
                    self._admit(CachedModel(id, await asyncio.to_thread(loads, content)))
        return await self.resolve(pb.ModelRef(id=id))

    def _admit(self, entry: CachedModel) -> None:
        size = entry.size
        if size > self._room:
            raise TooLarge(f"the model needs {size / 2**20:,.0f} MB, more than compute.models_mb allows")
        self._used += size
        while self._used > self._room:
            self._used -= self._models.popitem(last=False)[1][1]
        self._models[entry.id] = entry, size


class ModelServicer:
    def __init__(self, cache: ModelCache):
        self._cache = cache
        self._receiving = 0

    @allow(Role.READ, Role.AGENT)
    async def UploadModel(
        self, requests: AsyncIterator[pb.UploadModelRequest], call: Call
    ) -> pb.UploadModelResponse:
        chunks, size, digest = [], 0, hashlib.sha256()
        try:
            async for request in requests:
                chunks.append(request.chunk)
                digest.update(chunks[-1])
                size += len(chunks[-1])
                self._receiving += len(chunks[-1])
                if size > MAX_FILE_BYTES:
                    raise TooLarge(f"the model is larger than the limit of {MAX_FILE_BYTES // 2**20} MB")
                if self._receiving > _UPLOAD_ROOM:
                    raise Refusal(StatusCode.RESOURCE_EXHAUSTED, "too many uploads at once; ask again")
            chunks = [b"".join(chunks)]
            entry = await self._cache.add(chunks[0], digest.hexdigest())
        finally:
            self._receiving -= size
        return pb.UploadModelResponse(id=entry.id, variable_count=len(entry.model.variables))

    @allow(Role.READ, Role.AGENT)
    async def GetModel(self, request: pb.GetModelRequest, call: Call) -> pb.GetModelResponse:
        entry = await self._cache.resolve(request.model)
        if entry.description is None:
            entry.description = pb.GetModelResponse(model=await asyncio.to_thread(_describe, entry))
        return entry.description


def _describe(entry: CachedModel) -> pb.Model:
    model = entry.model
    directed = isinstance(model, BayesianNetwork)
    described = pb.Model(id=entry.id, name=model.name, directed=directed)
    neighbours: dict[str, dict[str, None]] = {variable.name: {} for variable in model.variables}
    for factor in () if directed else model.factors:
        scope = dict.fromkeys(variable.name for variable in factor.scope)
        for name in scope:
            neighbours[name] |= scope
    for position, variable in enumerate(model.variables):
        described.variables.add(
            name=variable.name,
            states=variable.states,
            parents=[parent.name for parent in model.factors[position].parents] if directed else (),
            role=variable.role,
            cost=variable.cost,
            label=variable.label,
            neighbours=[name for name in neighbours[variable.name] if name != variable.name],
        )
    return described


def read_findings(findings: pb.Findings) -> dict[str, Finding]:
    """The findings in the order of their names, since that of a protobuf map is not stable."""
    states = findings.states
    evidence: dict[str, Finding] = {name: states[name] for name in sorted(states)}
    for name in sorted(findings.likelihoods):
        if name in evidence:
            raise InputError(f"{name!r} is given both a state and likelihoods")
        evidence[name] = findings.likelihoods[name].weights[:]
    return evidence


def computing(host: Host) -> tuple[ModelCache, Workers]:
    """The process's one cache and one set of workers, started by whichever service asks first."""
    if computing not in host.shared:
        config = host.config.content.compute
        cache, workers = ModelCache(config.models_mb * 2**20, host.metrics), Workers(config, host.metrics)
        host.cleanup.push_async_callback(workers.close)
        host.router.add(pb.DESCRIPTOR.services_by_name["ModelService"], ModelServicer(cache))
        host.shared[computing] = cache, workers
    shared: tuple[ModelCache, Workers] = host.shared[computing]
    return shared

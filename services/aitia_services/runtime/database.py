"""A service's database, in SQLite or PostgreSQL: reads on threads, and writes committed in groups."""

import asyncio
import sqlite3
import threading
import zlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from contextvars import copy_context
from functools import lru_cache
from pathlib import Path
from typing import Any, Protocol, TypeVar

import sqlalchemy as sa
from alembic import command
from alembic.config import Config
from alembic.util import CommandError
from sqlalchemy.dialects import postgresql, sqlite
from sqlalchemy.ext.compiler import compiles

from aitia.errors import AitiaError
from aitia_services.runtime import tables
from aitia_services.runtime.engines import schema_name
from aitia_services.runtime.threads import Threads

_Result = TypeVar("_Result")
_Work = Callable[[sa.Connection], Any]
Statement = sa.Select[*tuple[Any, ...]] | sa.Insert | sa.Update | sa.Delete

_READERS = 4
# They last for one transaction, so that schemas can share connections. The server ends a transaction whose
# process is frozen, or its locks would keep the standby out.
_ENTER = (
    "SELECT set_config('search_path', quote_ident(%s), true), set_config('lock_timeout', '15s', true), "
    "set_config('idle_in_transaction_session_timeout', '5s', true)"
)
_BAD_DATA = (sa.exc.DataError, sa.exc.IntegrityError, sqlite3.DataError, sqlite3.IntegrityError)
_MIGRATING = threading.Lock()  # Alembic keeps its context in globals


class StoreError(AitiaError):
    """The database cannot be reached, read or written. A write that fails so may yet have been committed."""


class BadData(StoreError):
    """The database works, but will never take these values."""


class Cursor(Protocol):
    @property
    def rowcount(self) -> int: ...

    def fetchall(self) -> Sequence[Any]: ...


class _Now(sa.FunctionElement[float]):
    type = sa.Double()
    inherit_cache = True


@compiles(_Now)
def _now(_: _Now, compiler: sa.Compiled, **__: object) -> str:
    if compiler.dialect.name == "sqlite":
        return "((julianday('now') - 2440587.5) * 86400)"
    return "date_part('epoch', clock_timestamp())"


NOW = _Now()  # Unix seconds by the database's clock, which all replicas share


def insert(connection: sa.Connection, table: sa.Table) -> sqlite.Insert | postgresql.Insert:
    """An INSERT that has `on_conflict_do_nothing` and `on_conflict_do_update`."""
    return sqlite.insert(table) if connection.dialect.name == "sqlite" else postgresql.insert(table)


def execute(connection: sa.Connection, statement: Statement, *rows: Mapping[str, object]) -> Cursor:
    """Run a statement that is built once, with each row of parameters. They are text, bytes and numbers.

    It goes straight to SQLite's driver, since SQLAlchemy would take five times as long as the work itself.
    """
    if connection.dialect.name != "sqlite":
        return connection.execute(statement, rows[0] if len(rows) == 1 else rows)
    return _direct(connection.connection.cursor(), statement, rows or [{}])


def execute_each(
    connection: sa.Connection, statement: Statement, rows: Sequence[Mapping[str, object]]
) -> None:
    """Unlike `execute`, it does nothing when there are no rows."""
    if rows:
        execute(connection, statement, *rows)


def _direct(cursor: Any, statement: Statement, rows: Sequence[Mapping[str, object]]) -> Cursor:
    text, fixed = _sqlite_text(statement, tuple(rows[0]))
    filled = [{**fixed, **row} for row in rows] if fixed else rows
    done: Cursor = cursor.execute(text, filled[0]) if len(rows) == 1 else cursor.executemany(text, filled)
    return done


@lru_cache(1024)
def _sqlite_text(statement: Statement, names: tuple[str, ...]) -> tuple[str, dict[str, object]]:
    """With the values that the statement holds itself."""
    compiled = statement.compile(dialect=sqlite.dialect(paramstyle="named"), column_keys=list(names))
    held = {name: bind.value for bind, name in compiled.bind_names.items() if not bind.required}
    return str(compiled), held


def upsert(
    connection: sa.Connection,
    table: sa.Table,
    rows: Sequence[Mapping[str, Any]],
    where: sa.ColumnElement[bool] | None = None,
) -> None:
    """Store rows that have the same columns, in place of any with the same primary key that meet `where`."""
    if rows:
        execute(connection, _upsert(connection.dialect.name, table, tuple(rows[0]), where), *rows)


@lru_cache(1024)
def _upsert(
    dialect: str, table: sa.Table, names: tuple[str, ...], where: sa.ColumnElement[bool] | None
) -> sa.Insert:
    statement = sqlite.insert(table) if dialect == "sqlite" else postgresql.insert(table)
    changes = {name: statement.excluded[name] for name in names if not table.c[name].primary_key}
    return statement.on_conflict_do_update(index_elements=table.primary_key, set_=changes, where=where)


def _upgrade(connection: sa.Connection, service: str, versions: Path) -> None:
    config = Config()
    config.set_main_option("script_location", "aitia_services.runtime:migrations")
    config.set_main_option("path_separator", "newline")
    config.set_main_option("version_locations", str(versions).replace("%", "%%"))
    config.attributes.update(connection=connection, version_table=f"{service}_version")
    command.upgrade(config, "head")


class Database:
    """Work is a function of a connection. A write may run twice, so it must change nothing else.

    In PostgreSQL it is a schema of its own. Work must not sit idle for seconds, since it holds locks.
    """

    def __init__(self, engine: sa.Engine, name: str):
        self.name = name
        self.failure: StoreError | None = None  # the latest, until `check` has passed it on
        self._engine = engine
        self._sqlite = engine.dialect.name == "sqlite"
        self._schema = schema_name(name)
        self._lone = engine.execution_options(
            isolation_level="AUTOCOMMIT", schema_translate_map={None: self._schema}
        )
        self._pending = {"runtime": tables.MIGRATIONS}
        self._suspect = False
        self._readers = Threads("database-read", _READERS)
        self._writer = Threads("database-write")
        self._kept: sa.PoolProxiedConnection | None = None
        self._queue: list[tuple[_Work, asyncio.Future[Any]]] = []
        self._flushing: asyncio.Task[None] | None = None
        self._callbacks: set[Callable[[], None]] = set()

    def migrate(self, service: str, versions: Path) -> None:
        """Bring a service's tables up to date. Each has its own history, so they can share a database.

        A server may be down for now, so there it happens before the first read or write that reaches it.
        """
        self._pending = self._pending | {service: versions}
        if self._sqlite:
            self._migrate()

    async def read(self, work: Callable[[sa.Connection], _Result]) -> _Result:
        """Each statement sees what was committed before it began."""

        def connected() -> _Result:
            self._migrate()
            with self._reported(), self._engine.connect() as connection:
                if not self._sqlite:
                    connection.exec_driver_sql(_ENTER, (self._schema,))
                return work(connection)

        return await self._readers.run(connected)

    async def look_up(
        self, query: sa.Select[*tuple[Any, ...]], parameters: Mapping[str, object]
    ) -> Sequence[Any]:
        """A few rows of text, bytes and numbers, by an index and a query that is built once.

        SQLite finds them in a tenth of the time that a thread and SQLAlchemy's result objects would take.
        PostgreSQL is spared the three exchanges that begin and end a transaction.
        """

        def alone() -> Sequence[Any]:
            with self._reported(), self._lone.connect() as connection:
                return connection.execute(query, parameters).all()

        if self._pending:
            await self._readers.run(self._migrate)
        if not self._sqlite:
            return await self._readers.run(alone)
        with self._reported():
            # The driver opens no transaction for a query, so a kept connection sees every later commit.
            self._kept = self._kept or self._engine.raw_connection()
            return _direct(self._kept.cursor(), query, [parameters]).fetchall()

    async def write(self, work: Callable[[sa.Connection], _Result]) -> _Result:
        """Return once `work` is committed. Writes that wait together share one commit, the costly part."""
        done: asyncio.Future[_Result] = asyncio.get_running_loop().create_future()
        context = copy_context()  # the caller's trace goes along
        self._queue.append((lambda connection: context.run(work, connection), done))
        if self._flushing is None:
            self._flushing = asyncio.create_task(self._flush())
        return await done

    def after_commit(self, callback: Callable[[], None]) -> None:
        """From inside a write: call this on the event loop when the transaction has ended, in any way."""
        self._callbacks.add(callback)

    async def check(self) -> None:
        """Migrate, and raise what has gone wrong since the last check. Only a write shows recovery."""
        failure, self.failure = self.failure, None
        if failure and not self._suspect:
            self._suspect = True
            raise failure
        if self._suspect:
            await self.write(_probe)
        elif self._pending:
            await self._readers.run(self._migrate)
        self._suspect = False

    async def close(self) -> None:
        if self._flushing:
            await self._flushing
        await self._readers.close()
        await self._writer.close()
        if self._kept:
            self._kept.close()

    async def _flush(self) -> None:
        while group := self._queue:
            self._queue = []
            outcomes = await self._writer.run(self._commit, [work for work, _ in group])
            for (_, done), outcome in zip(group, outcomes, strict=True):
                if not done.cancelled():
                    (done.set_exception if isinstance(outcome, Exception) else done.set_result)(outcome)
            while self._callbacks:
                self._callbacks.pop()()
        self._flushing = None

    def _commit(self, group: list[_Work]) -> list[Any]:
        """The result or the error of each write. One that fails costs the others nothing."""
        working = False
        try:
            self._migrate()
            with self._transaction() as connection:
                working = True
                results = [work(connection) for work in group]
                working = False  # a commit whose answer is lost may have happened, so it is not repeated
            return results
        except Exception as error:
            if len(group) == 1 or not working:
                return [error] * len(group)
        return [self._commit([work])[0] for work in group]

    @contextmanager
    def _transaction(self) -> Iterator[sa.Connection]:
        with self._reported(), self._engine.begin() as connection:
            if self._sqlite:
                # The driver would begin only at the first change, leaving earlier reads and all DDL outside.
                connection.connection.cursor().execute("BEGIN IMMEDIATE")
            else:
                connection.exec_driver_sql(_ENTER, (self._schema,))
            yield connection

    def _migrate(self) -> None:
        if not self._pending:
            return
        with _MIGRATING:
            if not (pending := self._pending):
                return
            try:
                with self._transaction() as connection:
                    if not self._sqlite:
                        self._claim_schema(connection)
                    for service, versions in pending.items():
                        _upgrade(connection, service, versions)
            except CommandError as error:
                raise self._failed(f"{self.name} was written by a newer Aitia: {error}") from None
            self._pending = {name: path for name, path in self._pending.items() if name not in pending}

    def _claim_schema(self, connection: sa.Connection) -> None:
        """Wait for any other replica that is migrating it."""
        connection.execute(sa.select(sa.func.pg_advisory_xact_lock(zlib.crc32(self._schema.encode()))))
        # IF NOT EXISTS would need the right to create schemas even where an administrator has made this one.
        if not sa.inspect(connection).has_schema(self._schema):
            connection.execute(sa.schema.CreateSchema(self._schema))

    @contextmanager
    def _reported(self) -> Iterator[None]:
        try:
            yield
        except (sa.exc.DBAPIError, sqlite3.Error) as error:
            cause = error.orig if isinstance(error, sa.exc.DBAPIError) else error
            reason = " ".join(str(cause).partition("\n")[0].split())
            past_a_limit = (getattr(cause, "sqlstate", None) or "").startswith("54")
            if past_a_limit or isinstance(error, _BAD_DATA):
                raise BadData(f"the database refused it: {reason}") from None
            raise self._failed(reason.rpartition(" failed: ")[2]) from None
        except sa.exc.TimeoutError:
            raise self._failed("every connection is busy") from None

    def _failed(self, reason: str) -> StoreError:
        url = self._engine.url
        where = (
            url.database if self._sqlite else f"{url.host or 'localhost'}:{url.port or 5432}/{url.database}"
        )
        self.failure = StoreError(f"cannot use {where}: {reason}")
        return self.failure


def _probe(connection: sa.Connection) -> None:
    row = insert(connection, tables.LEASES).values(name="", token=0, holder="", expires=0)
    connection.execute(
        row.on_conflict_do_update(index_elements=["name"], set_={"token": tables.LEASES.c.token + 1})
    )

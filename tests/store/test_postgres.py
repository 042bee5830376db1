"""What is particular to PostgreSQL: its layout, its address, and connections that fail."""

import asyncio
import itertools
import secrets
import subprocess
import sys
import traceback
from contextlib import asynccontextmanager, suppress

import pytest
from redis_server import free_port
from store_steps import eventually, held, ids, listing, write

from phasegate.store import Claim, StoreError, open_store

psycopg = pytest.importorskip("psycopg")
from phasegate.store.postgres import PostgresStore, link  # noqa: E402


@pytest.fixture
async def opened():
    stores = []

    def open_one(url, lease=60):
        stores.append(PostgresStore(url, lease=lease))
        return stores[-1]

    yield open_one
    for store in stores:
        await store.aclose()


@pytest.fixture
def store(opened, postgres_url):
    return opened(postgres_url)


@pytest.fixture
def user(postgres):
    """A new user with no rights, and its address."""
    name = f"user_{secrets.token_hex(4)}"
    postgres.sql(f"CREATE USER {name} PASSWORD 'hunter2@/'")
    return name, postgres.url.replace("postgres@", f"{name}:hunter2%40%2F@") + f"?schema={name}"


class Network:
    """Stands between a store and the server. While `deaf`, it reads no reply."""

    deaf = False

    @asynccontextmanager
    async def to(self, server):
        async def copy(source, sink, replies):
            with suppress(OSError):
                while data := await source.read(65536):
                    if replies and self.deaf:
                        await over.wait()
                    sink.write(data)
            sink.close()

        async def serve(reader, writer):
            tasks.append(asyncio.current_task())
            back, forth = await asyncio.open_connection("127.0.0.1", server.port)
            await asyncio.gather(copy(reader, forth, False), copy(back, writer, True))

        over, tasks, port = asyncio.Event(), [], free_port()
        async with await asyncio.start_server(serve, "127.0.0.1", port):
            yield server.url.replace(str(server.port), str(port))
            over.set()
        for task in tasks:
            task.cancel()


@pytest.mark.parametrize("through", ["postgres", "pgbouncer"])
async def test_many_starts_at_once_make_one_layout(request, opened, postgres, through):
    url = f"{request.getfixturevalue(through).url}?schema=new_{through}"
    stores = [opened(url) for _ in range(8)]
    assert sum(await asyncio.gather(*(each.create(listing(), []) for each in stores))) == 1
    assert postgres.sql(f"SELECT * FROM new_{through}.layout") == [(1,)]
    postgres.sql(f"UPDATE new_{through}.layout SET version = 2")
    with pytest.raises(StoreError, match="newer phasegate"):
        await opened(url).read("a")


async def test_a_user_who_may_not_create_is_told_what_to_ask_for(opened, postgres, user):
    name, url = user
    with pytest.raises(StoreError, match=r"permission denied.*administrator") as caught:
        await opened(url).read("a")
    postgres.sql(str(caught.value).partition(" run: ")[2].replace("<this user>", name))
    assert await opened(url).create(listing(), [])


async def test_a_schema_from_before_summaries_gains_them(opened, postgres, user):
    name, url = user
    await held(opened(own := f"{postgres.url}?schema={name}"))
    postgres.sql(
        f"SET search_path = {name}; DROP TABLE summaries; DROP PROCEDURE summarise;"
        " DROP FUNCTION outdate CASCADE; ALTER TABLE runs DROP outdated; RESET search_path;"
        f" GRANT USAGE ON SCHEMA {name} TO {name}; GRANT SELECT ON {name}.layout TO {name}"
    )
    with pytest.raises(StoreError, match="as the user who created it"):
        await opened(url).read("a")
    stores = [opened(own) for _ in range(4)]
    assert await asyncio.gather(*(each.read("a") for each in stores)) == [["0"]] * 4
    assert [*await stores[0].summaries().outdated(9)] == ["a"]


async def test_another_programs_tables_are_left_alone(opened, postgres):
    postgres.sql("CREATE SCHEMA shop; CREATE TABLE shop.events AS SELECT 7")
    with pytest.raises(StoreError, match="another program"):
        await opened(f"{postgres.url}?schema=shop").read("a")
    assert postgres.sql("SELECT tablename FROM pg_tables WHERE schemaname = 'shop'") == [
        ("events",)
    ]


@pytest.mark.parametrize(
    ("address", "message"),
    [
        ("postgres://u:hunter2@{server}/postgres", "authentication failed"),
        ("POSTGRESQL://{server}/postgres?user=u&password=hunter2", "authentication failed"),
        ("postgresql://u:hunter2@127.0.0.1:{closed}/x", "refused"),
        ("postgresql://u:x@hunter2@{server}/x", "malformed"),
        ("postgresql://u:x/hunter2@{server}/x", "malformed"),
        ("postgresql://u:hunter2%zz@{server}/x", "malformed"),
        ("postgresql://127.0.0.1:hunter2", "malformed"),
        ("postgresql://u:hunter2@{server}/x?colour=red", "unknown option"),
        ("postgresql://u:hunter2@{server}/x?schema=a'b", "schema="),
        ("postgresql://u:hunter2@{server}/x?connections=0", "connections="),
    ],
)
async def test_a_bad_address_is_one_line_with_no_password(postgres, address, message):
    url = address.format(server=f"127.0.0.1:{postgres.port}", closed=free_port())
    with pytest.raises(StoreError, match=message) as caught:
        await open_store(url).read("a")
    assert "\n" not in str(caught.value)
    assert "hunter2" not in "".join(traceback.format_exception(caught.value))


def test_the_missing_extra_is_named(postgres):
    code = "import sys; sys.modules['psycopg'] = None; from phasegate.app.cli import main; main()"
    command = [sys.executable, "-c", code, "runs", "--store", postgres.url]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 2 and "needs the 'postgres' extra" in done.stderr


async def test_settings_that_lose_writes_are_reported(opened, postgres):
    [fsync] = await opened(postgres.url).warnings()  # The tests' server does not sync.
    both = await opened(f"{postgres.url}?options=-csynchronous_commit%3Doff").warnings()
    assert "fsync off" in fsync and both[0] == fsync and "synchronous_commit off" in both[1]


async def test_names_may_be_longer_than_an_index_entry(store):
    name = secrets.token_hex(9000) + "\ud800"
    assert await store.create(listing(name, name, name), [])
    assert await ids(store, workflow=name, owner=name) == await store.due(name) == [name]


async def test_every_write_may_be_repeated_after_a_lost_reply(store, monkeypatch):
    await store.read("a")
    fetch, calls = link._fetch, itertools.count()

    async def lose_every_first_reply(connection, query, values):
        rows = await fetch(connection, query, values)
        if query.startswith("CALL") and next(calls) % 2 == 0:
            raise psycopg.OperationalError("the connection is lost")
        return rows

    monkeypatch.setattr(link, "_fetch", lose_every_first_reply)
    assert await store.create(listing(), ["0"])
    assert not await store.create(listing(), ["0"])
    assert await store.post("a", "c") and await store.offer("a", "d", 2)
    assert await store.acquire("a", "t", 0) == Claim(["0"], ["c", "d"], False)
    assert await store.append("a", write(consume=1)) == ["d"]
    assert await store.append("a", write(2, ["2"], "completed", consume=1, then="end")) == []
    assert await store.read("a") == list("012")
    assert await store.delete("a")


async def test_it_outlasts_a_crash_of_the_server(store, postgres):
    await held(store)
    postgres.kill()
    append = asyncio.create_task(store.append("a", write()))
    await asyncio.to_thread(postgres.start)
    assert await append == []
    assert await store.read("a") == ["0", "1"]


async def test_a_client_that_stops_reading_a_long_reply_holds_no_lock(store, opened, postgres):
    await store.create(listing(), ["x" * 60_000] * 300)  # More than the sockets' buffers hold.
    async with (network := Network()).to(postgres) as url:
        frozen = opened(url, lease=0.01)
        await frozen.backlog("w")
        network.deaf = True
        stuck = asyncio.create_task(frozen.acquire("a", "frozen", 0))
        blocked = "SELECT 1 FROM pg_stat_activity WHERE wait_event = 'ClientWrite'"
        await eventually(lambda: asyncio.to_thread(postgres.sql, blocked))
        assert await eventually(lambda: store.acquire("a", "t", 300)) == Claim([], [], True)
        assert postgres.sql(blocked) and not stuck.done()
        stuck.cancel()
        with pytest.raises(asyncio.CancelledError):
            await stuck


async def test_a_silent_server_is_an_error_and_not_a_hang(store, opened, postgres, monkeypatch):
    async with (network := Network()).to(postgres) as url:
        await held(cut_off := opened(url))
        network.deaf = True
        with monkeypatch.context() as patch, pytest.raises(StoreError, match="no answer"):
            patch.setattr(link, "ANSWER_SECONDS", 0.05)
            patch.setattr(link, "RETRY_SECONDS", 0)
            await cut_off.renew("a", "t")
        network.deaf = False
        assert await cut_off.renew("a", "t") == []


async def test_a_database_that_defaults_to_serializable(opened, postgres_url):
    store = opened(f"{postgres_url}?options=-cdefault_transaction_isolation%3Dserializable")
    await held(store)
    assert all(await asyncio.gather(*(store.post("a", str(n)) for n in range(10))))
    assert sorted(await store.renew("a", "t")) == list("0123456789")


def test_one_event_loop_after_another(postgres_url):
    store = open_store(f"{postgres_url}?connections=1")

    async def crowd(run):
        return sum(await asyncio.gather(*(store.create(listing(run), []) for _ in range(5))))

    assert [asyncio.run(crowd(run)) for run in "abc"] == [1, 1, 1]
    asyncio.run(store.aclose())


async def test_searches_go_by_index(opened, postgres, monkeypatch):
    await (store := opened(f"{postgres.url}?schema=crowded")).read("a")
    postgres.sql(
        "INSERT INTO crowded.runs (key, id, creator, workflow, owner, status, created, updated)"
        " SELECT int4send(n), int4send(n), '', 'w', int4send(n % 50), 'waiting', n, n"
        " FROM generate_series(1, 3000) n; ANALYZE crowded.runs"
    )
    fetch, plans = store._link.fetch, []

    async def explain(query, *values):
        plans.append(str(await fetch(f"EXPLAIN {query}", *values)))
        return []

    monkeypatch.setattr(store._link, "fetch", explain)
    for flow, status, owner in itertools.product([None, "w"], [None, "paused"], [None, "o"]):
        await store.listings(workflow=flow, status=status, owner=owner)
    await store.due("w"), await store.backlog("w"), await store.purge(5)
    assert len(plans) == 11 and [plan for plan in plans if "Seq Scan" in plan] == []

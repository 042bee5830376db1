"""A Redis that is full or restricted, and other kinds of Redis."""

import asyncio
import re
import shutil
import subprocess
from contextlib import aclosing, contextmanager, nullcontext
from datetime import timedelta
from pathlib import Path

import pytest
from redis_checks import refunds, use_every_operation, working
from redis_failover import ClusterSet, SentinelSet
from redis_server import RedisServer, cluster_port, free_port, wait_until
from store_steps import eventually, held, ids, listing, write

from phasegate.app.queue import queue_waker
from phasegate.fsm import Controller
from phasegate.store import Extras, Search, StoreError
from phasegate.store.contract.summaries import summarise
from phasegate.store.redis import RedisStore, index

PROGRAMS = ["redis-server", "redis-server-6.2", "valkey-server"]
MANUAL = (Path(__file__).parents[2] / "docs" / "redis.md").read_text()
ACL = re.search(r"^ACL SETUSER[^`]*", MANUAL, re.M)[0]


@contextmanager
def started(folder, program, clustered):
    if clustered:
        with ClusterSet(folder, program=program) as cluster:
            yield cluster.nodes
    else:
        with RedisServer(folder, program=program) as server:
            yield [server]


@pytest.fixture(
    scope="module",
    params=[
        pytest.param(
            (program, clustered),
            id=program + "-cluster" * clustered,
            marks=[pytest.mark.optin] * (clustered and program != "redis-server"),
        )
        for program in PROGRAMS
        for clustered in (False, True)
    ],
)
def servers(request, tmp_path_factory):
    with started(tmp_path_factory.mktemp("redis"), *request.param) as nodes:
        yield nodes


@pytest.fixture
def nodes(servers):
    for node in servers:
        node.client.config_set("maxmemory", 0)
        node.client.flushall()
    return servers


def restrict(nodes, *changes, rules=ACL):
    """Make the manual's user, and return its address."""
    for node in nodes:
        node.client.acl_deluser("phasegate")
        node.client.acl_log_reset()
        node.client.execute_command(*rules.split(), *changes)
    return nodes[0].url.replace("//", "//phasegate:PASSWORD@")


def denied(nodes):
    return {entry["object"] for node in nodes for entry in node.client.acl_log()}


def stored(nodes):
    return {key for node in nodes for key in node.client.keys("*")}


def fill(nodes):
    for node in nodes:
        node.client.config_set("maxmemory", 1)


async def test_the_documented_acl_serves_the_store_and_the_queue(nodes, caplog):
    url = restrict(nodes)
    async with aclosing(RedisStore(url)) as store, working(url) as complete_a_run:
        await use_every_operation(store)
        await complete_a_run()
    assert [message[:28] for message in caplog.messages] == ["Redis does not show its sett"]
    # Both are optional. The second is `redis` telling the server its version.
    assert {name.partition("|")[0] for name in denied(nodes)} <= {"config", "client"}


async def test_the_store_needs_only_its_own_lines_of_the_acl(nodes):
    rules = " ".join(ACL.splitlines()[: 4 if len(nodes) == 1 else 5])
    async with aclosing(RedisStore(restrict(nodes, rules=rules))) as store:
        await use_every_operation(store)
        assert await ids(store) == []


async def test_the_stores_own_lines_serve_searches_and_news(nodes):
    rules = " ".join(ACL.splitlines()[: 4 if len(nodes) == 1 else 5])
    async with aclosing(RedisStore(restrict(nodes, rules=rules))) as store:
        await store.create_with(listing(), ["0"], Extras({"1": b"file"}, ["x"], "p"))
        await store.index_phase("a", 1, "q")
        assert await store.listings_by(Search(workflow="w", tags=["x"], phase="q")) == [listing()]
        await store.mark_watched("a", 60)
        assert (await store.acquire("a", "t", 0)).watched
        await store.put_news("a", "t", "news")
        assert await store.news_of(["a"]) == ["news"]
        assert await summarise(summaries := store.summaries(), needy="a") == "a"
        assert await summaries.needy("w", 9) == (await summaries.find("w", None, ["a"], 9), 1)


async def test_a_full_redis_still_lists_the_summaries_that_it_has(nodes):
    async with Controller(refunds, store=nodes[0].url) as c:
        old = await c.start("Hi")
        await c.worklist.update()
        await c.start("Hi again")
        fill(nodes)
        found = await c.worklist.search("hi")
        assert ([each.id for each in found.entries], found.complete) == ([old.id], False)


@pytest.mark.parametrize("bucket", [False, True])
async def test_a_full_redis_refuses_files_unless_a_tool_returned_them(nodes, tmp_path, bucket):
    blobs = (tmp_path / "blobs").as_uri() if bucket else None
    async with aclosing(RedisStore(nodes[0].url, blobs=blobs)) as store:
        await held(store)
        fill(nodes)
        with pytest.raises(StoreError, match=r"is full.*raise maxmemory\.$"):
            await Controller(refunds, store=store).start("Hi", files=[(b"1", "image/png")])
        assert await ids(store) == ["a"] and not list(tmp_path.glob("blobs/*/*"))
        for refused in store.attach("a", {"2": b"2"}), store.put_news("a", "t", "news"):
            with pytest.raises(StoreError, match="is full"):
                await refused
        await store.attach("a", {"3": b"3"}, "t")
        assert [await store.file("a", digest) for digest in "23"] == [None, b"3"]


async def test_a_missing_permission_is_named(nodes):
    cases = {
        "-evalsha": "evalsha",
        "-hincrby": "hincrby",
        "-rpush": "rpush",
        "resetkeys": "~phasegate:",
    }
    if len(nodes) > 1:
        cases |= {"-cluster": "cluster", "-command": "'command"}
    for change, named in cases.items():
        async with aclosing(RedisStore(restrict(nodes, change))) as store:
            with pytest.raises(StoreError, match=f"(?i)denies a permission.*{named}") as caught:
                await use_every_operation(store)
        assert "PASSWORD" not in str(caught.value)
    assert not any(
        node.client.hget(key, "status") for node in nodes for key in node.client.keys("*:run")
    )


@pytest.mark.parametrize(
    ("change", "named"), [("resetchannels", "channels"), ("-xreadgroup", "xreadgroup")]
)
async def test_a_worker_that_cannot_use_the_queue_sweeps_and_says_so_once(
    tmp_path, caplog, change, named
):
    with RedisServer(tmp_path) as server:

        async def tried_again():
            return any(
                entry["count"] > 2 and not entry["object"].startswith(("config", "client"))
                for entry in server.client.acl_log()
            )

        async with working(restrict([server], change), RedisStore) as complete_a_run:
            await eventually(tried_again)
            await complete_a_run()
    lines = [line for line in caplog.messages if "does not show its settings" not in line]
    assert all(named in line for line in lines)
    assert len([line for line in lines if "only sweeps" in line]) == 1
    assert len([line for line in lines if "is stored" in line]) == len(lines) - 1 <= 1


async def test_a_waker_that_cannot_use_the_queue_says_so_once_and_recovers(tmp_path, caplog):
    with RedisServer(tmp_path) as server:
        async with queue_waker(restrict([server], "-xadd"), "refunds") as wake:
            for _ in range(20):
                await wake("a")
            server.client.execute_command("ACL SETUSER", "phasegate", "+xadd")

            async def queued():
                await wake("a")
                return server.client.xlen("phasegate:queue:refunds:stream")

            await eventually(queued)
    (line,) = caplog.messages
    assert "denies a permission" in line


async def test_a_full_redis_refuses_what_is_new_and_does_the_rest(nodes, monkeypatch):
    async with aclosing(RedisStore(nodes[0].url)) as store:
        for run in "abc":
            await held(store, run)
        await store._index._change("mark", "=a", "=a of-a-dead-process", "1", "append")
        fill(nodes)
        before = stored(nodes)
        for refused in store.create(listing("d"), ["0"]), store.post("a", "c"):
            with pytest.raises(StoreError, match=r"is full.*purge runs, or raise maxmemory"):
                await refused
        with pytest.raises(StoreError, match="is full"):
            await store.save_snapshot("a", "s")
        assert stored(nodes) - before <= {"phasegate:{index}:stamps"}
        assert not await store.create(listing("a"), ["0"])

        monkeypatch.setattr(index, "STALE_SECONDS", 0)
        monkeypatch.setattr(index, "MARK_SECONDS", 0)
        assert await ids(store) == ["c", "b", "a"]
        monkeypatch.undo()
        await store.release("a", "t")
        assert await store.due("w") == ["a"]
        assert await store.acquire("a", "t", 0)
        for run in "ab":
            await store.append(run, write(status="completed", then="end"))
        assert await store.read("a") == ["0", "1"]
        assert await store.delete("c")
        assert await store.purge(1e12) == 2
        assert stored(nodes) == set()


async def test_every_start_that_fills_redis_completes_and_a_purge_makes_room(nodes):
    async with Controller(refunds, store=nodes[0].url) as controller:
        runs = [await controller.start("Hi")]
        for node in nodes:
            node.client.config_set(
                "maxmemory", node.client.info("memory")["used_memory"] + 1_500_000
            )
        with pytest.raises(StoreError, match="is full"):
            while True:
                runs.append(await controller.start("x" * 50_000))
        listed = await controller.store.listings(limit=1000)
        assert {(run.id, run.status) for run in listed} == {(run.id, "completed") for run in runs}
        assert await controller.purge(timedelta(0)) == len(runs)
        assert stored(nodes) == set()
        assert (await controller.start("x" * 50_000)).status == "completed"


@pytest.mark.optin
@pytest.mark.parametrize("program", PROGRAMS[1:])
async def test_a_sentinel_failover_on_other_servers(tmp_path, program):
    with SentinelSet(tmp_path, program=program) as redis:
        async with aclosing(RedisStore(redis.url)) as store, working(redis.url) as complete_a_run:
            await held(store)
            await asyncio.to_thread(redis.fail_over)
            assert await store.read("a") == ["0"]
            await complete_a_run()


@pytest.mark.parametrize(
    "kind", ["single", "sentinel", pytest.param("cluster", marks=pytest.mark.optin)]
)
async def test_tls(tmp_path, kind):
    if not shutil.which("openssl"):
        pytest.skip("openssl is not installed")
    cert, key, port = tmp_path / "cert.pem", tmp_path / "key.pem", cluster_port()
    request = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes -days 1"
    request += " -subj /CN=test -addext subjectAltName=IP:127.0.0.1"
    subprocess.run(
        [*request.split(), "-keyout", key, "-out", cert], check=True, capture_output=True
    )
    tls = ["--tls-cert-file", cert, "--tls-key-file", key, "--tls-ca-cert-file", cert]
    tls += ["--tls-auth-clients", "no", "--tls-replication", "yes"]
    cluster = [
        "--cluster-enabled",
        "yes",
        "--tls-cluster",
        "yes",
        "--cluster-announce-ip",
        "127.0.0.1",
    ]
    server = RedisServer(tmp_path, *tls, "--tls-port", str(port), *cluster * (kind == "cluster"))
    watching, config = free_port(), tmp_path / "sentinel.conf"
    config.write_text(f"sentinel monitor main 127.0.0.1 {port} 1\n")
    sentinel = RedisServer(tmp_path, *tls, "--tls-port", str(watching), "--sentinel")
    sentinel.command.insert(1, config)
    url = f"rediss://127.0.0.1:{port}"
    with server, sentinel if kind == "sentinel" else nullcontext():
        if kind == "sentinel":
            url = f"rediss+sentinel://127.0.0.1:{watching}/main"
        elif kind == "cluster":
            server.client.execute_command("CLUSTER ADDSLOTS", *range(16384))
            wait_until(lambda: server.client.cluster("info")["cluster_state"] == "ok", "it is up")
        with pytest.raises(StoreError, match="certificate verify failed"):
            await RedisStore(url).read("a")
        url += f"?ssl_ca_certs={cert}"
        async with aclosing(RedisStore(url)) as store, working(url) as complete_a_run:
            await use_every_operation(store)
            await complete_a_run()

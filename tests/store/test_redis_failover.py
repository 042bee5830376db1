import asyncio
from contextlib import aclosing

import pytest
from redis.crc import key_slot
from redis_checks import use_every_operation, working
from redis_failover import ClusterSet, Pair, Proxy, SentinelSet, catch_up
from redis_server import RedisServer, free_port, wait_until
from store_steps import eventually, held, ids, listing, write

from phasegate.store import StoreError
from phasegate.store.redis import RedisStore
from phasegate.store.redis.address import Address
from phasegate.store.redis.queue import Queue

slow = pytest.mark.optin


async def through(url, fail_over, caplog):
    """A writer, a reader that never writes, a waker and a worker all follow a failover."""
    async with (
        aclosing(RedisStore(url)) as reader,
        aclosing(RedisStore(url, lease=600)) as writer,
        working(url) as complete_a_run,
    ):
        await held(writer)
        await complete_a_run()
        assert await asyncio.gather(*(reader.read("a") for _ in range(8))) == [["0"]] * 8
        await asyncio.to_thread(fail_over)
        async with aclosing(RedisStore(url)) as newcomer:
            assert await newcomer.post("a", "c")
        await eventually(lambda: writer.renew("a", "t"))
        await writer.append("a", write())
        await eventually(lambda: reader.read("a", 1))
        await use_every_operation(writer)
        await complete_a_run()
    assert not [r.getMessage() for r in caplog.records if r.name.startswith(("docket", "asyncio"))]


@pytest.mark.parametrize(
    "how", ["demote", pytest.param("kill", marks=slow), pytest.param("freeze", marks=slow)]
)
async def test_a_failover_behind_one_address(tmp_path, caplog, how):
    with Pair(tmp_path) as pair:
        async with Proxy(pair) as proxy, aclosing(RedisStore(proxy.url)) as idle:
            assert await idle.backlog("w") == 0
            await through(proxy.url, lambda: pair.fail_over(how), caplog)
            assert await idle.backlog("w") == 1  # Even its first answer is not stale.


@pytest.mark.parametrize(
    "how", ["kill", pytest.param("freeze", marks=slow), pytest.param("keep", marks=slow)]
)
async def test_a_failover_by_sentinel(tmp_path, caplog, how):
    with SentinelSet(tmp_path, password="hunter2", sentinel_password="hunter3") as redis:
        url = redis.url.replace("@", f"@127.0.0.1:{free_port()},").replace("/main", "/main/2")
        for right, wrong, message in [
            ("hunter2", "hunter4", "password"),
            ("hunter3", "hunter4", "sentinel_password"),
            ("/main", "/other", "'other'.*No sentinel names a primary"),
        ]:
            with pytest.raises(StoreError, match=message) as caught:
                await RedisStore(url.replace(right, wrong)).read("a")
            assert "hunter" not in str(caught.value)
        await through(url, lambda: redis.fail_over(how), caplog)
        assert list(redis.primary.client.info("keyspace")) == ["db2"]
        assert "hunter" not in caplog.text


@slow
async def test_three_sentinels_fail_over_and_back_and_then_die(tmp_path):
    with SentinelSet(tmp_path, sentinels=3) as redis:
        async with aclosing(RedisStore(redis.url)) as store:
            for run in "ab":
                await held(store, run)
                await asyncio.to_thread(redis.fail_over)
                await asyncio.to_thread(redis.rejoin)
            assert await ids(store) == ["b", "a"]
            for sentinel in redis.sentinels:
                sentinel.kill()
            await asyncio.sleep(1.1)  # It is time to ask them again.
            await use_every_operation(store)


@slow
@pytest.mark.parametrize("how", ["demote", "kill", "freeze"])
@pytest.mark.parametrize("primaries", [1, 3])
async def test_a_failover_in_a_cluster(tmp_path, caplog, how, primaries):
    """The node that fails is the one in the address, and holds the indexes."""
    with ClusterSet(tmp_path, "--cluster-node-timeout", "2000", primaries=primaries) as cluster:
        old = cluster.nodes[key_slot(b"index") * primaries // 16384]
        pair = Pair(tmp_path)
        pair.primary, pair.replica = old, cluster.add_replica(old)

        def fail_over():
            if how == "demote":
                pair.replica.client.execute_command("CLUSTER FAILOVER")
                wait_until(lambda: old.client.role()[0] == "slave", "the primary is demoted")
                return
            pair.stop_primary(how)
            if primaries == 1:  # No other primary is there to elect the replica.
                pair.replica.client.execute_command("CLUSTER FAILOVER", "TAKEOVER")

        async with aclosing(RedisStore(old.url)) as store, working(old.url) as complete_a_run:
            await held(store)
            await complete_a_run()
            catch_up(old, pair.replica)
            await asyncio.to_thread(fail_over)
            assert await store._lengths(["a", "b"]) == [1, 0]
            await use_every_operation(store)
            await complete_a_run()
            await store.aclose()
            assert await store.read("a") == ["0"]  # Though the node in its address may be dead.
    assert not [r.getMessage() for r in caplog.records if r.name.startswith(("docket", "asyncio"))]


@pytest.mark.parametrize("code", ["READONLY", "MASTERDOWN", "NOREPLICAS"])
async def test_a_write_waits_while_the_server_refuses_it(tmp_path, code):
    with RedisServer(tmp_path) as server:
        admin = server.client

        async def refused():
            return any(name.endswith((code, "_ERR")) for name in admin.info("errorstats"))

        async with aclosing(RedisStore(server.url)) as store:
            await held(store)
            if code == "NOREPLICAS":
                admin.config_set("min-replicas-to-write", 1)
                assert await ids(store) == ["a"]
            else:
                admin.config_set("replica-serve-stale-data", "yes" if code == "READONLY" else "no")
                admin.replicaof("127.0.0.1", free_port())
            admin.config_resetstat()
            appending = asyncio.create_task(store.append("a", write()))
            await eventually(refused)
            admin.replicaof("NO", "ONE")
            admin.script_flush()
            admin.config_set("min-replicas-to-write", 0)
            await appending
            assert await store.read("a") == ["0", "1"]


async def test_a_replica_that_is_named_on_purpose_can_be_read(tmp_path):
    with RedisServer(tmp_path) as server:
        async with aclosing(RedisStore(server.url)) as store:
            await store.create(listing(), ["0"])
        server.client.replicaof("127.0.0.1", free_port())
        async with aclosing(RedisStore(server.url)) as store:
            assert (await ids(store), await store.read("a")) == (["a"], ["0"])


@pytest.mark.parametrize(
    "url",
    [
        "redis+sentinel://a/main",
        "redis+sentinel://u:p%40@a:1,[::1]:2,b/main/3?sentinel_username=s&sentinel_password=q%26",
        "rediss+sentinel://:p@a:1/main?ssl_ca_certs=/ca.pem&socket_timeout=2",
    ],
)
def test_a_sentinel_address_means_what_it_means_to_pydocket(url):
    from docket._redis_sentinel import parse_sentinel_url
    from redis.asyncio.connection import parse_url

    ours, theirs = Address(url), parse_sentinel_url(url)
    assert (ours.sentinels, ours.service) == (theirs.sentinels, theirs.service_name)
    assert {k: v for k, v in ours.sentinel_options.items() if v} == theirs.sentinel_kwargs
    theirs.connection_kwargs.pop("ssl", None)
    assert parse_url(ours.url).items() >= (theirs.connection_kwargs | {"db": theirs.db}).items()


@pytest.mark.parametrize(
    "rest", [":hunter2@a", ":hunter2@/main", ":1/hunter2@a/main", "a:hunter2/m", "a/main/hunter2"]
)
def test_a_malformed_sentinel_address_shows_the_form_and_no_password(rest):
    with pytest.raises(StoreError, match="host:port/service") as caught:
        RedisStore(f"redis+sentinel://{rest}")
    assert "hunter2" not in str(caught.value)


async def test_a_long_run_does_not_keep_the_queue_on_the_old_primary(tmp_path):
    delivered = asyncio.Queue()

    async def drive_for_ever(run_id):
        delivered.put_nowait(run_id)
        await asyncio.Future()

    with Pair(tmp_path) as pair:
        async with Proxy(pair) as proxy, aclosing(Queue(proxy.url, "w", 2)) as queue:
            consuming = asyncio.create_task(queue.consume(drive_for_ever))
            await queue.add("before")
            assert await delivered.get() == "before"
            await asyncio.to_thread(pair.fail_over)
            with pytest.raises(StoreError):
                await consuming
            consuming = asyncio.create_task(queue.consume(drive_for_ever))
            await queue.add("after")
            assert await delivered.get() == "after"
            consuming.cancel()
        assert pair.primary.client.xlen("phasegate:queue:w:stream") <= 1  # "before", at most.
    assert asyncio.all_tasks() == {asyncio.current_task()}

import json
import shutil
import subprocess
import time
from datetime import timedelta

import pytest
from redis_server import free_port
from store_steps import BIG, listing

from phasegate.store import StoreError, open_store


@pytest.fixture
def s3(tmp_path, monkeypatch):
    """A SeaweedFS that binds to loopback and reports to no one."""
    if not shutil.which("weed"):
        pytest.skip("weed (SeaweedFS) is not installed")
    from obstore.exceptions import BaseError
    from obstore.store import S3Store

    keys = [{"accessKey": "key", "secretKey": "secret"}]
    user = {"name": "test", "credentials": keys, "actions": ["Admin", "Read", "Write", "List"]}
    (tmp_path / "s3.json").write_text(json.dumps({"identities": [user]}))
    parts = ["master", "volume", "filer", "s3"]
    ports = {f"{part}.port{kind}": free_port() for part in parts for kind in ("", ".grpc")}
    command = ["weed", "server", "-ip=127.0.0.1", "-ip.bind=127.0.0.1", "-master.telemetry=false"]
    command += ["-s3", "-s3.config=s3.json", "-s3.port.iceberg=0", "-master.peers=none"]
    command += [f"-dir={tmp_path}", "-master.volumeSizeLimitMB=8", "-volume.max=20"]
    command += [f"-{name}={port}" for name, port in ports.items()]
    monkeypatch.setenv("AWS_ENDPOINT_URL", f"http://127.0.0.1:{ports['s3.port']}")
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", "key")
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "secret")
    monkeypatch.setenv("AWS_ALLOW_HTTP", "true")
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")
    with open(tmp_path / "weed.log", "w") as log:
        server = subprocess.Popen(command, cwd=tmp_path, stdout=log, stderr=log)
    try:
        bucket = S3Store("runs", retry_config={"retry_timeout": timedelta(seconds=1)})
        deadline = time.monotonic() + 60
        while True:
            try:
                bucket.put("ready", b"1")  # An administrator's first upload makes the bucket.
                break
            except (BaseError, OSError):
                assert server.poll() is None and time.monotonic() < deadline
                time.sleep(0.2)
        yield bucket
    finally:
        server.kill()
        server.wait()


@pytest.mark.slow
async def test_large_events_go_to_s3_and_leave_with_their_run(s3):
    store = open_store(":memory:", blobs="s3://runs/shop")
    for run in ("a", "ab"):
        await store.create(listing(run), ["0", BIG])
    assert len(s3.list("shop").collect()) == 2
    assert await store.delete("a")
    assert await store.read("ab") == ["0", BIG]
    [left] = s3.list("shop").collect()
    s3.delete(left["path"])
    with pytest.raises(StoreError, match="missing from s3://runs/shop"):
        await store.read("ab")


async def test_a_blob_that_cannot_be_read_is_named(tmp_path):
    store = open_store(tmp_path / "runs.db", blobs=(tmp_path / "blobs").as_uri())
    await store.create(listing(), [BIG])
    without = open_store(tmp_path / "runs.db")
    for attempt in without.read("a"), without.acquire("a", "t", 0), without.delete("a"):
        with pytest.raises(StoreError, match="Name it with `blobs`"):
            await attempt
    assert await store.due("w") == ["a"]
    [blob] = tmp_path.glob("blobs/*/*")
    blob.write_text("cut")
    with pytest.raises(StoreError, match="damaged"):
        await store.read("a")
    blob.unlink()
    with pytest.raises(StoreError, match="missing"):
        await store.read("a")

"""`phasegate serve` as a real process."""

import asyncio
import os
import re
import signal
import socket
import sys
from contextlib import AsyncExitStack, asynccontextmanager
from pathlib import Path

import pytest
from web_service import client, frames, listening, post, refunds

from phasegate.app import create_app
from phasegate.app.commands.serve import serve
from phasegate.app.queue import run_worker
from phasegate.app.web.launch import Launch
from phasegate.app.web.server import open_controller
from phasegate.fsm import Controller
from phasegate.fsm.runtime.stored import StoredRuns

SLOW = """
import asyncio
from pydantic import BaseModel
from phasegate.fsm import Workflow
from phasegate.models import Call
from phasegate.phases import Exit, Phase

async def work() -> str:
    "Take a while."
    await asyncio.sleep(1.5)
    return "worked"

flow = Workflow("slow", phases=[
    Phase("work", tools=[work], calls=lambda s: [Call("work")], exits=[Exit("done")]),
])
"""


@asynccontextmanager
async def serving(*flags, **env):
    process = await asyncio.create_subprocess_exec(
        Path(sys.executable).with_name("phasegate"),
        *("serve", "--port", "0", *map(str, flags)),
        stderr=asyncio.subprocess.PIPE,
        env=os.environ | env,
    )
    try:
        opening = await asyncio.wait_for(process.stderr.readuntil(b"openapi.json\n"), 60)
        async with client(re.search(r"http://[\d.:]+", opening.decode())[0]) as http:
            yield http, process
    finally:
        if process.returncode is None:
            process.kill()
        await process.wait()


def bearer(token):
    return {"Authorization": f"Bearer {token}"}


@pytest.mark.slow
async def test_tokens_name_their_holders_and_sigterm_drains(tmp_path):
    (tmp_path / "slow.py").write_text(SLOW)
    flags = f"{tmp_path}/slow.py:flow", "--store", tmp_path / "runs.db"
    tokens = {"PHASEGATE_TOKEN": "ana:first= second", "PHASEGATE_OPERATOR_TOKEN": "olga:third"}
    async with serving(*flags, **tokens) as (http, process):
        for headers, status in [
            ({}, 401),
            (bearer("first"), 401),
            ({"Authorization": "Bearer é".encode()}, 401),
            (bearer("second"), 200),
            (bearer("second") | {"Host": "other.example"}, 403),
        ]:
            assert (await http.get("/runs", headers=headers)).status_code == status
        assert (await http.get("/runs?token=second")).status_code == 401
        assert (await http.get("/operator/runs", headers=bearer("second"))).status_code == 403
        assert (await http.get("/operator/runs", headers=bearer("third"))).json()[
            "operator"
        ] == "olga"

        started = await http.post(
            "/runs?wait=0.3", json={"message": "go"}, headers=bearer("first=")
        )
        events = f"{started.headers['Location']}/events"
        async with http.stream("GET", events, headers=bearer("third")) as listener:
            stream = frames(listener)
            await anext(stream)
            process.send_signal(signal.SIGTERM)
            assert await asyncio.wait_for(process.wait(), 30) == 0
        assert await process.stderr.read() == b""
    async with StoredRuns(tmp_path / "runs.db") as runs:
        run = await runs.get(started.json()["id"])
    assert (run.owner, [call.outcome for call in run.calls]) == ("ana", ["ok"])


@pytest.mark.slow
async def test_with_redis_it_works_on_its_own_queue(redis_url):
    async with serving("--store", redis_url) as (http, process):
        run = await post(http, "/runs", message="for my dad, who loves camping")
        run = await post(http, f"/runs/{run['id']}/send", message="$80")
        assert len(run["output"]["gifts"]) >= 3
        process.send_signal(signal.SIGINT)
        assert await asyncio.wait_for(process.wait(), 30) == 0


async def test_with_no_worker_it_leaves_runs_to_others(redis_url):
    async with AsyncExitStack() as stack:
        controller = await open_controller(
            stack, Launch(refunds, None, {}, []), redis_url, work=False
        )
        url = await stack.enter_async_context(listening(create_app(controller)))
        http = await stack.enter_async_context(client(url))
        started = await http.post("/runs?wait=1.1", json={"message": "#broken"})
        assert (started.status_code, started.json()["position"]) == (202, 0)
        async with Controller(refunds, store=redis_url) as other, run_worker(other, redis_url):
            events = await http.get(f"{started.headers['Location']}/events")
        assert '"status":"failed"' in events.text


@pytest.mark.parametrize(
    ("flags", "why"),
    [
        ({"host": "0.0.0.0"}, "needs a token"),
        ({"allow_host": ["shop.example"]}, "needs a token"),
        ({"token": ["ana:"]}, "NAME:TOKEN"),
        ({"catalog": [Path("absent.csv")]}, "absent.csv"),
        ({"worker": False, "port": 0}, "needs a Redis store"),
        ({"colour": ["accent=red;}"]}, "as in '#1f6f54'"),
        ({"colour": ["acent=#123"]}, "Try: accent"),
        ({"word": ["titel=Gifts"]}, "Try: title"),
        ({"word": ["send="]}, "cannot be empty"),
        ({"link_param": ["utm_source"]}, "NAME=VALUE"),
        ({"daily_cost": float("nan")}, "US dollars"),
        ({}, "Cannot listen"),
    ],
)
def test_it_does_not_start_with(flags, why):
    with socket.create_server(("127.0.0.1", 0)) as taken, pytest.raises(ValueError, match=why):
        serve(**{"port": taken.getsockname()[1], "store": ":memory:", **flags})

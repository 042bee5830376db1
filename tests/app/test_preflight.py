import asyncio
import json
from dataclasses import replace

import pytest
from flows import DONE, Job, flow, phase, playing, single
from pydantic import BaseModel, SecretStr
from typer.testing import CliRunner

from phasegate.app import loading
from phasegate.app.cli import build
from phasegate.fsm import Workflow
from phasegate.fsm.runtime import paging
from phasegate.models import Call
from phasegate.phases import Exit
from phasegate.store import Listing, open_store
from phasegate.tools import tool

ASKS = single(asks_user=True)


@tool(approval=True)
async def pay() -> str:
    """Pay."""
    return "paid"


@pytest.fixture
def db(tmp_path):
    return str(tmp_path / "runs.db")


@pytest.fixture
def preflight(db, monkeypatch):
    async def run(workflow, *flags, store=db):

        monkeypatch.setattr(loading, "load_workflow", lambda _: workflow)
        args = ["preflight", "x:y", "--store", store, *flags]
        return await asyncio.to_thread(CliRunner().invoke, build(), args)

    return run


async def stored(db, workflow=ASKS, reply="Which?", count=1, **options):
    async with playing(workflow, [reply] * count, store=db) as controller:
        return [(await controller.start("Please", **options)).id for _ in range(count)]


async def test_refusals_are_grouped_and_nothing_is_written(db, preflight, tmp_path):
    ids = await stored(db, count=5)
    await stored(db, reply=Call("finish"))
    await stored(db, replace(ASKS, name="other"))
    before = (tmp_path / "runs.db").read_bytes()
    assert (await preflight(ASKS)).exit_code == 0
    renamed = flow(phase("ask", asks_user=True))
    told = await preflight(renamed)
    assert told.exit_code == 1
    assert "Refused, 5 runs: the workflow has no phase 'work'" in told.stdout
    assert "and 2 more" in told.stdout and "5 unfinished runs of job: 0 fit" in told.stdout
    report = json.loads((await preflight(renamed, "--json")).stdout)
    assert {run["id"] for run in report["runs"]} == {*ids} and report["counts"]["refused"] == 5
    migrated = await preflight(replace(renamed, version=2, migrations={1: lambda s, _: (s, "ask")}))
    assert migrated.exit_code == 0 and "5 runs: from version 1 to 2" in migrated.stdout
    assert (tmp_path / "runs.db").read_bytes() == before


async def test_a_rollback_past_a_version_and_an_unreadable_run_fail(db, preflight):
    await stored(db, replace(ASKS, version=2, migrations={1: lambda s, p: (s, p)}))
    store = open_store(db)
    await store.create(Listing("bad\x1b[2J", "job", None, "waiting", 1, 1), ["{"])
    await store.aclose()
    told = await preflight(ASKS)
    assert told.exit_code == 1 and "newer than this workflow" in told.stdout
    assert "Unreadable, 1 run" in told.stdout and "\x1b" not in told.stdout


async def test_lost_tools_signals_and_fields_are_warnings(db, preflight):
    class Wider(Job):
        colour: str = "red"

    await stored(db, single(pay), Call("pay"))
    await stored(db, single(asks_user=True, exits=[DONE, Exit("done", signal="shipped")]))
    await stored(db, replace(ASKS, state=Wider))
    told = await preflight(ASKS)
    assert told.exit_code == 0
    assert all(words in told.stdout for words in ("tool 'pay'", "signal 'shipped'", "'colour'"))


async def test_a_secret_that_a_migration_quotes_is_masked(db, preflight):
    class Vault(BaseModel):
        pin: SecretStr
        finished: bool = False

    old = Workflow("job", state=Vault, phases=ASKS.phases)
    await stored(db, old, state={"pin": "hunter2-secret"})
    new = replace(old, version=2, migrations={1: lambda s, p: (int(s["pin"]), p)})
    for flags in (), ("--json",):
        told = await preflight(new, *flags)
        assert "invalid literal" in told.stdout and "hunter2" not in told.stdout


async def test_a_mistyped_file_is_not_an_empty_store(preflight, tmp_path):
    told = await preflight(ASKS, store=str(tmp_path / "typo.db"))
    assert "There is no SQLite file" in str(told.exception) and not [*tmp_path.iterdir()]


async def test_paging_survives_ties_and_deletions(monkeypatch):
    monkeypatch.setattr(paging, "PAGE", 3)
    store, times = open_store(":memory:"), [0, 1, *[5] * 11, 6, 7, 7, 7, 1e9]
    for number, time in enumerate(times):
        await store.create(Listing(str(number), "job", None, "waiting", time, time), ["{}"])
    assert [each.created async for each in paging.oldest_first(store)] == times
    assert len([each async for each in paging.newest_first(store)]) == len(times)
    deleted = [await store.delete(each.id) async for each in paging.newest_first(store)]
    assert deleted == [True] * len(times)

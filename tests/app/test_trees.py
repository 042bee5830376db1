"""A tree of runs from the command line."""

import asyncio
import json
import subprocess
import sys
from contextlib import aclosing
from dataclasses import replace
from pathlib import Path

import pytest
import trees
from trees import World, boss, chief, stored, worker
from typer.testing import CliRunner

from phasegate.app import loading
from phasegate.app.cli import build
from phasegate.app.commands.move import move_all
from phasegate.fsm import Controller, SyncController, assert_replays
from phasegate.phases import Exit
from phasegate.store import StoreError, open_store
from phasegate.store.memory import MemoryStore

FLOW = ["-w", "trees:workflow"]


@pytest.fixture
def db(tmp_path, monkeypatch):
    monkeypatch.setenv("PHASEGATE_STORE", str(tmp_path / "runs.db"))
    monkeypatch.setenv("COLUMNS", "120")
    monkeypatch.setattr(sys, "path", [*sys.path])
    monkeypatch.chdir(tmp_path)
    return tmp_path / "runs.db"


@pytest.fixture
def run(db):
    with SyncController(trees.workflow, store=db) as controller:
        return controller.start("pay 1,a;ask city")


def cli(*args, status=0):
    result = CliRunner().invoke(build(), args, catch_exceptions=False)
    assert result.exit_code == status, result.output
    return result.stdout


def test_a_tree_is_run_settled_listed_and_deleted(db):
    told = cli("run", "trees:workflow", "pay 1,ask city;pay 2,ask day", status=3)
    (run,) = json.loads(cli("runs", "--json"))
    assert told.count("To answer") == 1 and told.count("To approve") == 2
    assert told.index("pay(amount=2)") < told.index("--approve 2.1-2.0-approval")
    assert "Which city?" in cli("resume", f"{run['id']}-2.1-2.1", "Friday", *FLOW, status=3)
    cli("cancel", f"{run['id']}-2.0-2.0", status=4)
    cli("resume", run["id"], "Lyon", *FLOW, status=3)
    done = cli("resume", run["id"], "--approve", "2.1-2.0-approval-1.0-0", *FLOW)
    assert "LYON+paid 2+FRIDAY" in done
    cli("delete", run["id"])
    assert asyncio.run(everything(db)) == {}


async def everything(db):
    async with aclosing(open_store(db)) as store:
        return await stored(store)


def test_an_approval_beside_a_question_says_what_it_approves(db):
    told = cli("run", "trees:workflow", "pay 1,ask city", status=3)
    assert told.index("Which city?") < told.index("pay(amount=1)") < told.index("To approve")


def test_show_nests_each_child_under_its_call(run):
    lines = cli("show", run.id).splitlines()
    wanted = f"boss {run.id}-2.0:", f"worker {run.id}-2.0-2.1:", "inner traffic"
    depths = [next(line for line in lines if part in line).count("│") for part in wanted]
    assert depths == [0, 1, 2] and max(map(len, lines)) <= 120
    assert cli("show", f"{run.id}-2.1-2.0").startswith(f"worker {run.id}-2.1-2.0: waiting")
    with pytest.raises(ValueError, match="taken by a child run"):
        cli("show", run.id, "--step", "4")
    cli("show", run.id, "--html", "run.html", *FLOW)
    page = Path("run.html").read_text()
    assert page.count('<details class="child"') == 5 and "inner traffic" in page


async def test_show_follows_a_tree_to_its_end(db):
    world = World()
    async with Controller(chief(), store=db, deps=world) as c:
        run = await c.start("hang", wait=False)
        main = "from phasegate.app.cli import main; main()"
        args = sys.executable, "-u", "-c", main, "show", run.id, "--follow"
        show = await asyncio.create_subprocess_exec(*args, stdout=subprocess.PIPE)
        first = await show.stdout.readline()
        world.go.set()
        rest = (await asyncio.wait_for(show.communicate(), 60))[0].decode()
    assert b"running" in first and "│       │       result  inner traffic" in rest
    assert f"chief {run.id}: completed" in rest


def test_an_export_has_the_whole_tree_and_replays(run, monkeypatch):
    exported = cli("show", run.id, "--json")
    below = [child["id"].removeprefix(run.id) for child in json.loads(exported)["children"]]
    assert below == ["-2.0", "-2.0-2.0", "-2.0-2.1", "-2.1", "-2.1-2.0"]
    Path("run.json").write_text(exported)
    assert "inner traffic" in cli("show", "run.json")
    assert "does the same" in cli("replay", "run.json", *FLOW)
    work, billing = (leaf := worker()).phases
    never = replace(work, exits=[Exit("done", when=lambda s: False), *work.exits[1:]])
    changed = boss(boss(replace(leaf, phases=[never, billing])), "chief", ";")
    with pytest.raises(AssertionError, match=f"in work of the child {run.id}-2.0-2.1"):
        assert_replays(changed, "run.json")
    monkeypatch.setattr(loading, "load_workflow", lambda _: changed)
    found = json.loads(cli("replay", run.id, *FLOW, "--json", status=1))
    assert found["difference"]["child"] == f"{run.id}-2.0-2.1"


def test_preflight_judges_the_children(run, monkeypatch):
    assert "0 refused" in cli("preflight", "trees:workflow")
    changed = boss(boss(replace(worker(), name="clerk")), "chief", ";")
    monkeypatch.setattr(loading, "load_workflow", lambda _: changed)
    # Two leaves wait, and the result of the third is yet to be taken.
    told = cli("preflight", "x:y", status=1)
    assert "Refused, 3 runs: 'boss' has no child workflow 'worker'" in told


@pytest.mark.parametrize("name", [None, "chief"])
async def test_a_waiting_tree_is_moved_whole_and_goes_on(name, redis_url):
    source, world = MemoryStore(), World()
    async with Controller(chief(), store=source, deps=world) as c:
        run = await c.start("pay 1,a;b")
    async with Controller(chief(), store=redis_url, deps=world) as c:
        assert await move_all(source, c.store, name) == {True: 6}
        assert (await c.approve(run.id, run.pending[0].id)).output == "paid 1+A+B"
    assert (await stored(source), [*world.paid.values()]) == ({}, [1])


async def test_a_move_that_stops_short_loses_no_child(capsys):
    class Choosy(MemoryStore):
        refused = "-2.1-2.0"

        async def adopt(self, listing, *rest):
            if listing.id.endswith(self.refused):
                raise StoreError("No room.")
            await super().adopt(listing, *rest)

    source, target, world = MemoryStore(), Choosy(), World()
    c = Controller(chief(), store=source, deps=world)
    run = await c.start("hang;pay 1", wait=False)
    while not (world.busy and (run := await c.get(run.id)).pending):
        await asyncio.sleep(0.01)
    await c.aclose(0)
    assert await move_all(source, target) == {True: 2, False: 3}
    assert capsys.readouterr().out.count("One of its children was left") == 2
    world.go.set()
    async with Controller(chief(), store=target, deps=world) as c:
        await c.drive(f"{run.id}-2.0-2.0")  # Its parent then finds no root to report to.
        target.refused = "none"
        assert await move_all(source, target) == {True: 3}
        assert (await c.approve(run.id, run.pending[0].id)).output == "HANG+paid 1"


OLD_CODE = """
import asyncio, sys
from phasegate.fsm import Controller, Workflow
from phasegate.phases import Exit, Phase
from phasegate.store import StoreError

async def main(db, *ids):
    assert not hasattr(Workflow, "as_tool")
    for name in "chief", "worker":
        flow = Workflow(name, phases=[Phase("fan", exits=[Exit("done")])])
        async with Controller(flow, store=db) as c:
            await c.sweep()
            for command in c.get, c.resume, c.cancel, c.drive:
                for id in ids:
                    try:
                        print("accepted", await command(id))
                    except StoreError:
                        print("refused")

asyncio.run(main(*sys.argv[1:]))
"""


@pytest.mark.optin  # It needs the repository's history.
def test_the_first_release_refuses_a_tree_and_leaves_it_as_it_was(run, db, tmp_path):
    (old := tmp_path / "old" / "phasegate").mkdir(parents=True)
    root = Path(__file__).parents[2]
    archive = subprocess.check_output(["git", "archive", "068f999"], cwd=root)
    subprocess.run(["tar", "x"], input=archive, cwd=old, check=True)
    before, ids = cli("show", run.id, "--json"), [*asyncio.run(everything(db))]
    told = subprocess.check_output([sys.executable, "-c", OLD_CODE, db, *ids], cwd=old.parent)
    assert told.split() == [b"refused"] * 8 * len(ids)
    assert cli("show", run.id, "--json") == before
    cli("resume", run.id, "Lyon", *FLOW, status=3)
    assert "paid 1+A+LYON" in cli("resume", run.id, "--approve", run.pending[1].id, *FLOW)

"""`show`, `replay` and `diagram`."""

import asyncio
import json
import subprocess
import sys

import bank
import pytest
from bank import PIN, TOKEN, assert_masked, banked
from flows import FINISH, playing, single
from pydantic_core import to_jsonable_python
from typer.testing import CliRunner

from phasegate.app.cli import build
from phasegate.fsm import Controller, SyncController
from phasegate.gifts import workflow as gifts
from phasegate.models import Call
from phasegate.tools import tool

PHASEGATE = [sys.executable, "-c", "from phasegate.app.cli import main; main()"]


@pytest.fixture
def store(tmp_path, monkeypatch):
    monkeypatch.setenv("PHASEGATE_STORE", str(tmp_path / "runs.db"))
    monkeypatch.setenv("COLUMNS", "100")
    monkeypatch.setattr(sys, "path", [*sys.path])
    monkeypatch.chdir(tmp_path)
    return tmp_path / "runs.db"


@pytest.fixture
def run(store):
    return asyncio.run(banked(store))[0].id


def cli(*args, status=0):
    result = CliRunner().invoke(build(), args, catch_exceptions=False)
    assert result.exit_code == status, result.output
    return result.stdout


def assert_in_order(text, *parts):
    for part in parts:
        assert part in text, f"{part!r} is not in what is left:\n{text}"
        text = text.partition(part)[2]


def test_the_trace_reads_from_top_to_bottom(run):
    text = cli("show", run)
    assert_in_order(
        text,
        *(f"bank {run}: completed", "3 steps", "\nidentify\n", "Pay my bill", "step 1"),
        *("What is your PIN?", "waiting", "It is **********.", "step 2", "1,200 in, 30 out"),
        *("pay  refused (phase)", "Allowed tools: log_in", "log_in  ok", " ms · ~", " tokens"),
        *('{"pin": "**********"}', "retried TransientError: busy", "Welcome.", "characters]"),
        *("sets    token, balance", "exit to pay", "logged in", "\npay\n", "approved by ann"),
        *("Pay 40 with", "pay  ok", "exit to done", "Step 2 added most", "result of log_in"),
    )
    assert_masked(text)
    assert "\x1b" not in text and "[red]" in text and max(map(len, text.splitlines())) <= 100


def test_a_step_has_the_exact_request(store):
    run, _, requests = asyncio.run(banked(store))
    for step, request in enumerate(requests, 1):
        row = json.loads(cli("show", run.id, "--step", str(step), "--json"))["rows"][0]
        sent = json.dumps(to_jsonable_python([request.messages, request.tools]))
        assert json.dumps([row["messages"], row["tools"]]) == sent.replace(PIN, "*" * 10)
    text = cli("show", run.id, "--step", "2")
    assert_in_order(text, "system", "Log in.", "user", "offered tool log_in", "terms " * 299)
    assert_in_order(text, 'token = "**********"', "balance = 100")
    assert_masked(text)


def test_an_export_is_a_run_and_serves_in_place_of_its_id(run, tmp_path):
    exported = cli("show", run, "--json")
    assert json.loads(exported)["output"] == {"left": 60} and TOKEN[-8:] not in exported
    (tmp_path / "run.json").write_text(exported)
    assert "approved by ann" in cli("show", "run.json")
    assert "does the same, through 3 steps" in cli("replay", "run.json", "-w", "bank:workflow")
    cli("show", "run.json", "--html", "run.html")
    assert "the path taken only" in (tmp_path / "run.html").read_text()


def test_replay_names_the_step_and_sets_the_status(run):
    assert "differs at step 2, in identify" in cli("replay", run, "-w", "bank:stricter", status=1)
    assert "Other wording at step 3" in cli("replay", run, "-w", "bank:reworded")
    result = json.loads(cli("replay", run, "-w", "bank:reworded", "--strict", "--json", status=1))
    assert not result["same"] and result["wording"][0]["today"] == "prompt: Pay, please."


def test_a_gift_run_needs_no_workflow_named(store):
    with SyncController(gifts, store=store) as controller:
        run = controller.start("for my sister who loves camping, under $80")
    assert "does the same" in cli("replay", run.id, "--strict")
    drawn = cli("diagram", "--run", run.id, "--format", "text")
    assert_in_order(drawn, "search_sample_outfitters()", "1 visit", "gave_up", "ended here")


def test_diagram_takes_its_format_from_the_file(store, tmp_path):
    assert_in_order(cli("diagram"), "flowchart TD", "search_sample_outfitters()")
    starts = {"png": b"\x89PNG", "SVG": b"<?xml", "dot": b"digraph", "md": b"```mermaid\n"}
    for suffix, start in starts.items():
        cli("diagram", "bank:workflow", "-o", f"a b.{suffix}")
        assert (tmp_path / f"a b.{suffix}").read_bytes().startswith(start)
    assert "tools come from the deps" in cli("diagram", "--catalog", "absent.tsv")


@pytest.mark.parametrize(
    "command, complaint",
    [
        ("show nothing", "There is no run 'nothing'"),
        ("show RUN --step 9", "no step 9. It has taken 3"),
        ("show RUN --follow --json", "--follow has no --json"),
        ("replay RUN", "--workflow module:attribute"),
        ("diagram gifts --run RUN", "of the workflow 'bank', not of 'gifts'"),
        ("diagram bank:workflow -o a.jpg", "'jpg' is no format"),
    ],
)
def test_bad_input_is_named(run, command, complaint):
    with pytest.raises((ValueError, LookupError), match=complaint):
        cli(*command.replace("RUN", run).split())


async def test_work_under_way_and_lost_work_are_shown(store):
    started = asyncio.Event()

    @tool
    async def slow() -> str:
        started.set()
        await asyncio.Event().wait()

    async with playing(single(slow), [Call("slow"), FINISH], store=store) as controller:
        run = await controller.start("Please", wait=False)
        await started.wait()
        assert "slow  under way" in await asyncio.to_thread(cli, "show", run.id)
        await controller.cancel(run.id, "too slow", by="bob")
    text = await asyncio.to_thread(cli, "show", run.id)
    assert_in_order(text, "interrupted by a cancel", "lost    slow", "cancelled by bob", "too slow")


async def test_follow_prints_a_run_as_another_process_drives_it(store):
    bank.RAN.clear()
    async with Controller(bank.workflow, model=bank.model(), store=store) as controller:
        run = await controller.start("Pay my bill")
        command = [*PHASEGATE, "show", run.id, "--follow"]
        process = await asyncio.create_subprocess_exec(*command, stdout=subprocess.PIPE)
        try:
            async with asyncio.timeout(60):
                text = await process.stdout.readuntil(b"Waiting for an answer")
                run = await controller.send(run.id, f"It is {PIN}.")
                text += await process.stdout.readuntil(b"Waiting for approval")
                await controller.approve(run.id, run.pending[0].id, by="ann")
                text += (await process.communicate())[0]
        finally:
            if process.returncode is None:
                process.kill()
    assert process.returncode == 0 and text.count(b"exit to pay") == 1
    assert_in_order(text.decode(), "It is ****", "approved by ann", "under way", ": completed")
    assert_masked(text.decode())

"""The support desk from the command line: each command is a process of its own."""

import json
import subprocess
import sys
from pathlib import Path

import pytest
from model_server import ModelServer

from phasegate.fsm.runtime.stored import StoredRuns
from phasegate.models import Call

ROOT = Path(__file__).parents[2]
DESK = "examples/support_desk.py:workflow"


@pytest.fixture
def phasegate(tmp_path):
    def command(*words, status):
        program = Path(sys.executable).with_name("phasegate")
        line = [program, *words, "--store", tmp_path / "runs.db", "--json"]
        done = subprocess.run(line, cwd=ROOT, capture_output=True, text=True, timeout=120)
        assert done.returncode == status, done.stderr + done.stdout
        return json.loads(done.stdout)

    return command


@pytest.fixture
def ledger(tmp_path):
    """Its folder is missing, so a write to it has an unknown outcome."""
    return tmp_path / "books" / "ledger.jsonl"


def start(phasegate, message, server, ledger):
    model = ["--model", "any", "--base-url", server.url]
    return phasegate("run", DESK, message, *model, "--option", f"ledger={ledger}", status=3)


def decide(phasegate, run, flag, by, *more, status):
    words = ["-w", DESK, flag, run["pending"][0]["id"], "--by", by, *more]
    return phasegate("resume", run["id"], *words, status=status)


async def on_record(tmp_path, run):
    async with StoredRuns(tmp_path / "runs.db") as runs:
        events = [event async for event in runs.events(run["id"])]
    return [(getattr(e, "verdict", e.type), e.by) for e in events if getattr(e, "by", None)]


def verify(number):
    return Call("verify_customer", {"order_number": number, "email": "ada@example.com"})


@pytest.mark.slow
async def test_a_refund_is_rejected_lowered_approved_lost_and_retried(phasegate, ledger, tmp_path):
    refunds = [Call("refund", {"amount": amount}) for amount in (240, 120)]
    with ModelServer([verify("A-2"), Call("go_to_refund"), *refunds]) as server:
        run = start(phasegate, "A-2 broke. ada@example.com", server, ledger)
        run = decide(phasegate, run, "--reject", "kim", "--reason", "Half only.", status=3)
    assert "Half only." in json.dumps(server.requests[-1]) and not server.rejected
    run = decide(phasegate, run, "--approve", "lee", status=3)
    assert run["pending"][0]["kind"] == "outcome"
    ledger.parent.mkdir()
    run = decide(phasegate, run, "--retry", "max", status=0)
    assert "$120" in run["message"] and json.loads(ledger.read_text())["refund"] == "120"
    assert await on_record(tmp_path, run) == [
        ("reject", "kim"),
        ("approve", "lee"),
        ("retry", "max"),
    ]


@pytest.mark.slow
async def test_a_change_is_paid_for_lost_and_confirmed(phasegate, ledger, tmp_path):
    replies = [
        verify("A-1"),
        Call("go_to_change"),
        Call("choose_item", {"item": "toaster"}),
        "Pay.",
    ]
    with ModelServer(replies) as server:
        run = start(phasegate, "Swap A-1. ada@example.com", server, ledger)
    paid = ["--signal", "payment", "--data", '{"amount": 15}', "--by", "bank"]
    run = phasegate("resume", run["id"], "-w", DESK, *paid, status=3)
    ledger.parent.mkdir()
    run = decide(phasegate, run, "--happened", "kim", "--state", '{"changed": true}', status=0)
    assert "now for a toaster" in run["message"] and not ledger.exists()
    assert await on_record(tmp_path, run) == [("signalled", "bank"), ("happened", "kim")]

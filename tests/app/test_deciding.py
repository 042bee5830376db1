"""Decisions from the command line and in the terminal."""

import json
import os
import pty
import select
import subprocess
import sys
from pathlib import Path

import pytest
import tills
from typer.testing import CliRunner

from phasegate.app.cli import build
from phasegate.fsm import SyncController
from phasegate.phases import Budget

ASKS, LOSES = ["-w", "tills:consenting"], ["-w", "tills:unlucky"]


@pytest.fixture(autouse=True)
def db(tmp_path, monkeypatch):
    monkeypatch.setenv("PHASEGATE_STORE", str(tmp_path / "runs.db"))
    monkeypatch.setattr(sys, "path", [*sys.path])
    tills.consenting.deps.paid.clear()
    return tmp_path / "runs.db"


def cli(*args, status=0):
    result = CliRunner().invoke(build(), args, catch_exceptions=False)
    assert result.exit_code == status, result.output
    return result.output


def printed(text, lead, status, *more):
    """Run the command that was printed after these words."""
    line = next(line for line in text.splitlines() if lead in line)
    words = line.partition("phasegate ")[2].removesuffix("--state JSON").split()
    return cli(*words, *more, status=status)


def start(db, workflow, **given):
    with SyncController(workflow, store=db) as controller:
        return controller.start("150", **given)


def test_only_the_owner_consents_and_an_operator_corrects(db):
    run = start(db, tills.consenting, owner="sam")
    with pytest.raises(ValueError, match="Only the run's owner"):
        cli("resume", run.id, *ASKS, "--approve", run.pending[0].id)
    with pytest.raises(ValueError, match="does not belong"):
        cli("resume", run.id, *ASKS, "--approve", run.pending[0].id, "--owner", "bo")
    assert "How much?" in cli("resume", run.id, "yes", *ASKS, status=3)  # An operator's words.
    assert "Nothing waits" in cli("waiting")
    printed(cli("resume", run.id, "150", *ASKS, status=3), "To confirm", 3)
    listed = cli("waiting", *ASKS)
    with pytest.raises(ValueError, match="Nothing was approved"):
        printed(listed, "To approve", 3, "--arguments", '{"amount": 0}')
    assert "amount: 40" in printed(listed, "To approve", 3, "--arguments", '{"amount": 40}')
    cli("resume", run.id, "yes", "--owner", "sam", *ASKS)
    assert tills.consenting.deps.amounts == [40]
    with pytest.raises(ValueError, match="Already approved by"):
        printed(listed, "To reject", 2)


def test_what_waits_is_listed_oldest_first_and_stays_listed_after_a_cancel(db):
    lost, paused = start(db, tills.unlucky), start(db, tills.unlucky, budget=Budget(steps=0))
    assert [run["id"] for run in json.loads(cli("waiting", "--json"))] == [lost.id, paused.id]
    listed = cli("waiting", *LOSES)
    assert f"{lost.id}-1.0" in listed and "--steps NEW_TOTAL" in listed
    assert "done needs: paid" in printed(listed, "If it happened", 4, "--foresee")
    told = printed(listed, "If it happened", 0, "--foresee", "--state", '{"paid": true}')
    assert told == "The run would complete.\n"
    told = cli("cancel", lost.id, "--reason", "Gone", status=4)
    assert "Warning, an outcome is unsettled" in told and "--not-happened" in told
    printed(cli("waiting", *LOSES), "If it did not", 4)
    assert [run["id"] for run in json.loads(cli("waiting", "--json"))] == [paused.id]


def test_a_printed_retry_does_not_run_on_a_state_that_has_changed_since(db):
    run = start(db, tills.unlucky)
    listed = cli("waiting", *LOSES)
    cli("resume", run.id, *LOSES, "--correct", '{"note": "new"}', status=3)
    with pytest.raises(ValueError, match="since this was shown"):
        printed(listed, "If it did not", 2)
    with pytest.raises(ValueError, match="--seen needs"):
        cli("resume", run.id, *LOSES, "--seen", "1")
    assert "outcome-1.0-2" in printed(cli("waiting", *LOSES), "If it did not", 3)


def test_an_answer_that_leaves_the_run_stuck_is_warned_of(db):
    run = start(db, tills.unlucky)
    told = cli("resume", run.id, *LOSES, "--happened", run.pending[0].id, status=4)
    assert "Warning: The run could not go on" in told
    cli("resume", run.id, *LOSES, "--correct", '{"paid": true}')

    run = start(db, tills.chatty)  # Its model would go on, as if nothing had been paid.
    told = cli("resume", run.id, "-w", "tills:chatty", "--happened", run.pending[0].id, status=3)
    assert "Warning: The model would get another turn. It could not leave pay" in told


@pytest.mark.slow
def test_the_terminal_asks_and_ignores_what_was_typed_ahead():
    ours, theirs = pty.openpty()
    os.write(ours, b"yes\n")
    main = "from phasegate.app.cli import main; main()"
    command = [sys.executable, "-c", main, "run", "tills:consenting", "150"]
    process = subprocess.Popen(
        command, stdin=theirs, stdout=theirs, stderr=theirs, cwd=Path(tills.__file__).parent
    )

    def until(text):
        seen = ""
        while text not in seen:
            assert select.select([ours], [], [], 20)[0], seen
            seen += os.read(ours, 1000).decode()
        return seen

    try:
        assert "amount: 150" in until("what to change> ")
        os.write(ours, b"no\n")
        until("How much?")
        os.write(ours, b"90\n")
        assert "amount: 90" in until("what to change> ")
        os.write(ours, b"y\n")
        until("To reject")
        assert process.wait(20) == 3
    finally:
        process.kill()
        os.close(ours), os.close(theirs)

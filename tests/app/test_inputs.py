"""Files, labels, corrections and refusals on the command line, which runs in this process."""

import json
import logging
import sys

import pytest
from web_service import REFUSAL, Screen, refunds_with

from phasegate.app import cli as command_line
from phasegate.app import loading
from phasegate.app.terminal.logs import log_to_terminal


@pytest.fixture
def cli(tmp_path, monkeypatch, capsys):
    monkeypatch.setenv("PHASEGATE_STORE", str(tmp_path / "runs.db"))
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(loading, "load_workflow", lambda _: refunds_with(Screen()))
    monkeypatch.setattr(command_line.gc, "set_threshold", lambda _: None)
    (tmp_path / "dent.png").write_bytes(b"\x89PNG")
    (tmp_path / "bill.pdf").write_bytes(b"%PDF")

    def run(*args, status):
        monkeypatch.setattr(sys, "argv", ["phasegate", *args])
        with pytest.raises(SystemExit) as exited:
            command_line.main()
        out, err = capsys.readouterr()
        assert exited.value.code == status, out + err
        return json.loads(out) if "--json" in args else out + err

    return run


def test_files_and_a_correction_are_shown_and_runs_are_found(cli):
    run = cli("run", "m:w", "--file", "dent.png", "--label", "shop=Lyon", "--json", status=3)["id"]
    cli("resume", run, "--file", "bill.pdf", status=3)
    correction = "--correct", '{"order": "#17"}', "--reason", "By phone", "--by", "olga"
    assert cli("resume", run, *correction, "--json", status=3)["phase"] == "pay_out"
    shown = cli("show", run, status=0)
    for words in "dent.png: image/png", "bill.pdf", "corrected", "olga", "By phone":
        assert words in shown
    keyed = cli("run", "m:w", "Hi", "--key", "k", "--json", status=3)["id"]
    for flags, found in [
        (["--label", "shop=Lyon"], [run]),
        (["--phase", "pay_out"], [run]),
        (["--key", "k"], [keyed]),
        (["--key", "k", "--label", "shop=Lyon"], []),
    ]:
        assert [each["id"] for each in cli("runs", *flags, "--json", status=0)] == found


def test_bad_input_is_named_in_one_line(cli):
    run = cli("run", "m:w", "Hi", "--json", status=3)["id"]
    for args, words in [
        (["run", "m:w"], "The message is empty"),
        (["run", "m:w", "--file", "gone.png"], "Cannot read the file 'gone.png'"),
        (["run", "m:w", "Hi", "--label", "shop"], "--label takes NAME=VALUE"),
        (["run", "m:w", "My card is 4111"], REFUSAL),
        (["resume", run, "My card is 4111"], REFUSAL),
        (["resume", run, "--file", "."], "Cannot read the file '.'"),
        (["resume", run, "--file", "dent.png", "--approve", "x"], "one thing at a time"),
        (["resume", run, "--correct", '{"paid": "perhaps"}'], "paid"),
        (["resume", run, "--correct", "[1]"], "Name the fields"),
        (["resume", run, "--state", '{"paid": true}'], "use --correct"),
    ]:
        (line,) = cli(*args, status=2).splitlines()
        assert words in line


def test_a_failure_s_traceback_is_in_a_server_s_log_and_not_on_the_terminal(cli, monkeypatch):
    monkeypatch.setattr(logging.root, "handlers", [])
    printed = cli("run", "m:w", "#broken", status=1)
    assert printed.count("RuntimeError") == 1 and "Traceback" not in printed
    log_to_terminal()
    assert cli("run", "m:w", "#broken", status=1).count("Traceback") == 1

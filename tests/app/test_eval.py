"""`phasegate eval`, against a model server, and really interrupted."""

import asyncio
import json
import shlex
import signal
import sqlite3
import subprocess
import sys
import threading
from contextlib import closing
from pathlib import Path

import pytest
from model_server import ModelServer, error
from typer.testing import CliRunner

from phasegate.app.cli import build
from phasegate.gifts.shops import SAMPLES

REFUNDS = f"{Path(__file__).parents[2]}/examples/refunds.py:refunds"
WITHOUT_HYPOTHESIS = [
    sys.executable,
    "-c",
    "import sys; sys.modules['hypothesis'] = None; from phasegate.app.cli import main; main()",
]


@pytest.fixture(autouse=True)
def _in_a_folder_of_its_own(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def cli(*args, status=0):
    done = CliRunner().invoke(build(), [*map(str, args)], catch_exceptions=False)
    assert done.exit_code == status, done.output
    return json.loads(done.stdout) if "--json" in args else done.stdout


def command(server, *cases):
    Path("cases.jsonl").write_text("\n".join(map(json.dumps, cases)))
    model = ["--model", "small", "--base-url", server.url]
    return ["eval", "cases.jsonl", "-w", REFUNDS, "--store", "runs.db", *model]


@pytest.mark.parametrize("flags", [[], ["--flat"]])
def test_a_failure_prints_a_command_that_opens_it_from_anywhere(flags, monkeypatch):
    with ModelServer(lambda request: "Which order?") as server:
        args = command(server, {"message": "It broke", "status": "completed"})
        table = cli(*args, *flags, status=1)
    (show,) = [line for line in table.splitlines() if "phasegate show" in line]
    monkeypatch.chdir("..")
    assert "Which order?" in cli(*shlex.split(show)[1:])


def test_two_models_and_then_their_saved_reports_side_by_side():
    Path("my_checks.py").write_text("def polite(run, case): print('hm'); return '?' in run.message")
    with ModelServer(["Number."]) as small, ModelServer(["Which order?"]) as large:
        args = [*command(small, {"message": "It broke"}), "--check", "my_checks.py:polite"]
        args += ["--model", "large", "--base-url", large.url, "--out", "both.json"]
        reports = cli(*args, "--min-pass", 0, "--json")
    assert [(r["model"], r["summary"]["pass_1"]) for r in reports] == [("small", 0), ("large", 1)]
    rows = [" ".join(row.split()) for row in cli("eval", "--compare", "both.json").splitlines()]
    assert "pass^1 0.0% 100.0%" in rows and "It broke 0/1 1/1" in rows


def test_an_outage_has_its_own_exit_status_and_is_retried():
    with ModelServer(["Which?", error(401, "No key"), "Which?"]) as server:
        args = [*command(server, {"message": "a"}, {"message": "b"}), "--key", "k", "--json"]
        summary = cli(*args, status=4)["summary"]
        assert (summary["pass_1"], summary["failed"], summary["unscored"]) == (1, 0, 1)
        assert cli(*args)["summary"]["passed"] == 2 and len(server.requests) == 3


def test_a_case_names_its_catalog_from_the_current_folder(tmp_path, monkeypatch):
    case = {"message": "hi", "status": "waiting"}
    Path("good").write_text(json.dumps(case | {"options": {"catalogs": ["sample_playroom.tsv"]}}))
    Path("bad").write_text(json.dumps(case | {"options": {"catalogs": ["absent.tsv"]}}))
    monkeypatch.chdir(SAMPLES)
    (trial,) = cli("eval", tmp_path / "good", "--store", ":memory:", "--json")["trials"]
    assert trial["turns"][0]["case"]["options"]["catalogs"] == [
        str(SAMPLES.resolve() / "sample_playroom.tsv")
    ]
    with pytest.raises(ValueError, match=r"line 1: .*absent\.tsv"):
        cli("eval", tmp_path / "bad")


@pytest.mark.parametrize(
    ("how", "status", "asked"), [(signal.SIGKILL, -9, "abccd"), (signal.SIGINT, 130, "abcd")]
)
def test_it_resumes_in_mid_conversation_and_needs_no_hypothesis(how, status, asked):
    heard, reached, stopped = [], threading.Event(), threading.Event()

    async def script(request):
        heard.append(request.messages[-1].content)
        if heard[-1] == "c" and not reached.is_set():
            reached.set()
            await asyncio.to_thread(stopped.wait, 30)
            await asyncio.sleep(0.3)
        return "Which order?"

    with ModelServer(script) as server:
        talk = {"turns": [{"message": "b"}, {"message": "c"}, {"message": "d"}]}
        args = command(server, {"message": "a"}, talk)
        with subprocess.Popen([*WITHOUT_HYPOTHESIS, *args], stderr=subprocess.PIPE) as process:
            assert reached.wait(60)
            process.send_signal(how)
            stopped.set()
            key = process.communicate()[1].decode().splitlines()[0].split()[-1]
        assert process.returncode == status
        with closing(sqlite3.connect("runs.db")) as db, db:  # Spares the wait for a dead lease.
            db.execute("UPDATE runs SET lease = 1 WHERE lease > 0")
        summary = cli(*args, "--key", key, "--json")["summary"]
    assert "".join(heard) == asked and (summary["passed"], summary["total"]["steps"]) == (2, 4)

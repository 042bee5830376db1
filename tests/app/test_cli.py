"""The commands, as processes."""

import asyncio
import json
import os
import pty
import re
import select
import signal
import subprocess
import sys
import threading
from pathlib import Path

import pytest
from model_server import ModelServer
from redis_server import free_port

from phasegate.app.loading import recall
from phasegate.gifts.offline import OfflineModel
from phasegate.models import Call

CAMPING = "for my sister who loves camping, under $80"
REFUNDS = f"{Path(__file__).parents[2]}/examples/refunds.py:refunds"
PHASEGATE = [sys.executable, "-c", "from phasegate.app.cli import main; main()"]


@pytest.fixture
def cli(tmp_path, monkeypatch):
    monkeypatch.setenv("PHASEGATE_STORE", str(tmp_path / "runs.db"))
    monkeypatch.chdir(tmp_path)

    def run(*args, status=0, cwd=None):
        done = subprocess.run(
            [*PHASEGATE, *map(str, args)],
            capture_output=True,
            text=True,
            stdin=subprocess.DEVNULL,
            cwd=cwd,
        )
        assert done.returncode == status, done.stdout + done.stderr
        return json.loads(done.stdout) if "--json" in args else done

    return run


def feed(path, *titles):
    rows = [
        f"{n}\t{t}\thttps://example.com/{n}\thttps://example.com/{n}.jpg\t{10 + n}.00 USD\tin_stock"
        for n, t in enumerate(titles)
    ]
    path.write_text("\n".join(["id\ttitle\tlink\timage_link\tprice\tavailability", *rows]))


def test_gifts_prints_cards_and_says_that_it_is_offline_and_a_follow_up_is_cheaper(cli):
    done = cli("gifts", CAMPING)
    assert "offline model" in done.stderr and "--model" in done.stderr
    prices = [float(price) for price in re.findall(r"^\d\. .* ([\d.]+) USD$", done.stdout, re.M)]
    assert 3 <= len(prices) <= 5 and max(prices) <= 80
    run_id = re.search(r"resume (\w+)", done.stdout)[1]
    cheaper = cli("resume", run_id, "cheaper, please", "--json")
    assert max(card["price"] for card in cheaper["output"]["gifts"]) < max(prices)


def test_with_no_terminal_it_prints_the_question_and_resume_remembers_catalogs_and_model(
    cli, tmp_path
):
    feed(tmp_path / "mine.tsv", "Camping Tent", "Camping Stove", "Camping \x1b[31m[red]Lantern")
    with ModelServer(OfflineModel()) as server:
        model = "--model", "any", "--base-url", server.url
        done = cli("gifts", "she loves camping", "--catalog", "mine.tsv", *model, status=3)
        assert "?" in done.stdout and "offline" not in done.stderr
        asked = len(server.requests)
        done = cli("resume", re.search(r"resume (\w+)", done.stdout)[1], "$50", cwd="/")
        assert len(server.requests) > asked and not server.rejected
    assert (
        "Camping Stove" in done.stdout
        and "[red]Lantern" in done.stdout
        and "\x1b" not in done.stdout
    )


def test_a_key_is_not_sent_to_an_address_that_only_the_store_names(monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "sk-test")
    with pytest.raises(ValueError, match="--base-url"):
        recall({"model": {"name": "m", "base_url": "https://example.com/v1"}}, None, None, None)


def test_the_main_job_on_real_catalogs_and_redis(cli, shared, redis_url):
    files = [f"--catalog={shared}/catalogs/{name}.tsv" for name in ("retail-demo", "merch-store")]
    gifts = cli("gifts", *files, "--store", redis_url, CAMPING, "--json")["output"]["gifts"]
    assert 3 <= len(gifts) <= 5 and all(card["price"] <= 80 for card in gifts)


def test_a_users_workflow_is_run_paused_answered_and_approved_in_separate_processes(cli):
    with ModelServer(
        ["Which order?", Call("find_order", {"number": "A-17"}), Call("pay_back")]
    ) as server:
        model = "--model", "any", "--base-url", server.url
        run = cli("run", REFUNDS, "It broke", *model, "--steps", 1, "--json", status=3)
        assert "--workflow" in cli("resume", run["id"], "A-17", status=2).stderr
        resume = "resume", run["id"], "-w", REFUNDS
        assert "--steps" in cli(*resume, "A-17", status=4).stdout
        hint = cli(*resume, "--steps", 9, status=3).stdout
        run = cli(*resume, "--approve", re.search(r"--approve (\S+)", hint)[1], "--json")
    assert (run["status"], run["state"]["paid"]) == ("completed", True)


@pytest.mark.slow
def test_runs_filters_and_pages_and_cancel_and_fork_work(cli):
    done = cli("gifts", CAMPING, "--json")["id"]
    waiting = cli("gifts", "hi", "--json", status=3)["id"]
    assert [
        run["id"] for run in cli("runs", "--status", "waiting", "--newer-than", "1h", "--json")
    ] == [waiting]
    assert cli("runs", "--older-than", "1d", "--json") == cli("runs", "-w", "other", "--json") == []
    assert done in cli("runs", "--limit", 1, "--after", waiting).stdout
    assert cli("cancel", waiting, "--json", status=4)["status"] == "cancelled"
    assert "has ended" in cli("resume", waiting, status=2).stderr
    cli("delete", waiting)
    assert "no run" in cli("delete", waiting, status=2).stderr
    fork = cli("fork", done, "--at", 1, "--message", "make it $30", "--json")
    assert fork["id"] != done and all(card["price"] <= 30 for card in fork["output"]["gifts"])


@pytest.mark.parametrize(
    ("args", "told"),
    [
        (["gifts", " "], "empty"),
        (["resume", "nothing"], "no run"),
        (["gifts", "hi", "--catalog", "missing.tsv"], "missing.tsv"),
        (["gifts", "hi", "--store", "redis://:hunter2@127.0.0.1:PORT"], "Redis"),
        (["gifts", "hi", "--model", "gpt-5"], "OPENAI_API_KEY"),
        (["run", "nowhere:flow", "hi"], "nowhere"),
        (["run", REFUNDS, "hi"], "--model"),
        (["runs", "--newer-than", "soon"], "soon"),
    ],
)
def test_bad_input_gets_one_clear_line(cli, args, told):
    done = cli(*(arg.replace("PORT", str(free_port())) for arg in args), status=2)
    assert told in done.stderr and done.stderr.count("\n") == 1
    assert not done.stdout and "hunter2" not in done.stderr


def test_ctrl_c_leaves_the_run_resumable(cli):
    reached, offline = threading.Event(), OfflineModel()

    async def reply(request):
        if not reached.is_set():
            reached.set()
            await asyncio.sleep(60)
        return await offline.complete(request)

    with ModelServer(reply) as server:
        command = [*PHASEGATE, "gifts", CAMPING, "--model", "any", "--base-url", server.url]
        with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as child:
            assert reached.wait(60)
            child.send_signal(signal.SIGINT)
            told = child.communicate(timeout=60)[1]
        assert child.returncode == 130 and "Traceback" not in told
        assert cli("resume", re.search(r"resume (\w+)", told)[1], "--json")["status"] == "completed"


def test_on_a_terminal_it_shows_its_steps_and_asks_its_question(cli, monkeypatch):
    monkeypatch.setenv("TERM", "xterm")
    ours, theirs = pty.openpty()
    screen = b""
    with subprocess.Popen(
        [*PHASEGATE, "gifts", "she loves camping"], stdin=theirs, stdout=theirs, stderr=theirs
    ) as child:
        for wanted, answer in [(b"> ", b"$80\n"), (b"other ideas", b"")]:
            while wanted not in screen:
                assert select.select([ours], [], [], 60)[0], screen
                screen += os.read(ours, 65536)
            os.write(ours, answer)
    os.close(ours), os.close(theirs)
    assert child.returncode == 0 and "2/4 Searching 3 shops…" in screen.decode()

"""`phasegate check`, as a process."""

import subprocess
import sys
from pathlib import Path

import pytest

EXAMPLES = Path(__file__).parents[2] / "examples"
SOURCE = """
from dataclasses import replace
from pathlib import Path
from pydantic import BaseModel
from phasegate.fsm import Workflow
from phasegate.phases import Exit, Phase
from phasegate.tools import Context, tool

class State(BaseModel):
    items: list[str] = []

@tool
def look(ctx: Context[State], word: str) -> None:
    Path("ran").touch()
    ctx.state.items = ["tent"] * (word == "open sesame")

def flow(guard):
    return Workflow("w", State, [Phase("look", "Look.", tools=[look], exits=[Exit("done", guard)])])

sound, broken = flow(lambda s: s.items), flow(lambda s: s.items[0])
later = replace(sound, version=2, migrations={1: lambda state, phase: (state, "seek")})
"""


@pytest.fixture
def run(tmp_path):
    (tmp_path / "mine.py").write_text(SOURCE)

    def run(*arguments, script="from phasegate.app.cli import main; main()"):
        command = [sys.executable, "-c", script, "check", *arguments, "--max-examples", "5"]
        return subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=300)

    return run


def test_it_runs_no_tool_and_says_so(run, tmp_path):
    done = run("mine:sound", "--diagram", "covered.mmd")
    assert done.returncode == 0 and "Not checked: the tools' bodies" in done.stdout
    assert not (tmp_path / "ran").exists() and "×" in (tmp_path / "covered.mmd").read_text()


@pytest.mark.slow
def test_it_runs_the_tools_when_asked(run, tmp_path):
    done = run("mine:sound", "--run-tools", "--examples", '{"look": [{"word": "open sesame"}]}')
    assert done.returncode == 0 and "Not checked" not in done.stdout
    assert (tmp_path / "ran").exists()


def test_a_bug_exits_with_1_and_prints_code_that_runs(run, tmp_path):
    done = run("mine:broken", "--diagram", "bug.txt")
    assert done.returncode == 1 and "IndexError" in done.stdout and not done.stderr
    assert "failed" in (tmp_path / "bug.txt").read_text()
    again = run(script=done.stdout.partition("in place of the check:")[2])
    assert "CheckFailed" in again.stderr and "IndexError" in again.stderr


@pytest.mark.slow
def test_a_key_that_a_stand_in_made_up_is_a_doubt_and_no_bug(run):
    done = run(f"{EXAMPLES / 'mail_to_task.py'}:workflow")
    assert done.returncode == 0 and "a stand-in's state may be to blame" in done.stdout


@pytest.mark.slow
def test_it_searches_for_a_time_and_lists_what_no_invariant_noticed(run):
    done = run("mine:sound", "--seconds", "1", "--mutants")
    assert done.returncode == 0 and "Unnoticed: in look, the guard to done" in done.stdout


@pytest.mark.slow
def test_it_migrates_from_the_previous_version_and_prints_code_that_runs(run):
    done = run("mine:later", "--previous", "mine:sound")
    assert done.returncode == 1 and "no phase 'seek'" in done.stdout
    assert "no phase 'seek'" in run(script=done.stdout.partition("of the check:")[2]).stderr


@pytest.mark.slow
def test_with_no_workflow_it_checks_giftgenius(run):
    done = run()
    assert done.returncode == 0 and done.stdout.startswith("gifts: "), done.stdout


@pytest.mark.parametrize("bad", [["--examples", "[1]"], ["--diagram", "x.gif"]])
def test_bad_input_gets_one_line(run, bad):
    done = run("mine:sound", *bad)
    assert done.returncode == 2 and len(done.stderr.splitlines()) == 1 and bad[0] in done.stderr

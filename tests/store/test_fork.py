"""A store that is used and then forked works in both processes, and loses no commit.

Each case runs in a new interpreter, so that pytest's own threads are not forked.
"""

import subprocess
import sys
from pathlib import Path

import pytest

CASES = Path(__file__).with_name("fork_cases.py")


def run(case, *arguments):
    command = [sys.executable, "-X", "dev", CASES, case, *map(str, arguments)]
    done = subprocess.run(command, capture_output=True, text=True, timeout=120)
    assert done.returncode == 0 and "Traceback" not in done.stderr, done.stderr
    return done.stdout.split()


@pytest.fixture(params=["sqlite", "postgres"])
def url(request, tmp_path):
    return tmp_path / "db" if request.param == "sqlite" else request.getfixturevalue("postgres_url")


@pytest.mark.parametrize("how", ["closes", "exits"])
@pytest.mark.slow
def test_the_child_writes_on_after_the_parent_leaves(url, how):
    assert run("parent_leaves", url, how) == ["before", "child-1", "child-2"]


def test_the_parent_writes_on_after_the_child_exits(url):
    assert run("child_leaves", url) == ["before", "child", "parent"]


def test_a_store_that_was_dropped_but_not_closed_does_no_harm(tmp_path):
    assert run("dropped_store", tmp_path / "db") == ["before", "child-1", "child-2"]


def test_a_fork_waits_for_a_transaction_and_leaves_queued_jobs_to_the_parent(tmp_path):
    assert run("in_a_transaction", tmp_path / "db") == ["slow", "queued", "child"]


def test_forks_while_a_thread_writes_and_waits(url):
    assert run("busy_parent", url) == ["0"] * 10


def test_a_child_neither_uses_nor_ends_its_parents_postgres_session(postgres):
    before, child, after = run("sessions", postgres.url)
    assert before == after != child


def test_a_child_uses_the_bucket_that_its_parent_used(tmp_path):
    assert run("bucket", tmp_path / "db", (tmp_path / "blobs").as_uri()) == ["child", "missing"]
    assert [len(list(folder.iterdir())) for folder in tmp_path.glob("blobs/*")] == [1]


def test_controllers(tmp_path):
    assert run("controllers", tmp_path / "db") == ["completed"] * 6

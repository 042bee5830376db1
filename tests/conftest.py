import logging
import os
import signal
from pathlib import Path

import pytest
from postgres_server import PostgresServer
from redis_server import RedisServer

# A shell's background job ignores Ctrl-C, and so would the programs that tests send it to.
signal.signal(signal.SIGINT, signal.default_int_handler)


def pytest_sessionfinish(session):
    """CI installs every program that a test needs, so there a skip is a failure."""
    reporter = session.config.pluginmanager.get_plugin("terminalreporter")
    if session.config.getoption("no_skips") and reporter and reporter.stats.get("skipped"):
        session.exitstatus = pytest.ExitCode.TESTS_FAILED


def pytest_addoption(parser):
    parser.addoption("--no-skips", action="store_true", help="fail if any test is skipped")


@pytest.fixture(scope="session", autouse=True)
def _apart_from_the_user(tmp_path_factory):
    """No test sees the user's keys, runs or caches."""
    home = tmp_path_factory.mktemp("home")
    with pytest.MonkeyPatch.context() as patch:
        for name in [n for n in os.environ if n.startswith(("PHASEGATE_", "OPENAI_", "OTEL_"))]:
            patch.delenv(name)
        patch.setenv("XDG_DATA_HOME", str(home / "data"))
        patch.setenv("XDG_CACHE_HOME", str(home / "cache"))
        yield


@pytest.fixture(autouse=True)
def _quiet_workers():
    """A command that runs in this process makes workers log each run."""
    yield
    logging.getLogger("phasegate.worker").setLevel(logging.NOTSET)


@pytest.fixture(scope="session")
def _redis(tmp_path_factory):
    with RedisServer(tmp_path_factory.mktemp("redis")) as server:
        yield server


@pytest.fixture
def redis_url(_redis):
    """An empty Redis."""
    import redis

    with redis.Redis.from_url(_redis.url) as client:
        client.flushall()
    return _redis.url


@pytest.fixture(scope="session")
def postgres():
    with PostgresServer("fsync=off") as server:
        yield server


@pytest.fixture
def postgres_url(postgres):
    """A PostgreSQL with no runs."""
    if postgres.sql("SELECT to_regclass('phasegate.runs')") != [(None,)]:
        postgres.sql("DELETE FROM phasegate.runs")
    return postgres.url


@pytest.fixture(scope="session")
def shared():
    """The folder of others' catalogs and requests, which is not part of the project."""
    folder = Path(__file__).resolve().parents[2] / "shared"
    if not (folder / "catalogs").is_dir():
        pytest.skip("../shared/catalogs is absent")
    return folder

"""`--provider`, and how a run remembers it."""

import json
from pathlib import Path

import pytest
from provider_server import KEY, NAMES, ProviderServer
from typer.main import get_command
from typer.testing import CliRunner

from phasegate.app.cli import build
from phasegate.app.loading import load_model, recall, remember

REFUNDS = f"{Path(__file__).parents[2]}/examples/refunds.py:refunds"


@pytest.fixture(autouse=True)
def key(monkeypatch):
    monkeypatch.setenv("ANTHROPIC_API_KEY", KEY)


def test_a_run_remembers_its_provider_and_ignores_openais_variables(tmp_path, monkeypatch):
    monkeypatch.setenv("PHASEGATE_STORE", str(tmp_path / "runs.db"))
    monkeypatch.setenv("OPENAI_BASE_URL", "http://127.0.0.1:1/v1")

    def cli(*words):
        return json.loads(CliRunner().invoke(build(), [*words, "--json"]).stdout)

    with ProviderServer("anthropic", ["Which order?", "Which one?"]) as server:
        flags = ["--provider", "anthropic", "--model", NAMES["anthropic"]]
        with monkeypatch.context() as first:
            first.setenv("ANTHROPIC_BASE_URL", server.root)
            run = cli("run", REFUNDS, "It broke", *flags)
        assert run["message"] == "Which order?"
        assert cli("resume", run["id"], "The kettle", "-w", REFUNDS)["message"] == "Which one?"


def test_every_command_with_a_model_takes_a_provider():
    flags = [{p.name for p in command.params} for command in get_command(build()).commands.values()]
    assert {"provider" in names for names in flags if "model" in names} == {True}


def test_what_is_remembered(monkeypatch):
    monkeypatch.setenv("PHASEGATE_TEXT_ONLY", "1")
    monkeypatch.setenv("PHASEGATE_PROVIDER", "anthropic")
    kept = {"model": remember(load_model("claude"))}
    monkeypatch.delenv("PHASEGATE_TEXT_ONLY")
    monkeypatch.setenv("PHASEGATE_PROVIDER", "google")
    model = recall(kept, None, None, None)
    assert (model.provider, model.base_url, model.text_only) == ("anthropic", "", True)
    assert KEY not in str(kept)


def test_a_stored_address_must_be_confirmed():
    kept = {"model": {"name": "c", "provider": "anthropic", "base_url": "https://example.com"}}
    with pytest.raises(ValueError, match="Confirm that with --base-url"):
        recall(kept, None, None, None)
    assert recall(kept, None, "https://example.com", None).base_url == "https://example.com"


def test_a_prefix_is_no_provider():
    assert load_model("mistral:7b", "http://localhost:11434/v1").name == "mistral:7b"
    with pytest.raises(ValueError, match="--model claude-x --provider anthropic"):
        load_model("anthropic:claude-x")
    with pytest.raises(ValueError, match="needs a model"):
        load_model(None, provider="anthropic")
    with pytest.raises(ValueError, match="Leave it out with --provider"):
        load_model("claude", api="chat", provider="anthropic")

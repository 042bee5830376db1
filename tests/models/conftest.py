import os

import pytest


@pytest.fixture(params=["chat", "responses"])
def api(request):
    return request.param


@pytest.fixture(params=[False, True], ids=["whole", "streamed"])
def streamed(request):
    return request.param


@pytest.fixture(autouse=True)
def no_real_accounts(monkeypatch):
    """No SDK may find this machine's credentials, or ask a metadata service for some."""
    for name in list(os.environ):
        if name.startswith(("ANTHROPIC_", "AWS_", "AZURE_", "GEMINI_", "GOOGLE_")):
            monkeypatch.delenv(name)
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    monkeypatch.setenv("AWS_CONFIG_FILE", os.devnull)
    monkeypatch.setenv("AWS_SHARED_CREDENTIALS_FILE", os.devnull)
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", "AKIAMADEUP")
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "a-made-up-secret-access-key")
    monkeypatch.setenv("AWS_REGION", "us-east-1")

"""Whole workflows, with default settings, on the unedited replies of granite-3.3-2b-instruct.

The replies are played back in order over HTTP. To record one file anew, start its server and run:

    RECORD=http://127.0.0.1:8080/v1 pytest tests/examples/test_real_replies.py -k gifts-llama
"""

import json
import os
from pathlib import Path
from urllib import request

import jsonschema
import pytest
import support_desk
from model_server import ModelServer, Raw

from phasegate import gifts
from phasegate.models import OpenAIModel
from phasegate.testing import evaluate

RECORD = os.environ.get("RECORD")
SHOPPER = [
    {
        "message": "my sistr spends evry weekend outdoors in her tent. she alredy has a lantern",
        "status": "waiting",
        "state": {"profile": {"interests": ["camping"], "avoid": ["lantern"], "budget": None}},
    },
    {"message": "eighty at most", "status": "completed", "state": {"profile": {"budget": 80}}},
]
FRENCH = {
    "message": "Mon père a 62 ans et adore cuisiner. Pas plus de 60 dollars.",
    "status": "completed",
    "state": {"profile": {"interests": ["cooking"], "budget": 60}},
}
DESK_CASES = Path(support_desk.__file__).with_suffix(".cases.jsonl")
SCENES = {
    "gifts-llama.cpp": (gifts.workflow, [{"turns": SHOPPER}, FRENCH]),
    "gifts-ollama": (gifts.workflow, [FRENCH]),
    "desk-llama.cpp": (support_desk.workflow, DESK_CASES),
}


def words_only(run, case):
    cards = getattr(run.output, "gifts", [])
    for text in [run.message, *(card.shortDescription for card in cards)]:
        assert text and "{" not in text and "go_to_" not in text


def live(body):
    headers = {"content-type": "application/json"}
    post = request.Request(f"{RECORD}/chat/completions", json.dumps(body).encode(), headers)
    with request.urlopen(post) as reply:
        return json.load(reply)


@pytest.mark.parametrize("name", SCENES)
def test_a_real_models_replies_get_through(name):
    path = Path(__file__).parent / "recorded" / f"{name}.jsonl"
    replies = [] if RECORD else [*map(json.loads, path.read_text("utf-8").splitlines())]

    def answer(_):
        if RECORD:
            replies.append(live(server.requests[-1]))
            path.write_text("".join(f"{json.dumps(reply)}\n" for reply in replies), "utf-8")
        raise Raw(200, replies[len(server.requests) - 1])

    with ModelServer(answer) as server:
        model = OpenAIModel("granite", server.url)
        evaluate(*SCENES[name], model=model, checks=[words_only], store=":memory:")
    assert len(server.requests) == len(replies) and not server.rejected

    # A reply that today's schema would not allow is out of date, and proves nothing.
    assert ["response_format" in body for body in server.requests[:2]] == [False, True]
    for body, reply in zip(server.requests[1:], replies[1:], strict=True):
        written = json.loads(reply["choices"][0]["message"]["content"])
        jsonschema.validate(written, body["response_format"]["json_schema"]["schema"])

import base64
import json

import claims
import pytest
from claims_app import make_app
from fastapi.testclient import TestClient
from model_server import ModelServer

from phasegate.fsm import Controller
from phasegate.models import Call, OpenAIModel

PHOTO = b"\x89PNG a broken windscreen"
ADA, BEN, KIM = ({"X-User": name} for name in ("ada", "ben", "kim"))


@pytest.fixture(autouse=True)
def _afresh():
    claims.office.outbox.clear()
    claims.insurer.payments.clear()


def test_a_claim_goes_from_a_photo_to_an_approved_payment(tmp_path):
    glass = Call("record_damage", {"damage": "broken glass"})
    replies = [Call("find_policy", {"number": "p-100"}), glass, "Please send a photo.", glass]
    with ModelServer(replies) as server:
        controller = Controller(
            claims.workflow, model=OpenAIModel("m", server.url), store=tmp_path / "db"
        )
        with TestClient(make_app(controller)) as http:
            text = {"text": "Policy P-100, card 4111 1111 1111 1111"}
            claim = http.post("/claims", data=text, headers=ADA).json()
            assert claim["message"] == "Please send a photo."
            path, photo = f"/claims/{claim['id']}", {"photo": ("car.png", PHOTO, "image/png")}
            assert http.post(path, files=photo, headers=BEN).status_code == 404
            assert http.post(path, headers=ADA).status_code == 422
            assert http.post(path, files=photo, headers=ADA).json()["status"] == "waiting"
            [mail] = claims.office.outbox.values()
            assert mail.endswith("$900 for broken glass, on P-100")
            approve = f"{path}/approve/{mail.split()[1]}"
            assert http.post(approve, headers=ADA).status_code == 403
            settlement = http.post(approve, headers=KIM).json()["settlement"]
            assert http.post(approve, headers=KIM).status_code == 409
    assert settlement == {"policy": "P-100", "amount": 900}
    assert [*claims.insurer.payments.values()] == [900]
    sent = json.dumps(server.requests)
    assert base64.b64encode(PHOTO).decode() in sent and "4111" not in sent

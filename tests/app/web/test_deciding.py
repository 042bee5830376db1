"""People's decisions over HTTP: who may take which, and what they are shown first."""

import asyncio
from datetime import date
from decimal import Decimal
from enum import Enum
from typing import Literal

import pytest
import tills
from payments import Bank, paying, payments
from pydantic import BaseModel, SecretStr
from trees import World, chief
from web_service import ACCOUNTS, OWNER, as_operator, as_user, as_visitor, post, public, service

from phasegate.app.web.forms import fields
from phasegate.fsm import Controller
from phasegate.fsm.masking import Mask
from phasegate.fsm.secrets import Secrets
from phasegate.phases import Budget

ANA, EVE, OLGA, PIA = as_user("ana"), as_user("eve"), as_operator("olga"), as_operator("pia")


def first(run):
    return {"pending": run["pending"][0]["id"]}


async def refusal(http, path, who, **body):
    answer = await http.post(path, json=body, headers=who, params={"wait": 20})
    return answer.status_code, answer.json().get("detail")


async def inbox(http, who=OLGA):
    await http.controller.worklist.update()
    return [run["kinds"] for run in (await http.get("/operator/inbox", headers=who)).json()["runs"]]


def values(form):
    return {field["name"]: field["value"] for field in form}


async def test_only_the_owner_consents_and_then_only_an_operator_approves():
    bank = Bank()
    async with service(paying(approver=("owner", "operator")), deps=bank, **ACCOUNTS) as http:
        run = await post(http, "/runs", ANA, message="150")
        path, consent = f"/runs/{run['id']}", first(run)
        for verb in "approve", "reject":
            assert (await refusal(http, f"{path}/{verb}", OLGA, **consent))[0] == 403
            assert (await refusal(http, f"{path}/{verb}", EVE, **consent))[0] == 404
        more = {**consent, "arguments": {"amount": 9000}}
        assert (await refusal(http, f"{path}/approve", ANA, **more))[0] == 403
        assert await inbox(http) == []

        approval = first(await post(http, f"{path}/approve", ANA, **consent))
        for verb in "approve", "reject":
            assert (await refusal(http, f"{path}/{verb}", ANA, **approval))[0] == 403
        assert (await inbox(http), bank.attempts) == ([["approval"]], [])
        await post(http, f"{path}/approve", OLGA, **approval)
        status, why = await refusal(http, f"{path}/reject", ANA, **approval)
        assert (status, "olga" in why, bank.attempts) == (409, False, [150])


async def test_a_visitor_confirms_or_declines_only_their_own():
    bank, (ana, eve) = Bank(), map(as_visitor, ("ana", "eve"))
    controller = Controller(paying(approver="owner"), store=":memory:", deps=bank)
    async with controller, public(controller, price=lambda usage: 0, visitor_limit=5) as http:
        run, other = [await post(http, "/runs", ana, message=text) for text in ("150", "7")]
        path = f"/runs/{run['id']}"
        assert (await refusal(http, f"{path}/approve", eve, **first(run)))[0] == 404
        assert (await refusal(http, f"{path}/approve", OWNER, **first(run)))[0] == 403
        changed = await post(http, f"{path}/send", ana, message="sorry, 40")
        assert (await refusal(http, f"{path}/approve", ana, **first(run)))[0] == 409
        await post(http, f"{path}/approve", ana, **first(changed))
        declined = await post(http, f"/runs/{other['id']}/reject", ana, **first(other))
        assert (declined["status"], bank.attempts) == ("gave_up", [40])
        assert (await refusal(http, "/runs", ana, message="9"))[0] == 429  # Answers count too.


async def test_an_operator_corrects_the_arguments_and_a_colleague_is_too_late():
    bank = Bank()
    async with service(payments, deps=bank, **ACCOUNTS) as http:
        run = await post(http, "/runs", ANA, message="150")
        path, item = f"/runs/{run['id']}", f"/operator/runs/{run['id']}/pending"
        item += f"/{run['pending'][0]['id']}"
        shown = (await http.get(item, headers=OLGA)).json()
        assert values(shown["arguments"]) == {"amount": "150", "memo": '"refund"'}
        assert (await http.get(item, headers=ANA)).status_code == 403
        assert (await http.get(f"{item}x", headers=OLGA)).status_code == 409
        status, why = await refusal(
            http, f"{path}/approve", OLGA, **first(run), arguments={"amount": -1}
        )
        assert (status, "amount" in why) == (422, True)
        await post(http, f"{path}/approve", OLGA, **first(run), arguments={"amount": 120})
        assert await refusal(http, f"{path}/reject", PIA, **first(run)) == (
            409,
            "Already approved by olga; your rejection was not recorded.",
        )
        assert (await http.get(item, headers=PIA)).json()["closed"] == "Already approved by olga"
        assert bank.attempts == [120]


async def test_an_outcome_is_foreseen_warned_of_at_a_cancel_and_resolved_after_the_end():
    async with service(payments, deps=Bank(), **ACCOUNTS) as http:
        run = await post(http, "/runs", ANA, message="13")
        path = f"/runs/{run['id']}"
        lost = first(await post(http, f"{path}/approve", OLGA, **first(run)))
        ahead = f"/operator{path}/pending/{lost['pending']}/forecast"
        plain = await post(http, ahead, OLGA)
        assert plain["stays"] and "needs: paid" in plain["text"]
        paid = await post(http, ahead, OLGA, state={"paid": True})
        assert paid == {
            "goes_on": True,
            "stays": False,
            "text": "The run would move on to confirm.",
        }
        assert (await refusal(http, ahead, OLGA, state={"paid": "perhaps"}))[0] == 422

        assert "does not undo" in (await post(http, f"{path}/cancel", OLGA))["warning"]
        assert await inbox(http) == [["outcome"]]
        assert (await refusal(http, f"{path}/resolve", OLGA, **lost, outcome="retry"))[0] == 409
        run = await post(http, f"{path}/resolve", OLGA, **lost, outcome="happened")
        assert (run["status"], run["pending"], await inbox(http)) == ("cancelled", [], [])
        other = await post(http, "/runs", ANA, message="5")
        assert (await post(http, f"/runs/{other['id']}/cancel", ANA))["warning"] == ""


async def test_a_command_with_a_past_version_is_refused():
    async with service(payments, deps=Bank()) as http:
        run = await http.controller.start("150", budget=Budget(steps=0))
        path = f"/runs/{run.id}"
        forms = (await http.get(f"/operator{path}/forms")).json()
        assert values(forms["budget"])["steps"] == "0" and values(forms["state"])["paid"] == "false"
        await post(http, f"{path}/resume", budget={"steps": 5}, seen=forms["version"])
        for verb, body in {
            "resume": {},
            "correct": {"state": {"paid": True}},
            "signal": {"name": "receipt"},
        }.items():
            status, why = await refusal(http, f"{path}/{verb}", {}, **body, seen=forms["version"])
            assert (status, "not recorded" in why) == (409, True)


async def test_a_childs_item_has_its_own_arguments_and_state():
    async with service(chief(), deps=World()) as http:
        run = await http.controller.start("pay 1,a;pay 2")
        item = (await http.get(f"/operator/runs/{run.id}/pending/{run.pending[1].id}")).json()
        assert (item["run"], values(item["arguments"])) == (f"{run.id}-2.1-2.0", {"amount": "2"})
        child = await http.controller.get(item["run"])
        assert values(item["state"]).keys() == type(child.state).model_fields.keys()


async def test_a_search_and_its_bad_input():
    async with service(payments, deps=Bank()) as http:
        run = await http.controller.start("My kettle, 150")
        await http.controller.start("My toaster, 40")
        await http.controller.worklist.update()
        page = (await http.get("/operator/runs?q=kettle&status=waiting")).json()
        assert [each["id"] for each in page["runs"]] == [run.id]
        for query in "q=a&phase=pay", "q=a&after=b", f"q={'a' * 501}":
            assert (await http.get(f"/operator/runs?{query}")).status_code == 422


def test_a_form_has_a_fitting_field_for_each_type_and_gives_no_secret_away():
    class Size(Enum):
        small, large = "s", "l"

    class Login(BaseModel):
        pin: SecretStr
        others: list["Login"] = []

    class Order(BaseModel):
        count: int
        price: Decimal
        day: date | None
        size: Size | None
        sure: bool | None
        only: Literal[1]
        login: Login

    given = {"count": 2**70, "price": "1.10", "day": None, "login": {"pin": "1234"}, "odd": 1}
    made = fields(Order.model_json_schema(), given, Mask(Secrets(names={"pin"})))
    assert [(f.name, f.kind, f.value, f.nullable, f.hidden, *f.choices) for f in made] == [
        ("count", "number", str(2**70), False, False),
        ("price", "text", '"1.10"', False, False),
        ("day", "text", "null", True, False),
        ("size", "choice", "", True, False, '"s"', '"l"', "null"),
        ("sure", "choice", "", True, False, "true", "false", "null"),
        ("only", "choice", "", False, False, "1"),
        ("login", "json", '{"pin": "**********"}', False, True),
        ("odd", "json", "1", False, False),
    ]


async def nobody(run_id):
    """So that commands stay in the inbox until the test drives the run."""


@pytest.mark.parametrize("depth", [0, 2])
@pytest.mark.parametrize("queued", [False, True])
async def test_a_retry_does_not_run_on_a_state_that_changed_after_it_was_shown(depth, queued):
    bank = tills.Bank("lost request")
    async with service(tills.till(depth), deps=bank, wake=nobody) as http:
        c = http.controller
        run = await c.start("150")
        path, lost = f"/runs/{run.id}", run.pending[0].id

        async def retry():
            shown = (await http.get(f"/operator{path}/pending/{lost}")).json()
            return shown["run"], {"pending": lost, "outcome": "retry", "seen": shown["revision"]}

        holder, stale = await retry()
        await c.correct(holder, {"note": "to another account"}, wait=not queued)
        answer = await http.post(f"{path}/resolve", json=stale)
        await c.wait(run.id)
        if answer.status_code == 202:  # Only the run that waits for it can tell.
            answer = await http.get(f"{path}/commands/{answer.json()['command']}")
        assert "your answer was not recorded" in answer.text and not bank.paid

        await http.post(f"{path}/resolve", json=(await retry())[1])
        assert ((await c.wait(run.id)).status, bank.amounts) == ("completed", [150])


async def test_a_consent_that_loses_a_race_in_the_inbox_names_no_operator():
    async with service(paying(approver="owner"), deps=Bank(), wake=nobody, **ACCOUNTS) as http:
        c = http.controller
        run = await c.start("150", owner="ana")
        path, consent = f"/runs/{run.id}", {"pending": run.pending[0].id}
        await c.correct(run.id, {"receipt": "R-1"}, by="olga", wait=False)
        sent = (await http.post(f"{path}/approve", json=consent, headers=ANA)).json()
        waited = asyncio.create_task(refusal(http, f"{path}/approve", ANA, **consent))
        await asyncio.sleep(0.2)  # If it comes later still, it is refused before it is stored.
        await c.wait(run.id)
        receipt = (await http.get(f"{path}/commands/{sent['command']}", headers=ANA)).json()
        assert receipt["status"] == "dropped" and "olga" not in receipt["reason"]
        assert await waited == (409, receipt["reason"])

"""A tree of runs over HTTP."""

import asyncio

from trees import World, chief
from web_service import ACCOUNTS, as_operator, as_user, post, service

ANA, EVE, OLGA = as_user("ana"), as_user("eve"), as_operator("olga")


async def test_a_tree_is_settled_through_its_root_and_only_its_owner_reaches_a_child():
    async with service(chief(), deps=World(), **ACCOUNTS) as http:
        run = await post(http, "/runs", ANA, message="pay 1,a;ask city")
        root, leaf = f"/runs/{run['id']}", f"/runs/{run['id']}-2.1-2.0"
        assert run["question"] == "Which city?" and "inner traffic" not in str(run)
        seen = (await http.get(leaf, headers=ANA)).json()
        assert (seen["phase"], seen["label"], seen["status"]) == ("work", "Work", "waiting")
        assert (await http.get(leaf, headers=EVE)).status_code == 404
        assert (await http.post(f"{leaf}/cancel", headers=EVE)).status_code == 404
        assert len((await http.get("/runs", headers=ANA)).json()["runs"]) == 1
        (row,) = (await http.get("/operator/waiting", headers=OLGA)).json()
        assert (row["id"], row["needs"][:13]) == (run["id"], "pay(amount=1)")
        assert (await post(http, f"{leaf}/send", ANA, message="Lyon"))["status"] == "completed"
        done = await post(http, f"{root}/approve", OLGA, pending=run["pending"][1]["id"])
        assert done["output"] == "paid 1+A+LYON"
        journal = (await http.get(f"/operator{root}/journal", headers=OLGA)).json()
        assert len(journal["children"]) == 5


async def test_a_decision_that_a_child_drops_is_not_answered_as_applied():
    woken = asyncio.Queue()

    async with service(chief(), deps=World(), wake=woken.put) as http:
        c = http.controller
        run = await c.start("pay 1,pay 2")
        await c.cancel(f"{run.id}-2.0-2.0", wait=False)
        approving = asyncio.create_task(
            http.post(f"/runs/{run.id}/approve?wait=20", json={"pending": run.pending[0].id})
        )
        leaf = await woken.get()
        await c.drive(await woken.get())  # The root passes it on, before the leaf has ended.
        await c.drive(leaf)
        while not woken.empty():
            await c.drive(await woken.get())
        answer = await approving
        assert answer.status_code == 409, answer.text

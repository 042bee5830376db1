"""Old and new versions of a workflow share a store, and neither loses the other's fields."""

import pytest
from flows import playing
from pydantic import BaseModel

from phasegate.fsm import Workflow
from phasegate.models import Call
from phasegate.phases import Exit, Phase
from phasegate.tools import Context, TransientError, tool


def release(extra, new):
    class Item(BaseModel, extra=extra):
        name: str
        count: int = 1

    class Order(BaseModel, extra=extra):
        items: list[Item] = []
        by_name: dict[str, Item] = {}
        paid: int = 0

    class NewItem(Item):
        colour: str = "plain"

    class NewOrder(Order):
        items: list[NewItem]
        by_name: dict[str, NewItem]
        note: str = ""

    @tool
    def edit(ctx: Context[Order]):
        first, second, third = ctx.state.items
        third.count = 2
        ctx.state.items = [Item(name="added"), third, second]
        ctx.state.by_name["a"].name = first.name.upper()
        del ctx.state.by_name["b"]

    def lose():
        raise TransientError("The reply was lost.")

    phases = [
        Phase("a", "Go.", tools=[edit, lose], asks_user=True, exits=[Exit("b", signal="paid")]),
        Phase("b", resets=["paid"], exits=[Exit("done", signal="shipped")]),
    ]
    return Workflow("orders", NewOrder if new else Order, phases)


@pytest.mark.parametrize("extra", ["ignore", "forbid"])
async def test_the_old_code_goes_on_and_keeps_the_new_fields(extra):
    items = [{"name": name, "colour": name * 2} for name in "abc"]
    state = {"items": items, "by_name": dict(zip("ab", items, strict=False)), "note": "gift"}
    async with (
        playing(release(extra, new=True), ["Which?"]) as new,
        playing(release(extra, new=False), [Call("edit"), Call("lose"), "So?"], new.store) as old,
    ):
        run = await new.start("Please", state=state)
        run = await old.send(run.id, "That")
        await old.resolve(run.id, run.pending[0].id, "happened", state={"paid": 1})
        assert (await old.signal(run.id, "paid", 5)).phase == "b"
        run = await new.signal(run.id, "shipped")
    assert run.status == "completed" and run.state.model_dump() == {
        "items": [
            {"name": "added", "count": 1, "colour": "plain"},
            {"name": "c", "count": 2, "colour": "cc"},
            {"name": "b", "count": 1, "colour": "bb"},
        ],
        "by_name": {"a": {"name": "A", "count": 1, "colour": "aa"}},
        "paid": 0,
        "note": "gift",
    }

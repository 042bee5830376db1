"""`@tool` on a method."""

import copy
import gc
import weakref
from dataclasses import dataclass
from types import MethodType

import pytest
from flows import DONE, FINISH, Job, finish, flow, play, results
from pydantic import BaseModel

from phasegate.models import Call
from phasegate.phases import Phase
from phasegate.tools import Context, Tool, WorkflowError, tool


@dataclass
class Till:
    rate: int = 2

    @tool(idempotent=True, timeout=5)
    async def charge(self, ctx: Context[Job], items: int) -> str:
        """Charge for some items."""
        ctx.state.count += items * self.rate
        return f"at {self.rate}"

    @tool
    def quote(self, items: int) -> int:
        return items * self.rate

    def plain(self) -> str: ...


async def test_a_method_is_a_tool_of_its_instance_even_through_the_deps():
    work = Phase("work", "Work.", tools=lambda till: [till.charge, finish], exits=[DONE])
    run, asked = await play(flow(work), Call("charge", {"items": 3}), FINISH, deps=Till(7))
    assert run.state.count == 21 and results(asked[1])[0].startswith("at 7")
    charge = Till().charge
    assert (charge.description, charge.timeout) == ("Charge for some items.", 5)
    assert [*charge.parameters["properties"]] == ["items"]


def test_a_unit_test_and_a_subclass_can_call_it():
    class Dearer(Till):
        @tool
        def quote(self, items: int) -> int:
            return super().quote(items) + 1

    assert (Till().quote(3), Till.quote(Till(), 3), Dearer().quote(items=3)) == (6, 6, 7)


def test_an_instance_keeps_its_tool_and_neither_shares_it_nor_is_kept_alive():
    till = Till()
    quote, twin = till.quote, copy.copy(till)
    assert till.quote is quote and twin == till and twin.quote is not quote
    twin.rate = 5
    assert (quote(1), twin.quote(1)) == (2, 5)
    gone = weakref.ref(till)
    del till, quote
    gc.collect()
    assert gone() is None


def test_slots_and_pydantic_models_can_have_tools():
    class Slim:
        __slots__ = ()

        @tool
        def ping(self) -> str:
            return "slim"

    class Settings(BaseModel, frozen=True):
        word: str = "model"

        @tool
        def ping(self) -> str:
            return self.word

    assert (Slim().ping(), Settings().ping()) == ("slim", "model")


def test_class_methods_and_static_methods_work_in_either_order():
    class Shop:
        @tool(approval=True)
        @classmethod
        def a(cls, n: int):
            return cls.__name__

        @classmethod
        @tool(approval=True)
        def b(cls, n: int):
            return cls.__name__

        @tool(approval=True)
        @staticmethod
        def c(n: int):
            return "Branch"

        @staticmethod
        @tool(approval=True)
        def d(n: int):
            return "Branch"

        @tool(approval=True)
        def e(n: int):  # The class is only a namespace.
            return "Branch"

    class Branch(Shop): ...

    newer_python = MethodType(vars(Shop)["b"].__func__, Branch)
    for each in [*(getattr(on, n) for on in (Branch, Branch()) for n in "abcde"), newer_python]:
        made = tool(each)
        assert isinstance(made, Tool) and made.approval
        assert made(**made.parse('{"n": 1}')) == "Branch"


@pytest.mark.parametrize("method", [Till.quote, Till.plain], ids=["decorated", "plain"])
def test_a_method_with_no_instance_is_refused(method):
    with pytest.raises(WorkflowError, match=rf"needs an instance.*deps.service.{method.__name__}"):
        Phase("work", tools=[method])


def test_a_faulty_method_is_refused_when_its_class_is_defined():
    with pytest.raises(WorkflowError, match="no usable schema"):

        class Broken:
            @tool
            def find(self, words): ...

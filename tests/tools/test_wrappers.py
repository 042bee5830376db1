"""A decorator above `@tool` never loses the tool's options."""

import functools

import pytest
import tenacity
from flows import play, single

from phasegate.models import Call
from phasegate.phases import Phase
from phasegate.tools import Tool, WorkflowError, tool

seen = []


def bare(fn):
    return lambda *args, **kwargs: fn(*args, **kwargs)


def wrapped(fn):
    return functools.wraps(fn)(bare(fn))


class Counted:
    def __init__(self, fn):
        self.fn = fn

    def __call__(self, *args, **kwargs):
        return self.fn(*args, **kwargs)


def typed(fn):
    def wrapper(amount: int):
        seen.append(amount)
        return fn(amount)

    return wrapper


class Typed(Counted):
    def __call__(self, amount: int):
        seen.append(amount)
        return self.fn(amount)


def send(amount: int):
    """Send money."""
    return "sent"


DECORATORS = [bare, wrapped, Counted, functools.lru_cache, tenacity.retry, functools.partial]


@pytest.mark.parametrize("decorator", [*DECORATORS, lambda f: bare(Counted(bare(f)))])
def test_a_decorator_that_hides_the_tool_is_refused(decorator):
    with pytest.raises(WorkflowError, match=r"'send' is wrapped.*Put @tool on top"):
        Phase("work", tools=[decorator(tool(send, approval=True))])


@pytest.mark.parametrize("decorator", [wrapped, functools.lru_cache, tenacity.retry])
def test_the_advice_works(decorator):
    made = tool(approval=True)(decorator(send))
    assert made.approval and made(**made.parse('{"amount": 1}')) == "sent"


@pytest.mark.parametrize("decorator", [bare, wrapped, functools.lru_cache])
def test_so_it_is_on_a_method(decorator):
    class Bank:
        @decorator
        @tool(approval=True)
        def pay(self, amount: int): ...

    with pytest.raises(WorkflowError, match="Put @tool on top"):
        Phase("work", tools=[Bank().pay])


@tool(approval=True, timeout=3)
def rebound(amount: int):
    """Send money."""


rebound = typed(rebound)


async def test_a_wrapper_with_its_own_parameters_takes_the_tools_options():
    @typed
    @tool(approval=True, timeout=3)
    def pay(amount: int):
        """Send money."""

    @Typed
    @tool(approval=True, timeout=3)
    def wire(amount: int):
        """Send money."""

    inner = tool(send, approval=True, timeout=3)
    copied = functools.wraps(send)(bare(inner))
    for fn, name in [(pay, "pay"), (wire, "wire"), (rebound, "rebound"), (copied, "send")]:
        made = tool(fn)
        assert (made.fn, made.name, made.description) == (fn, name, "Send money.")
        assert (made.approval, made.timeout) == (True, 3)
    run, _ = await play(single(pay), Call("pay", {"amount": 5}))
    assert (run.pending[0].kind, seen) == ("approval", [])


@pytest.mark.filterwarnings("error")
def test_a_function_that_calls_a_tool_keeps_its_own_options_and_hears_of_a_skipped_approval():
    inner = tool(send, approval=True, idempotent=True)

    def settle(amount: int):
        return inner(amount)

    with pytest.warns(UserWarning, match="settle may call the tool 'send'"):
        assert (tool(settle).name, tool(settle).idempotent) == ("settle", False)
    assert not tool(settle, approval=False).approval


def test_a_tool_given_to_tool_keeps_its_options_and_from_schema_refuses_it():
    inner = tool(send, approval=True)
    made = tool(inner, timeout=2)
    assert (made.approval, made.timeout, inner.timeout) == (True, 2, 30)
    with pytest.raises(WorkflowError, match="would lose its options"):
        Tool.from_schema(inner, name="pay", description="Pay.", parameters={})

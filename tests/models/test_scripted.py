import pytest

from phasegate.models import (
    Call,
    ModelError,
    ModelUnavailable,
    Reply,
    Request,
    ScriptedModel,
    Usage,
)

A, B = Call("a"), Call("b", {"n": 1})


async def test_every_kind_of_reply():
    async def later(request):
        return request.phase

    model = ScriptedModel(["hi", A, [A, B], Reply(cut_off=True), lambda _: B, later])
    assert [await model.complete(Request([], phase="p")) for _ in range(6)] == [
        Reply("hi"),
        Reply(calls=(A,)),
        Reply(calls=(A, B)),
        Reply(cut_off=True),
        Reply(calls=(B,)),
        Reply("p"),
    ]
    assert model.requests == [Request([], phase="p")] * 6


async def test_an_exception_is_raised_and_running_out_names_the_phase():
    model = ScriptedModel([ModelUnavailable("busy")])
    with pytest.raises(ModelUnavailable, match="busy"):
        await model.complete(Request([]))
    with pytest.raises(ModelError, match="no reply left for phase 'pay'"):
        await model.complete(Request([], phase="pay"))


async def test_a_script_for_each_phase():
    model = ScriptedModel({"one": ["1", "2"], "two": lambda _: "again"})
    texts = [(await model.complete(Request([], phase=p))).text for p in ["two", "one"] * 2]
    assert texts == ["again", "1", "again", "2"]
    with pytest.raises(ModelError, match="'three'"):
        await model.complete(Request([], phase="three"))


async def test_text_is_streamed():
    pieces = []
    await ScriptedModel([" Two words\n"]).complete(Request([], on_text=pieces.append))
    assert pieces == [" ", "Two ", "words\n"]


async def test_mistakes_in_a_script_are_named():
    with pytest.raises(TypeError, match=r"write \['hello'\]"):
        ScriptedModel("hello")
    with pytest.raises(ModelError, match="not 42"):
        await ScriptedModel([42]).complete(Request([]))


def test_price():
    usage = Usage(input_tokens=1_000_000, output_tokens=500_000)
    assert ScriptedModel([]).cost(usage) is None
    assert ScriptedModel([], price=(2, 8)).cost(usage) == 6

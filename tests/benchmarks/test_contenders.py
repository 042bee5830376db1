import json
import shutil
import sys
from pathlib import Path

import pytest

sys.path.append(str(Path(__file__).parents[2]))
from benchmarks.compare import report
from benchmarks.compare.arena import Arena, Conversation, Player
from benchmarks.compare.player import one_run, talk
from benchmarks.compare.server import fault_in, fault_in_talk
from benchmarks.compare.workload import CHAT_PROMPT, CLOSING, STAGES, replied, said, script


def test_the_script_has_the_stated_shape():
    turns = script(8)
    assert [len(turn.calls) for turn in turns] == [0, 1, 3, 1, 1, 1, 1, 0]
    assert tuple(dict.fromkeys(turn.stage for turn in turns)) == STAGES


@pytest.mark.skipif(not shutil.which("redis-server"), reason="redis-server is not installed")
@pytest.mark.slow
def test_phasegate_and_the_loop_make_the_same_calls():
    with Arena() as arena:
        for player in Player(arena, "phasegate"), Player(arena, "baseline"):
            for steps, calls in (8, 8), (40, 40):  # The longer one outgrows the context.
                sample = player.play(steps)  # It raises at any departure from the script.
                assert [len(gaps) + 1 for gaps in sample["gaps"]] == [calls]
                assert sample["stored"] > calls * 1000
            one, other = Conversation(player), Conversation(player)
            assert len(one.go_on(3) + other.go_on(1) + one.go_on(2)) == 6  # It raises likewise.
            assert one.stored > 5 * 400 and one.sent > other.sent + 4 * 400


async def test_a_contender_that_skips_its_tools_is_caught():
    async def converse(run_id, request):
        return CLOSING

    with pytest.raises(AssertionError, match="It called"):
        await one_run(converse, 8)


def test_a_request_that_departs_from_the_script_is_caught():
    def fault(stage, step):
        tools = [{"function": {"name": name}} for name in stage.tools]
        return fault_in({"messages": [{"content": stage.prompt}], "tools": tools}, script(8), step)

    assert fault(STAGES[0], 0) is None
    assert "offered" in fault(STAGES[1], 0)
    assert "answer is missing" in fault(STAGES[0], 1)
    assert "result for item-4-0 is missing" in fault(STAGES[2], 4)
    assert "ended" in fault(STAGES[3], 8)


async def test_a_wrong_reply_in_a_conversation_is_caught():
    async def say(name, text):
        return replied(name, 1)

    with pytest.raises(AssertionError, match="At turn 2"):
        await talk(say, "a", 1, 2)


def test_a_request_that_departs_from_the_conversation_is_caught():
    whole = [
        {"role": role, "content": words("a", turn)}
        for turn in (1, 2, 3)
        for role, words in [("user", said), ("assistant", replied)]
    ][:-1]

    def fault(messages, prompt=CHAT_PROMPT):
        return fault_in_talk({"messages": [{"content": prompt}, *messages]}, "a", 3)

    assert [len(message["content"]) for message in whole[:2]] == [100, 300]
    assert fault(whole) is fault(whole[2:]) is None
    assert "prompt is missing" in fault(whole, "Talk.")
    assert "latest exchange" in fault(whole[-1:])
    assert "repeated" in fault([whole[0], *whole])


def test_the_docs_show_the_recorded_figures():
    results, text = json.loads(report.RESULTS.read_text()), report.PAGE.read_text("utf-8")
    assert report.page(text, results) == text
    assert report.chart(results["short"]) == report.CHART.read_text("utf-8")

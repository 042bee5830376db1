import json
import shutil
import sys
from pathlib import Path

import pytest

sys.path.append(str(Path(__file__).parents[2]))
from benchmarks.compare import report
from benchmarks.compare.arena import Arena, Player
from benchmarks.compare.player import one_run
from benchmarks.compare.server import fault_in
from benchmarks.compare.workload import CLOSING, STAGES, script


def test_the_script_has_the_stated_shape():
    turns = script(8)
    assert [len(turn.calls) for turn in turns] == [0, 1, 3, 1, 1, 1, 1, 0]
    assert tuple(dict.fromkeys(turn.stage for turn in turns)) == STAGES


@pytest.mark.skipif(not shutil.which("redis-server"), reason="redis-server is not installed")
def test_phasegate_and_the_loop_make_the_same_calls():
    with Arena() as arena:
        for player in Player(arena, "phasegate"), Player(arena, "baseline"):
            for steps, calls in (8, 8), (40, 40):  # The longer one outgrows the context.
                sample = player.play(steps)  # It raises at any departure from the script.
                assert [len(gaps) + 1 for gaps in sample["gaps"]] == [calls]
                assert sample["stored"] > calls * 1000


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


def test_the_docs_show_the_recorded_figures():
    results, text = json.loads(report.RESULTS.read_text()), report.PAGE.read_text("utf-8")
    assert report.page(text, results) == text
    assert report.chart(results["short"]) == report.CHART.read_text("utf-8")

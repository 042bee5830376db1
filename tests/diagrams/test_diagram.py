import re
import xml.etree.ElementTree as ET
from collections import Counter
from contextlib import AsyncExitStack
from importlib import import_module
from itertools import groupby
from pathlib import Path

import pygraphviz
import pytest
from bank import banked
from bank import workflow as bank
from drawn import HOSTILE, hostile, large
from flows import DONE, flow, noting, phase, playing
from rich.cells import cell_len
from trees import chief

from phasegate.diagrams import Overlay, diagram
from phasegate.diagrams.dot import fingerprint
from phasegate.diagrams.graph import graph
from phasegate.diagrams.overlay import run_graph
from phasegate.fsm.runtime.deps import opener
from phasegate.gifts import workflow as gifts
from phasegate.models import Call
from phasegate.phases import Exit
from phasegate.tools.text import legible

ROOT = Path(__file__).parents[2]
BUNDLED = {"gifts": gifts} | {
    path.stem: getattr(import_module(path.stem), name)
    for path in sorted(ROOT.glob("examples/*.py"))
    for name in re.findall(r"^([a-z_]+) = Workflow\(", path.read_text(), re.M)
}
EVERY = {**BUNDLED, "large": large(), "hostile": hostile(), "tree": chief()}


def dot_edges(workflow):
    return pygraphviz.AGraph(string=diagram(workflow, "dot")).edges()


def mermaid_edges(workflow):
    return re.findall(r"^    (\w+) [-.=]+>(?:\|.*\|)? (\w+)$", diagram(workflow), re.M)


@pytest.mark.parametrize("read", [dot_edges, mermaid_edges])
@pytest.mark.parametrize("workflow", EVERY.values(), ids=EVERY)
def test_the_edges_are_the_machines(workflow, read):
    assert_edges(workflow, [tuple(edge) for edge in read(workflow)])


def assert_edges(workflow, edges):
    """The ids in a child's drawing begin with its phase's id and its place there, as in "n1c0"."""
    ids = graph(workflow).ids()
    for phase_name, tools in groupby(workflow.plan.children, key=lambda pair: pair[0]):
        for place, (_, tool) in enumerate(tools):
            stem = f"{ids[phase_name]}c{place}"
            edges = [edge for edge in edges if edge != (ids[phase_name], f"{stem}start")]
            inner = [edge for edge in edges if edge[0].startswith(stem)]
            assert_edges(tool.workflow, [tuple(id.removeprefix(stem) for id in e) for e in inner])
            edges = [edge for edge in edges if edge not in inner]
    names, drawn = {id: name for name, id in ids.items()}, Counter()
    for source, to in edges:
        if source == "start":
            assert names[to] == workflow.machine.initial
            continue
        others = [phase.name for phase in workflow.phases if phase.name != names[to]]
        drawn.update((name, names[to]) for name in ([names[source]] if names[source] else others))
    moves = Counter((each.source, each.dest) for each in workflow.machine.get_transitions())
    assert drawn == moves


@pytest.mark.parametrize("name", BUNDLED)
async def test_the_committed_diagrams_are_fresh(name):
    workflow, deps, mend = BUNDLED[name], None, "Run diagrams/redraw.sh"
    async with AsyncExitStack() as stack:
        if any(callable(phase.tools) for phase in workflow.phases):
            deps = await stack.enter_async_context(opener(workflow.deps, {}, None))
        saved = ROOT / "diagrams" / name
        assert saved.with_suffix(".mmd").read_text() == diagram(workflow, deps=deps), mend
        assert fingerprint(graph(workflow, deps)) in saved.with_suffix(".svg").read_text(), mend


def test_no_committed_diagram_is_left_over():
    assert {path.stem for path in ROOT.glob("diagrams/*.svg")} == set(BUNDLED)


def test_text_has_tools_limits_waits_and_ways_back_within_80_columns():
    text = diagram(large(), "text")
    for expected in [
        "at most 200 steps, $2 a run",
        "do_pay()",
        "waits for approval of do_pay",
        "waits for the user's answer",
        "waits for signal declined",
        "at most 4 steps a visit",
        "back to negotiate: signal declined",
        "back to price_settlement: too high [chosen]",
        "archive: after 14 d",
        "gave_up: if withdrawn",
    ]:
        assert text.count(expected) >= 1, expected
    assert text.count("if withdrawn") == 1 and "back to estimate" not in text
    assert max(map(cell_len, (text + diagram(hostile(), "text")).splitlines())) <= 80


def test_any_name_stays_text():
    svg = ET.fromstring(diagram(hostile(), "svg"))
    shown = "".join("".join(e.text for e in svg.iter() if e.tag.endswith("}text")).split())
    for name in HOSTILE:
        assert legible("".join(name.split())) in shown
    assert not [e for e in svg.iter() if e.tag.endswith(("script", "img", "image", "}a"))]
    assert not re.search("[\x00\x1b\u202e]", diagram(hostile(), "text"))
    assert diagram(hostile(), "png").startswith(b"\x89PNG")


def test_an_unknown_format_is_refused():
    with pytest.raises(ValueError, match="text, mermaid, dot, svg, png"):
        diagram(bank, "pdf")


def test_a_notebook_shows_the_diagram():
    assert bank._repr_markdown_() == f"```mermaid\n{diagram(bank)}```"
    assert "tools come from the deps" in gifts._repr_markdown_()


async def test_an_overlay_has_the_path_the_spending_and_where_the_run_stands():
    run, events, _ = await banked(approve=False)
    overlay = Overlay.of(events)
    assert (overlay.visits, overlay.exits) == ({"identify": 1, "pay": 1}, {"identify>pay": 1})
    assert overlay.current == "pay"
    tokens = [re.search(r"([\d,]+) tokens", note)[1] for note in overlay.notes.values()]
    assert sum(int(each.replace(",", "")) for each in tokens) == run.usage.tokens
    text = diagram(bank, "text", overlay)
    assert "logged in (×1)" in text and "║   here: waiting (approval)" in text
    assert "if paid\n" in text


async def test_a_shared_exit_is_drawn_from_where_a_run_took_it():
    on = Exit("b", when=lambda s: len(s.notes) == 1)
    workflow = flow(
        phase("a", exits=[on, DONE]),
        phase("b", exits=[Exit("a")]),
        exits=[Exit("gave_up", offer="Stop.")],
    )
    async with playing(workflow, [noting(1), noting(2), Call("go_to_gave_up")]) as controller:
        run = await controller.start("Please")
        events = [event async for event in controller.events(run.id)]
    for known in (workflow, None):
        drawn = run_graph(events, known)
        taken = {(e.source, e.to, e.back) for e in drawn.edges if e.count}
        assert taken == {("a", "b", False), ("b", "a", True), ("a", "gave_up", False)}
        assert drawn.nodes[0].notes[0].startswith("2 visits")
        assert drawn.nodes[0].tools == ["note()", "finish()"]


def test_a_child_is_drawn_inside_its_phase_in_every_format():
    tree = chief()
    whole = pygraphviz.AGraph(string=diagram(tree, "dot"))  # It owns its subgraphs' memory.
    outer = whole.get_subgraph("cluster_n1")
    (inner,) = outer.subgraphs()
    assert any("billing" in node.attr["label"] for node in inner.nodes())
    assert not any("chief" in node.attr["label"] for node in outer.nodes())
    frames = re.findall(r"subgraph|^ *end$|billing", diagram(tree), re.M)
    assert [word.strip() for word in frames] == ["subgraph", "subgraph", "billing", "end", "end"]
    assert re.search(r"^│ +│ +│ billing +│ +│ +│$", diagram(tree, "text"), re.M)
    assert "billing" in "".join(ET.fromstring(diagram(tree, "svg")).itertext())

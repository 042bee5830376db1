"""Who is shown what of a run with code's question, private text, repairs and an answer."""

import asyncio
import io
import json
import sys

import pytest
import trips
from flows import playing
from rich.console import Console
from trips import ANSWER, MESSAGES, PRIVATE, QUESTION, REASONING, SCRIPT, WRITTEN
from typer import Exit
from web_service import frames, post, service

from phasegate.app.terminal import stepper
from phasegate.app.terminal.session import Session
from phasegate.diagrams import diagram, run_page
from phasegate.diagrams.timeline import Timeline
from phasegate.diagrams.trace import lines
from phasegate.models import ScriptedModel


def assert_fit_for_the_user(text):
    assert QUESTION in text and ANSWER in text
    for hidden in (PRIVATE, REASONING, "tool_call", "arguments", "find_hotel"):
        assert hidden not in text


async def test_the_event_stream_has_the_question_and_the_answer_and_nothing_private():
    async def slowly(request):
        while (
            not http.controller.dispatcher.watchers.by_run
        ):  # Text streams only to those who listen.
            await asyncio.sleep(0.005)
        return PRIVATE

    model, seen = ScriptedModel([slowly, *SCRIPT[1:]]), []
    async with service(trips.workflow, model=model) as http:
        run = (await http.post("/runs", json={"message": MESSAGES[0]})).json()
        async with http.stream("GET", f"/runs/{run['id']}/events") as response:
            async for frame in frames(response):
                seen.append(frame["data"])
                if frame["data"].get("question"):
                    run = await post(http, f"/runs/{run['id']}/send", message=MESSAGES[1])
    assert_fit_for_the_user(json.dumps(seen))
    assert run["message"] == seen[-1]["message"] == ANSWER
    assert [line["text"] for line in run["conversation"]][1:] == [QUESTION, MESSAGES[1], ANSWER]


def test_the_terminal_puts_the_question_and_prints_the_answer(monkeypatch, capsys):
    for stream in (sys.stdin, sys.stdout):
        monkeypatch.setattr(stream, "isatty", lambda: True)
    monkeypatch.setattr("builtins.input", lambda _: MESSAGES[1])
    session = Session(trips.workflow, None, ScriptedModel(SCRIPT), ":memory:", None)
    with pytest.raises(Exit):
        session.begin(lambda controller: controller.start(MESSAGES[0], wait=False), False)
    assert_fit_for_the_user("".join(capsys.readouterr()))


async def test_the_stepper_tells_what_happens_and_quotes_nothing_private():
    class Screen:
        console = Console(file=io.StringIO(), width=200)

        def update(self, content, refresh):
            self.console.print(content)

    async with playing(trips.workflow, SCRIPT) as controller:
        run = await controller.start(MESSAGES[0])
        watching = asyncio.create_task(stepper._follow(Screen(), controller, run.id, None))
        await asyncio.sleep(0.01)
        await controller.send(run.id, MESSAGES[1])
        await watching
    text = Screen.console.file.getvalue()
    assert_fit_for_the_user(text)
    assert all(word in text for word in ("Recalling", "Reading the state", "Repaired", "again"))


async def test_the_trace_and_its_page_show_all_of_it():
    run, events, _ = await trips.travelled()
    timeline = Timeline(run.id, events)
    rows = lines(timeline.shown(timeline.rows), 200)
    text = "\n".join("".join(piece for piece, _ in row) for row in rows)
    for part in (
        *("text not shown to the user", f"private {PRIVATE}", "code asks", QUESTION),
        *("repair  read a call of fill_in", f"raw     {WRITTEN}", "sent back", "find_hotel null"),
        *("recalls 2 earlier results", "read the state", "Breakfast", REASONING, "model's answer"),
    ):
        assert part in text
        text = text.partition(part)[2]
    page = run_page(run.id, events)
    assert "<dt>private</dt>" in page and "&lt;tool_call&gt;" in page and "<think>" not in page


@pytest.mark.parametrize("format", ["text", "mermaid", "dot"])
def test_a_diagram_shows_the_form_the_question_the_recall_and_the_answer(format):
    drawn = diagram(trips.workflow, format)
    for part in ("fill_in(city, nights)", "code asks", "sees earlier visits", "replied"):
        assert part in drawn

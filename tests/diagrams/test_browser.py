"""Mermaid's own parser, and the run's page, in headless Chromium."""

import shutil
from pathlib import Path

import pytest
import pytest_asyncio
from bank import assert_masked, banked, workflow
from drawn import HOSTILE, hostile, large
from playwright.async_api import async_playwright
from trees import chief

from phasegate.diagrams import Overlay, diagram, run_page
from phasegate.diagrams import page as pages
from phasegate.tools.text import legible

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
HERE = Path(__file__).parent
MERMAID = HERE / "node_modules/mermaid/dist/mermaid.min.js"
pytestmark = [
    pytest.mark.skipif(not CHROMIUM, reason="Chromium is not installed"),
    pytest.mark.asyncio(loop_scope="module"),
]


@pytest_asyncio.fixture(scope="module", loop_scope="module")
async def browser():
    async with async_playwright() as playwright:
        offline = "--host-resolver-rules=MAP * ~NOTFOUND"
        yield await playwright.chromium.launch(executable_path=CHROMIUM, args=[offline])


@pytest.mark.skipif(not MERMAID.exists(), reason="Run: npm install --prefix tests/diagrams")
async def test_mermaid_accepts_every_diagram_and_shows_names_as_text(browser):
    page = await browser.new_page()
    await page.add_script_tag(path=MERMAID)
    _, events, _ = await banked(approve=False)
    saved = [path.read_text() for path in HERE.parents[1].glob("diagrams/*.mmd")]
    for text in [
        *saved,
        diagram(large()),
        diagram(chief()),
        diagram(workflow, overlay=Overlay.of(events)),
    ]:
        assert await page.evaluate("text => mermaid.parse(text)", text)
    with pytest.raises(Exception, match="line 2"):
        await page.evaluate("text => mermaid.parse(text)", "flowchart TD\n a(b(c) --> ")
    draw = "async text => { document.body.innerHTML = (await mermaid.render('m', text)).svg }"
    await page.evaluate(draw, diagram(chief()))
    assert await page.locator("g.cluster").count() == 2
    await page.evaluate(draw, diagram(hostile()))
    labels = await page.locator("g.node").all_text_contents()
    assert len(labels) == len(HOSTILE) + 2
    for name, label in zip(HOSTILE, labels[1:], strict=False):
        shown = "".join(label.replace("\u200b", "").split())
        assert shown.startswith(legible("".join(name.split())))
    assert not await page.locator("svg :is(script, img, a, em, i, code, math)").count()


@pytest.mark.parametrize("known, graphviz", [(workflow, True), (None, True), (workflow, False)])
async def test_the_page_is_whole_in_itself(browser, tmp_path, monkeypatch, known, graphviz):
    if not graphviz:
        monkeypatch.setattr(pages, "find_spec", lambda name: None)
    run, events, _ = await banked()
    file = tmp_path / "run.html"
    file.write_text(run_page(run.id, events, known))
    assert_masked(file.read_text())
    page, noise = await browser.new_page(viewport={"width": 360, "height": 700}), []
    page.on("request", lambda request: noise.append(request.url))
    page.on("console", lambda message: noise.append(message.text))
    await page.goto(file.as_uri())
    assert noise == [file.as_uri()] and await page.title() == f"Run {run.id}"
    assert not await page.locator("script, img").count()
    assert (
        "logged in (×1)"
        in await page.locator("figure svg" if graphviz else "figure pre").text_content()
    )
    assert [h.strip() for h in await page.locator("h2").all_inner_texts()] == ["identify", "pay"]
    timeline = await page.get_by_label("Timeline").inner_text()
    assert "approved by ann" in timeline and "<script>" in timeline and "Log in." not in timeline
    await page.click("#step-1 summary")
    assert "Log in." in await page.inner_text("#step-1")
    await page.get_by_text("added most to the context").click()
    assert await page.locator(":target").get_attribute("id") == "step-2"
    assert await page.evaluate("document.documentElement.scrollWidth") <= 360

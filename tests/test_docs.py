"""Every Python example in the docs runs, and every link between them leads somewhere."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("examples/*.md")), *sorted(ROOT.glob("docs/*.md"))]
RUN = """
import ast, asyncio, inspect, sys, types
if any("phasegate.testing" in open(path).read() for path in sys.argv[1:]):
    from hypothesis import settings
    settings.register_profile("brief", max_examples=15)  # That it runs matters, not how far.
    settings.load_profile("brief")
page = sys.modules["page"] = types.ModuleType("page")
for path in sys.argv[1:]:
    code = compile(open(path).read(), path, "exec", ast.PyCF_ALLOW_TOP_LEVEL_AWAIT)
    result = eval(code, vars(page))
    if inspect.iscoroutine(result):
        asyncio.run(result)
"""


def examples(page):
    return re.findall(r"^```python\n(.*?)^```", page.read_text(), re.S | re.M)


def name(page):
    return str(page.relative_to(ROOT))


# The tutorial has a test of its own, which also checks what it prints.
@pytest.mark.parametrize(
    "page", [p for p in PAGES if examples(p) and p.stem != "tutorial"], ids=name
)
@pytest.mark.slow
def test_the_examples_run(page, tmp_path):
    files = [tmp_path / f"example{n}.py" for n in range(len(examples(page)))]
    for file, code in zip(files, examples(page), strict=True):
        file.write_text(code)
    done = subprocess.run([sys.executable, "-c", RUN, *files], cwd=tmp_path, capture_output=True)
    assert done.returncode == 0, done.stderr.decode()


@pytest.mark.parametrize("page", PAGES, ids=name)
def test_the_links_lead_somewhere(page):
    prose = re.sub(r"```.*?```|`[^`]*`", "", page.read_text(), flags=re.S)
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", h.lower()).replace(" ", "-") for h in headings]

"""The tutorial, pasted into one file as it tells the reader to, prints what the page shows."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

PAGE = Path(__file__).parents[1] / "docs" / "tutorial.md"


def blocks(language):
    return "".join(re.findall(rf"^```{language}\n(.*?)^```", PAGE.read_text(), re.S | re.M))


@pytest.mark.slow
def test_the_tutorial_prints_what_it_shows(tmp_path):
    (tmp_path / "tutorial.py").write_text(blocks("python"))
    done = subprocess.run(
        [sys.executable, "tutorial.py"], cwd=tmp_path, capture_output=True, text=True
    )
    complaints = re.sub(r".*: searching, .*\n", "", done.stderr)  # Less a slow check's progress.
    assert (done.returncode, complaints) == (0, "")
    assert done.stdout.strip() == blocks("text").strip()

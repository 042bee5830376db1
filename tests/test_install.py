"""Installed away from the checkout, the package runs the main job."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]


def sh(*command, cwd):
    return subprocess.run(command, cwd=cwd, check=True, stdout=subprocess.PIPE, text=True).stdout


@pytest.mark.optin
@pytest.mark.parametrize("source", ["wheel", "git"])
def test_it_runs_the_main_job_with_no_extras(source, tmp_path):
    assert shutil.which("git")
    sh("git", "clone", "-q", ROOT, "clone", cwd=tmp_path)
    sh(sys.executable, "-m", "venv", "env", cwd=tmp_path)
    pip, what = tmp_path / "env/bin/pip", f"git+file://{tmp_path}/clone"
    if source == "wheel":
        sh(pip, "wheel", "-q", "--no-deps", "./clone", cwd=tmp_path)
        (what,) = tmp_path.glob("*.whl")
    sh(pip, "install", "-q", "-c", ROOT / "constraints.txt", what, cwd=tmp_path)
    shutil.rmtree(tmp_path / "clone")
    request = "for my sister who loves camping, under $80"
    run = json.loads(sh("env/bin/phasegate", "gifts", request, "--json", cwd=tmp_path))
    assert run["status"] == "completed" and len(run["output"]["gifts"]) >= 3
    assert "collect_profile" in sh("env/bin/phasegate", "diagram", "--format", "text", cwd=tmp_path)

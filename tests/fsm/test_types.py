import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

PROGRAM = Path(__file__).with_name("typed_program.py")
ROOT = PROGRAM.parents[2]
CHECKERS = {
    "mypy": ["--strict", f"--cache-dir={ROOT / '.mypy_cache'}"],
    "pyright": ["--pythonpath", sys.executable],
}


@pytest.mark.optin  # `make lint` runs it.
@pytest.mark.parametrize("checker", CHECKERS)
def test_a_type_checker_finds_the_mistakes_and_nothing_else(checker, tmp_path):
    (tmp_path / "phasegate").symlink_to(ROOT)
    (tmp_path / "program.py").write_text(source := PROGRAM.read_text())
    (tmp_path / "pyrightconfig.json").write_text('{"typeCheckingMode": "standard"}')
    command = [sys.executable, "-m", checker, *CHECKERS[checker], "program.py"]
    env = {
        **os.environ,
        "PYTHONPATH": "",
        "PYRIGHT_PYTHON_IGNORE_WARNINGS": "1",
    }  # No update check.
    said = subprocess.run(command, cwd=tmp_path, env=env, capture_output=True, text=True).stdout
    found = {int(line) for line in re.findall(r"program\.py:(\d+)\S* (?:- )?error", said)}
    lines = enumerate(source.splitlines(), 1)
    assert found == {number for number, line in lines if line.endswith("# wrong")}, said

#!/usr/bin/env bash
# Breaks the fold, decide and gate modules in small ways, and counts the changes that no test sees.
#   make mutation [ARGS="--max-children 2"]      Then: cd build/mutation; mutmut results | show NAME
set -euo pipefail
root=$(cd "$(dirname "$0")/.." && pwd)
work=${MUTATION_DIR:-$root/build/mutation}

# mutmut needs the package under its own name, so it works on a copy.
rm -rf "$work/phasegate" "$work/tests"
mkdir -p "$work/phasegate" "$work/tests/gifts"
cd "$root"
cp -r app diagrams fsm gifts models phases store testing tools "$work/phasegate"
cp -r tests/{conftest.py,fsm,phases,support,tools} "$work/tests"
cp -r tests/gifts/journals "$work/tests/gifts"
cd "$work"
cat > pyproject.toml <<'TOML'
[tool.mutmut]
source_paths = ["phasegate"]
only_mutate = [
    "phasegate/fsm/fold.py", "phasegate/fsm/decide.py", "phasegate/fsm/commands.py",
    "phasegate/phases/fold/*", "phasegate/phases/decide/*",
]
# Only quick tests, since each of them runs for every mutant that survives.
pytest_add_cli_args_test_selection = [
    "tests/fsm", "tests/phases", "tests/tools/test_failures.py", "tests/tools/test_state.py",
    "--ignore=tests/fsm/test_durability.py", "--ignore=tests/fsm/test_telemetry.py",
    "--ignore=tests/fsm/test_masking.py", "--ignore=tests/fsm/test_replay.py",
    "--ignore=tests/fsm/test_saved_fold.py", "--ignore=tests/fsm/test_long_runs.py",
    "--ignore=tests/fsm/test_bad_runs.py", "--ignore=tests/fsm/test_metrics.py",
    "--ignore=tests/fsm/test_find.py", "--ignore=tests/fsm/test_live.py",
    "--ignore=tests/fsm/test_types.py",
    "-k", "not (very_long or square or redis or postgres or after_a_kill or check)",
]
timeout_multiplier = 3
timeout_constant = 2

[tool.pytest.ini_options]
pythonpath = [".", "tests", "tests/support"]
addopts = "--import-mode=importlib -p no:cacheprovider -p no:xdist -p no:anyio -p no:hypothesispytest -p first"
asyncio_mode = "auto"
asyncio_default_fixture_loop_scope = "function"
TOML
cat > tests/first.py <<'PY'
def pytest_collection_modifyitems(items):
    items.sort(key=lambda item: "scenario" not in item.nodeid)  # They notice most changes.
PY
"$root/.venv/bin/mutmut" run "$@" | tr '\r' '\n' | tail -3
"$root/.venv/bin/mutmut" results --all true | awk -F': ' '{n[$2]++} END {for (k in n) print n[k], k}'

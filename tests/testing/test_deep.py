"""Bugs that take a long conversation, in agents of ten phases or more."""

import subprocess
import sys

import pytest
from deep_bugs import AGENTS, BUGS
from hypothesis import settings

from phasegate.testing import CheckFailed, Simulation, check

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
DEFAULTS = settings(database=None)
IN_CI = ("foreign-card", "refund-repeated")  # All ten would take too long.
MISSED = {"restore-skips-rule": [pytest.mark.xfail(reason="It takes four matching errands.")]}


def walk(path, workflow, options):
    with Simulation(workflow, deps=options["deps"], invariants=options["invariants"]) as sim:
        path(sim)


@pytest.mark.parametrize("bug", BUGS)
def test_the_bug_is_real_and_the_correct_agent_lacks_it(bug):
    agent = BUGS[bug]
    with pytest.raises(CheckFailed):
        walk(agent.PATHS[bug], *agent.make(bug))
    walk(agent.PATHS[bug], *agent.make())


@pytest.mark.parametrize(
    "bug",
    [
        pytest.param(
            b, marks=[pytest.mark.slow if b in IN_CI else pytest.mark.optin, *MISSED.get(b, ())]
        )
        for b in BUGS
    ],
)
def test_the_bug_is_found_and_its_steps_pass_on_the_correct_agent(bug):
    def search(seeds):
        for seed in seeds:
            workflow, options = BUGS[bug].make(bug)
            check(workflow, seed=seed, settings=DEFAULTS, **options)

    with pytest.raises(CheckFailed, match="does not hold") as found:
        search([1] if bug in IN_CI else [1, 2, 3])  # The benchmark's seeds.
    walk(lambda sim: sim.play(found.value.steps), *BUGS[bug].make())


@pytest.mark.optin
@pytest.mark.parametrize("name", AGENTS)
def test_the_correct_agent_passes(name):
    workflow, options = AGENTS[name].make()
    assert all(check(workflow, seed=1, settings=DEFAULTS, **options).tools.values())


@pytest.mark.slow
@pytest.mark.parametrize(
    ("mutant", "rule"),
    [
        ("no-owner-check-on-writes", "only own orders change"),
        ("stale-confirmation", "one confirmation for each write"),
    ],
)
def test_the_retail_agent_s_mutants_are_found(shared, tmp_path, mutant, rule):
    command = [sys.executable, "-B", shared / "tau" / "props.py", f"mutant={mutant}"]
    said = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=600).stdout
    assert f"The invariant '{rule}' does not hold" in said

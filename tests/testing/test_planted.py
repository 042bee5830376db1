"""Each planted bug is found and reproduced, and its mended version passes."""

import pytest
from hypothesis import settings
from planted_bugs import BUGS

from phasegate.testing import CheckFailed, check

QUICK = settings(max_examples=10, database=None)


@pytest.mark.parametrize(
    "name",  # An exit that is never taken shows only when the whole search is over.
    [pytest.param(n, marks=[pytest.mark.slow] * (">" in s.pattern)) for n, (_, s) in BUGS.items()],
)
def test_the_bug_is_found_with_default_settings_and_its_code_reproduces_it(name):
    make, symptom = BUGS[name]
    workflow, options = make(mended=False)
    with pytest.raises(CheckFailed, match=symptom) as found:
        check(workflow, **options)
    assert len(found.value.steps) <= 7
    if not found.value.steps:
        assert "never taken" in found.value.problem
        return
    workflow, options = make(mended=False)
    with pytest.raises(CheckFailed) as again:
        exec(found.value.code, {"workflow": workflow, **options})
    assert again.value.story == found.value.story
    workflow, options = make(mended=True)
    exec(found.value.code, {"workflow": workflow, **options})


@pytest.mark.parametrize(
    "effort",
    [QUICK, pytest.param(settings(max_examples=500), marks=pytest.mark.optin)],
    ids=["quick", "long"],
)
@pytest.mark.parametrize("name", BUGS)
@pytest.mark.slow
def test_the_mended_workflow_passes(name, effort):
    workflow, options = BUGS[name][0](mended=True)
    report = check(workflow, settings=effort, seed=0 if effort is QUICK else None, **options)
    assert all(report.exits.values())

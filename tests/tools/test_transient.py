"""`@tool(transient=...)`."""

import pytest
from flows import FINISH, play, results, single

from phasegate.models import Call
from phasegate.tools import BusinessError, FatalError, TransientError, WorkflowError, tool

NETWORK = (ConnectionError, TimeoutError)


async def outcome(*errors, **options):
    """The run and the requests, where a tool raises these errors in turn and then succeeds."""
    left = [*errors]

    @tool(timeout=0.5, **options)
    async def fetch():
        if left:
            raise left.pop(0)
        return "fetched"

    return await play(single(fetch), Call("fetch"), FINISH)


def group(*errors):
    return ExceptionGroup("tasks", [ExceptionGroup("inner", errors)])


@pytest.mark.parametrize(
    ("transient", "error"),
    [
        (NETWORK, TimeoutError()),
        (ConnectionError, ConnectionResetError()),
        (NETWORK, group(ConnectionError(), TransientError())),
    ],
)
async def test_a_named_error_is_retried(transient, error):
    _, asked = await outcome(error, idempotent=True, transient=transient)
    assert results(asked[1]) == ["fetched"]


async def test_when_it_lasts_the_model_is_told_and_the_run_goes_on():
    error = ConnectionError("refused")
    run, asked = await outcome(error, idempotent=True, transient=NETWORK, retries=0)
    assert (run.status, run.calls[0].outcome) == ("completed", "transient")
    assert "ConnectionError: refused" in results(asked[1])[0]


async def test_a_tool_with_effects_is_not_retried():
    run, _ = await outcome(ConnectionError(), transient=NETWORK)
    assert [pending.kind for pending in run.pending] == ["outcome"]


@pytest.mark.parametrize(
    ("transient", "error", "kind"),
    [
        (NETWORK, group(ConnectionError(), KeyError()), "fatal"),
        (Exception, group(FatalError()), "fatal"),
        (Exception, BusinessError("No."), "business"),
    ],
)
async def test_other_errors_keep_their_meaning(transient, error, kind):
    run, _ = await outcome(error, idempotent=True, transient=transient)
    assert run.calls[0].outcome == kind


@pytest.mark.parametrize(
    ("error", "advised"),
    [(ConnectionError(), True), (group(TimeoutError()), True), (KeyError(), False)],
)
async def test_a_run_that_a_network_error_ends_advises_the_option(error, advised):
    run, _ = await outcome(error, idempotent=True)
    assert (run.status, "transient=(" in run.reason) == ("failed", advised)


@pytest.mark.parametrize("wrong", [True, [OSError], OSError(), KeyboardInterrupt, (OSError, "x")])
def test_anything_but_exception_classes_is_refused(wrong):
    with pytest.raises(WorkflowError, match="transient= an exception class"):
        tool(lambda: None, name="fetch", transient=wrong)

import pytest
from flows import DONE, FINISH, Job, flow, phase, playing
from pydantic import BaseModel

from phasegate.fsm import CommandError, Workflow


class Addressed(Job):
    address: str


class Renamed(BaseModel):
    over: bool = False


@pytest.fixture
async def waiting(tmp_path):
    async with playing(flow(phase(asks_user=True)), ["Which?"], store=tmp_path / "runs.db") as c:
        run = await c.start("Please")
        return run.id, tmp_path / "runs.db", await c.store.read(run.id)


@pytest.mark.parametrize(
    ("workflow", "told"),
    [
        (flow(phase("renamed")), "no phase 'work'.*version=2"),
        (Workflow("job", state=Addressed, phases=[phase()]), "address.*version=2"),
        (Workflow("job", state=Renamed, phases=[phase()]), "'finished' would be lost"),
        (
            Workflow("job", phases=[phase()], version=2, migrations={1: lambda *same: same}),
            "be lost",
        ),
        (flow(version=2), "no migration from version 1"),
        (flow(version=2, migrations={1: lambda state, phase: 1 / 0}), "ZeroDivisionError"),
        (Workflow("other", state=Job, phases=[phase()]), "belongs to the workflow 'job'"),
    ],
)
async def test_a_run_that_no_longer_fits_is_refused_and_left_whole(waiting, workflow, told):
    run_id, store, before = waiting
    async with playing(workflow, store=store) as c:
        for command in (c.send(run_id, "That"), c.resume(run_id), c.drive(run_id)):
            with pytest.raises(CommandError, match=told):
                await command
        assert await c.store.read(run_id) == before
        assert (await c.get(run_id)).status == "waiting"
        assert (await c.cancel(run_id)).status == "cancelled"


async def test_migrations_bring_it_up_to_date_and_old_code_then_leaves_it_alone(waiting):
    run_id, store, _ = waiting
    migrations = {
        1: lambda state, phase: (state, "renamed"),
        2: lambda state, phase: ({**state, "address": "unknown"}, phase),
    }
    phases = [phase("renamed", asks_user=True, exits=[DONE])]
    new = Workflow("job", state=Addressed, phases=phases, version=3, migrations=migrations)
    async with (
        playing(new, ["Sure?", FINISH], store=store) as c,
        playing(flow(), store=store) as old,
    ):
        assert (await c.get(run_id)).state.address == "unknown"
        assert (await c.send(run_id, "That")).phase == "renamed"
        with pytest.raises(CommandError, match="newer"):
            await old.send(run_id, "Yes")
        run = await c.send(run_id, "Yes")
    assert (run.status, run.state.address) == ("completed", "unknown")

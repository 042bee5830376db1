import json
from urllib.parse import quote

import pytest
from bank import PIN, TOKEN, assert_masked, banked
from flows import playing
from pydantic import BaseModel, Field, SecretStr

from phasegate.diagrams import run_page
from phasegate.fsm import Workflow, assert_replays
from phasegate.fsm.audit.export import export, read_export
from phasegate.fsm.fold import Fold
from phasegate.fsm.masking import STARS, Mask
from phasegate.fsm.runtime.stored import StoredRuns
from phasegate.fsm.secrets import Secrets
from phasegate.models import Call, Reply
from phasegate.phases import Exit, Phase
from phasegate.tools import Context, tool
from phasegate.tools.text import cut

SECRET = "Zq81LmXw"


class Login(BaseModel):
    user: str
    password: SecretStr


class Vault(BaseModel):
    logins: list[Login] = []
    code: int = Field(default=0, json_schema_extra={"writeOnly": True})
    key: SecretStr | None = None
    log: str = ""
    seen: dict[str, int] = {}


@tool(idempotent=True)
def use(ctx: Context[Vault], word: SecretStr) -> str:
    ctx.state.seen[word.get_secret_value()] = 1
    return "used"


def vault(*tools, exits=(), **options):
    options = {"tools": tools, "asks_user": True, **options}
    exits = [*exits, Exit("done", offer="Done.")]
    return Workflow("vault", Vault, [Phase("work", "Work.", exits=exits, **options)])


async def shown(controller, run, tmp_path):
    """All that can be seen of a run, whose export must still replay."""
    events = [event async for event in controller.events(run.id)]
    file = tmp_path / "run.json"
    file.write_text(json.dumps(export(run.id, events)))
    assert_replays(controller.workflow, file, deps=controller.dispatcher.deps)
    return file.read_text() + run_page(run.id, events)


async def test_a_run_read_with_no_workflow_is_masked_but_the_journal_is_whole(tmp_path):
    run, events, _ = await banked(tmp_path / "runs.db", approve=False)
    assert run.state.token.get_secret_value() == TOKEN
    assert_masked(run.model_dump_json())
    async with StoredRuns(tmp_path / "runs.db") as runs:
        plain = await runs.get(run.id)
    assert plain.state == {"token": "**********", "balance": 100, "paid": False}
    assert_masked(plain.model_dump_json() + repr(plain.calls))
    assert Fold.of(run.id, events).state["token"] == TOKEN


async def test_an_export_has_no_secret_nor_a_hash_of_one():
    run, events, _ = await banked()
    text = json.dumps(export(run.id, events))
    assert_masked(text)
    assert "It is ***1." in text and "Welcome" in text
    assert not any(event.like in text for event in events if event.type == "called")


async def test_a_value_is_masked_however_it_is_written():
    run, events, _ = await banked()
    mask = Fold.of(run.id, events).mask
    for form in [json.dumps(TOKEN), repr(TOKEN), quote(TOKEN), TOKEN.upper(), repr(f"a\n{PIN}")]:
        assert_masked(mask.text(form))
        assert "**********" in mask.text(form)
    assert SECRET not in mask.text(cut("x" * 54 + TOKEN + "y" * 200, 100)) + " "
    assert mask.text(f"model a{PIN}b") == f"model a{PIN}b"


async def test_nested_and_numeric_fields_and_tracebacks(tmp_path):
    @tool(idempotent=True)
    def save(ctx: Context[Vault], login: Login) -> str:
        ctx.state.logins.append(login)
        ctx.state.code = 4111111111111111
        return "saved"

    @tool(idempotent=True)
    def crash(ctx: Context[Vault]) -> str:
        raise KeyError(ctx.state.logins[0].password.get_secret_value())

    replies = [Call("save", {"login": {"user": "ann", "password": SECRET}}), Call("crash")]
    async with playing(vault(save, crash), replies) as controller:
        run = await controller.start(f"ann, {SECRET}, card 4111 1111 1111 1111")
        text = await shown(controller, run, tmp_path) + run.model_dump_json(exclude={"state"})
    assert run.status == "failed" and "Traceback" in text and "ann" in text
    assert SECRET not in text and "1111 1111" not in text and "4111111" not in text


@pytest.mark.parametrize("by_code", [False, True])
async def test_the_arguments_of_tools_from_the_deps(tmp_path, by_code):
    call = Call("use", {"word": SECRET})
    workflow = vault(tools=lambda deps: [use], calls=lambda s: [call] * by_code)
    async with playing(workflow, [*[call] * (not by_code), "Used."], deps=object()) as controller:
        run = await controller.start("Go")
        assert run.state.seen == {SECRET: 1}
        assert SECRET not in await shown(controller, run, tmp_path)


@pytest.mark.parametrize("arguments", [f'{{"word": "{SECRET}', f"{{'word': '{SECRET}'}}"])
async def test_arguments_that_are_not_json(tmp_path, arguments):
    replies = [Reply(calls=(Call("use", arguments),)), "Sorry."]
    async with playing(vault(use), replies) as controller:
        assert SECRET not in await shown(controller, await controller.start("Go"), tmp_path)


async def test_a_change_in_the_middle_of_a_secret_in_a_long_text(tmp_path):
    @tool(idempotent=True)
    def rotate(ctx: Context[Vault], number: int) -> str:
        key = "key-" + ["first-one", SECRET][number]
        ctx.state.key, ctx.state.log = SecretStr(key), "x" * 600 + key + "!"
        return "rotated"

    replies = [Call("rotate", {"number": 0}), Call("rotate", {"number": 1}), "Done."]
    async with playing(vault(rotate), replies) as controller:
        text = await shown(controller, await controller.start("Go"), tmp_path)
    assert SECRET not in text and "first-one" not in text
    state = Fold.of(*read_export(tmp_path / "run.json")[:2]).state
    assert state["log"] == "x" * 600 + state["key"] + "!"


async def test_a_signal_a_follow_up_and_a_fork(tmp_path):
    workflow = vault(use, exits=[Exit("done", signal="key")])
    replies = [Call("use", {"word": SECRET}), "Used.", "More?", "Again?"]
    async with playing(workflow, replies) as controller:
        run = await controller.start(f"Use {SECRET}")
        run = await controller.signal(run.id, "key", "from-outside")
        later = await controller.start("And now?", after=run.id)
        for each in (run, later, await controller.fork(run.id, 0)):
            text = await shown(controller, each, tmp_path)
            assert "Use ***" in text and SECRET not in text and "from-outside" not in text


async def test_short_and_different_secrets_leave_the_journal_fit_to_replay(tmp_path):
    words = ["1", "work", "ok", "pppp", "qqqq", "rrrr", "ssss", "pppp"]  # None fits in a hex id.
    replies = [*(Call("use", {"word": word}) for word in words), Call("go_to_done")]
    async with playing(vault(use), replies) as controller:
        run = await controller.start("Go")
        assert run.status == "completed" and "qqqq" not in await shown(controller, run, tmp_path)


def test_a_secret_is_masked_where_a_url_has_escaped_it():
    mask = Mask(Secrets(values={"p@ss w/rd": 1}))
    assert mask.text("?a=p%40ss%20w/rd&b=p%40ss+w%2Frd") == f"?a={STARS}&b={STARS}"

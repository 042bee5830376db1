"""Turns command-line arguments into a workflow, a model, a store and a run's options."""

import asyncio
import json
import os
import sys
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping, Sequence
from contextlib import asynccontextmanager
from importlib import import_module
from pathlib import Path
from typing import Any, TypeVar, cast
from urllib.parse import urlsplit

from ..fsm import Run, Workflow, WorkflowError
from ..fsm.runtime.stored import StoredRuns
from ..models import Model, OpenAIModel, ProviderModel
from ..models.advice import OLLAMA, split_prefix
from ..models.provider.catalog import PROVIDERS
from ..phases import Budget
from ..store import Store, open_store
from ..tools.text import explain

T = TypeVar("T")
GIFTS = "gifts"  # The bundled workflow's name.
OFFLINE = "offline"


def load_workflow(name: str | None) -> Workflow:
    """`module:attribute` or `path/to/file.py:attribute`; GiftGenius for None."""
    if name in (None, GIFTS):
        from ..gifts import workflow

        return workflow
    where, _, attribute = str(name).rpartition(":")
    if not where or not attribute:
        raise ValueError(f"Name the workflow as module:attribute, not {name!r}.")
    found = vars(import_user_module(where))
    workflows = [key for key, value in found.items() if isinstance(value, Workflow)]
    if attribute not in workflows:
        raise ValueError(f"{where} has no workflow {attribute!r}. It has: {workflows or 'none'}.")
    return cast(Workflow, found[attribute])


def import_user_module(where: str) -> object:
    """Import a dotted name from the current folder, or a path that ends in `.py`."""
    file = Path(where)
    if file.suffix == ".py" and not file.is_file():
        raise ValueError(f"There is no file {where}.")
    folder, module = (file.parent, file.stem) if file.suffix == ".py" else (Path(), where)
    sys.path.insert(0, str(folder.resolve()))
    try:
        return import_module(module)
    except WorkflowError:
        raise
    except Exception as error:
        raise ValueError(f"Cannot import {where}: {explain(error)}") from error


def load_model(
    name: str | None,
    base_url: str | None = None,
    api: str | None = None,
    provider: str | None = None,
) -> Model | None:
    """The model named here or in PHASEGATE_MODEL. None means the workflow's own."""
    name = name or os.environ.get("PHASEGATE_MODEL")
    if provider and not name:
        raise ValueError(f"--provider {provider} needs a model. Name one with --model NAME.")
    return _model(name, base_url, api, provider or os.environ.get("PHASEGATE_PROVIDER"), {})


def _model(
    name: str | None,
    base_url: str | None,
    api: str | None,
    provider: str | None,
    kept: Mapping[str, Any],
) -> Model | None:
    """`kept` is what `remember` stored with the run."""
    if not name or name == OFFLINE:
        return None
    flag = os.environ.get("PHASEGATE_TEXT_ONLY", "").lower()
    text_only = flag not in ("0", "false", "no") if flag else bool(kept.get("text_only"))
    if provider:
        if api:
            raise ValueError("--api chooses between OpenAI's APIs. Leave it out with --provider.")
        return ProviderModel(provider, name, base_url=base_url, text_only=text_only)
    if not (base_url or os.environ.get("OPENAI_BASE_URL")):  # A gateway may use such names.
        _refuse_prefix(name)
    constrain = os.environ.get("PHASEGATE_CONSTRAIN") or kept.get("constrain", "auto")
    return OpenAIModel(
        name, base_url, api=cast(Any, api), constrain=cast(Any, constrain), text_only=text_only
    )


def _refuse_prefix(name: str) -> None:
    provider, rest = split_prefix(name)
    if provider:
        others = {"openai": "", "ollama": f" --base-url {OLLAMA}"}
        flags = f"--model {rest}{others.get(provider, f' --provider {provider}')}"
        raise ValueError(f"--model takes the model's name alone. Write {flags}")


def require_models(workflow: Workflow, model: Model | None) -> None:
    """Raise if a phase needs a model and neither it, the workflow nor the user names one."""
    for plan, default in workflow.plan.family(model or workflow.model):
        for phase in plan.phases.values():
            if phase.uses_model and not (phase.model or default):
                mend = "Name one with --model NAME."
                raise ValueError(f"Phase {phase.name!r} needs a model. {mend}")


def remember(model: Model | None) -> dict[str, Any]:
    """The model's settings, to store in a run's options. Nothing that may hold a key is kept."""
    if not isinstance(model, OpenAIModel | ProviderModel):
        return {"name": OFFLINE}
    url = urlsplit(model.base_url)
    place = f"{url.scheme}://{url.netloc.rpartition('@')[2]}{url.path}"
    kept: dict[str, Any] = {"name": model.name}
    if isinstance(model, ProviderModel):
        # A version without providers refuses this `api`, and so cannot send the run to OpenAI.
        kept |= {"provider": model.provider, "api": model.provider}
    else:
        kept["api"] = model.api
        if model.constrain != "auto":
            kept["constrain"] = model.constrain
    if model.base_url and model.provider != "openai":
        kept["base_url"] = place
    return kept | ({"text_only": True} if model.text_only else {})


def recall(
    options: Mapping[str, Any],
    name: str | None,
    base_url: str | None,
    api: str | None,
    provider: str | None = None,
) -> Model | None:
    """The model that is named or, failing that, the one that the run began with."""
    kept = options.get("model")
    if name or not isinstance(kept, dict) or provider not in (None, kept.get("provider")):
        return load_model(name, base_url, api, provider)
    provider = kept.get("provider")
    variable = PROVIDERS[provider].url_variable if provider in PROVIDERS else "OPENAI_BASE_URL"
    chosen = base_url or os.environ.get(variable)
    place = chosen or kept.get("base_url")
    remote = place and urlsplit(place).hostname not in ("127.0.0.1", "localhost", "::1")
    if remote and not chosen and (provider or os.environ.get("OPENAI_API_KEY")):
        # Whoever can write to the store must not get to choose where the API key is sent.
        raise ValueError(f"The run's model is at {place}. Confirm that with --base-url.")
    api = api or (None if provider else kept.get("api"))
    return _model(kept.get("name"), place, api, provider, kept)


@asynccontextmanager
async def opened_store(url: str | None) -> AsyncIterator[Store]:
    store = load_store(url)
    try:
        yield store
    finally:
        await store.aclose()


def load_store(url: str | None) -> Store:
    return open_store(url, blobs=os.environ.get("PHASEGATE_BLOBS") or None)


def with_runs(url: str | None, work: Callable[[StoredRuns], Awaitable[T]]) -> T:
    """Do one thing with the stored runs, and close the store."""

    async def main() -> T:
        async with opened_store(url) as store:
            return await work(StoredRuns(store))

    return asyncio.run(main())


def load_run(run_id: str, url: str | None) -> Run:
    return with_runs(url, lambda stored: stored.get(run_id))


def load_budget(
    steps: int | None,
    tokens: int | None,
    cost: float | None,
    seconds: float | None,
    visits: int | None = None,
) -> Budget | None:
    budget = Budget(steps=steps, tokens=tokens, cost=cost, seconds=seconds, visits=visits)
    return None if budget == Budget() else budget


def load_json(text: str | None, flag: str) -> Any:
    try:
        return None if text is None else json.loads(text)
    except ValueError as error:
        raise ValueError(f"{flag} is not JSON: {error}") from None


def load_fields(text: str | None) -> dict[str, Any] | None:
    fields = load_json(text, "--state")
    if not isinstance(fields, dict | None):
        raise ValueError("""--state takes a JSON object, such as '{"paid": true}'.""")
    return fields


def gift_options(
    catalogs: Sequence[str | Path] | None,
    shop_url: str | None,
    currency: str | None,
    rates: list[str] | None,
    *,
    shop_name: str | None = None,
    column: list[str] | None = None,
    encoding: str | None = None,
    refresh: str | None = None,
) -> dict[str, Any]:
    """Paths are made absolute, so that the run can be resumed from any folder."""
    options = {
        "catalogs": [_absolute(str(catalog)) for catalog in catalogs or ()],
        "shop_url": shop_url,
        "currency": currency,
        "rates": pairs(rates, "--rate"),
        "shop_name": shop_name,
        "columns": pairs(column, "--column"),
        "encoding": encoding,
        "refresh": refresh,
    }
    return {name: value for name, value in options.items() if value}


def _absolute(catalog: str) -> str:
    """Symbolic links are kept, since a new export is often put in place by moving one."""
    return catalog if "://" in catalog else os.path.abspath(os.path.expanduser(catalog))


def pairs(given: list[str] | None, flag: str) -> dict[str, str]:
    for item in given or ():
        if "=" not in item:
            raise ValueError(f"{flag} takes NAME=VALUE, not {item!r}.")
    return {name: value for name, _, value in (item.partition("=") for item in given or ())}

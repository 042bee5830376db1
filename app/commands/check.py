"""`phasegate check`: property-test a workflow, with no key and no store."""

from pathlib import Path
from typing import Annotated, Any

from typer import Exit, Option

from ..terminal.plain import printable, say
from .options import RunOptions, WorkflowArgument

_FORMATS = {".txt": "text", ".mmd": "mermaid", ".dot": "dot", ".svg": "svg", ".png": "png"}
_WISHES = (  # What GiftGenius's user says, unless told otherwise.
    "for my sister who loves camping, under $80",
    "a present for my dad",
    "he likes cooking, up to $50",
    "for a friend who loves falconry, under $2",
)


def check(
    workflow: WorkflowArgument = None,
    run_tools: Annotated[
        bool, Option("--run-tools", help="Run the tools' bodies, with the workflow's own deps.")
    ] = False,
    examples: Annotated[
        str | None, Option(metavar="JSON", help='Arguments that work: {"tool": [{...}]}.')
    ] = None,
    message: Annotated[list[str] | None, Option(help="What the user may say. Repeatable.")] = None,
    state: Annotated[str | None, Option(metavar="JSON", help="The fields to start with.")] = None,
    option: RunOptions = None,
    unreached: Annotated[
        list[str] | None, Option(metavar="FROM>TO", help="An exit that need not fire. Repeatable.")
    ] = None,
    max_examples: Annotated[int | None, Option(min=1, help="How hard to try [100].")] = None,
    seed: Annotated[int | None, Option(help="The random seed.")] = None,
    seconds: Annotated[float | None, Option(min=0.1, help="How long to search.")] = None,
    mutants: Annotated[
        bool, Option("--mutants", help="List the safeguards that no invariant would miss.")
    ] = False,
    run: Annotated[
        list[Path] | None,
        Option(metavar="FILE", help="A run from `show --json` to start from. Repeatable."),
    ] = None,
    previous: Annotated[
        str | None, Option(metavar="MODULE:NAME", help="The version in use, to migrate runs from.")
    ] = None,
    diagram: Annotated[
        Path | None,
        Option(metavar="FILE", help=f"Draw the coverage or the bug: {', '.join(_FORMATS)}."),
    ] = None,
) -> None:
    """Try to break a workflow. It runs no tool's body unless asked."""
    import warnings

    from hypothesis import settings

    from ... import testing
    from ..loading import GIFTS, load_fields, load_workflow, pairs

    if diagram and diagram.suffix.lower() not in _FORMATS:
        raise ValueError(f"--diagram takes a file that ends in one of {', '.join(_FORMATS)}.")
    given: Any = {
        "state": load_fields(state),
        "options": pairs(option, "--option"),
        "stand_ins": not run_tools,
        "runs": [str(file) for file in run or ()],
    }
    result: testing.Report | testing.CheckFailed
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", module=__name__)  # The report has them.
            result = testing.check(
                load_workflow(workflow),
                examples=_examples(examples),
                messages=message or (_WISHES if workflow in (None, GIFTS) else ()),
                unreached=unreached or (),
                settings=settings(max_examples=max_examples) if max_examples else None,
                seed=seed,
                seconds=seconds,
                mutants=mutants,
                **given | ({"previous": load_workflow(previous)} if previous else {}),
            )
    except testing.CheckFailed as failure:
        result = _located(failure, workflow, previous, given)
    print(printable(str(result)))
    if diagram:
        picture = result.diagram(_FORMATS[diagram.suffix.lower()])
        diagram.write_bytes(picture if isinstance(picture, bytes) else picture.encode())
    if isinstance(result, testing.CheckFailed):
        raise Exit(1)
    if not run_tools:
        say("To check those too, pass --run-tools, or call phasegate.testing.check with fakes.")


def _examples(text: str | None) -> dict[str, list[Any]]:
    from ..loading import load_json

    examples = {} if text is None else load_json(text, "--examples")
    if not isinstance(examples, dict) or not all(isinstance(e, list) for e in examples.values()):
        raise ValueError("""--examples takes JSON such as '{"find": [{"number": "A-17"}]}'.""")
    return examples


def _located(failure: Any, name: str | None, previous: str | None, given: dict[str, Any]) -> Any:
    """Make the counterexample's code import the workflow, and its previous version."""
    module, attribute = _parts(name if name and ":" in name else "phasegate.gifts:workflow")
    failure.imports = [f"from {module} import {attribute}"]
    failure.arguments = {"": attribute} | {key: repr(each) for key, each in given.items() if each}
    if previous:
        failure.imports += ["from {} import {} as previous".format(*_parts(previous))]
        failure.arguments["previous"] = "previous"
    return failure


def _parts(name: str) -> tuple[str, str]:
    module, _, attribute = name.rpartition(":")
    return Path(module).stem if module.endswith(".py") else module, attribute

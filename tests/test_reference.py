"""The API reference is current, and has every public name with words that say what it is."""

import inspect
import runpy
from pathlib import Path
from types import SimpleNamespace

import api_surface

reference = SimpleNamespace(**runpy.run_path(str(Path(__file__).parents[1] / "docs/reference.py")))
PUBLIC = {
    f"{package}.{name}": value
    for package in reference.PACKAGES
    for name, value in reference.exports(package).items()
}


def test_the_page_is_current():
    assert reference.PAGE.read_text(encoding="utf-8") == reference.page(), "Run `make reference`."


def test_it_covers_the_released_packages():
    assert {*api_surface.PACKAGES, *dict(api_surface.OTHERS)} == set(reference.PACKAGES)


def test_every_public_class_and_function_has_a_docstring():
    defined = {n: v for n, v in PUBLIC.items() if inspect.isclass(v) or inspect.isfunction(v)}
    assert [name for name, value in defined.items() if not reference.docstring(value)] == []


def test_inherited_methods_are_listed_and_the_engines_members_are_not():
    page = reference.PAGE.read_text(encoding="utf-8")
    assert "#### Controller.get\n" in page
    assert [name for name in reference.ENGINE_ONLY if f"#### {name}\n" in page] == []
    assert " at 0x" not in page

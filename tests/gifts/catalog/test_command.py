import json

import pytest
import typer
from typer.testing import CliRunner

from phasegate.app.commands.catalog import catalog
from phasegate.gifts.catalog import CatalogError

OPTIONS = ("--shop-url", "https://shop.example.com", "--currency", "USD")


def run(*args):
    app = typer.Typer()
    app.command()(catalog)
    return CliRunner().invoke(app, list(map(str, args)))


def test_summary(files):
    output = run(files / "merchant.tsv").stdout
    for expected in (
        "Format: Google Merchant feed",
        "Read 2 products",
        "Folded into them: 1 more row",
        "Currencies: USD (2)",
        "time for 1 of 2 products. Ships to CA, US.",
        "row 4 (Kite): sold out",
    ):
        assert expected in output
    assert "Delivery: unknown" in run(files / "shopify.csv", *OPTIONS).stdout


def test_json_has_the_card_fields(files):
    mug = json.loads(run(files / "plain.csv", "--json").stdout)["products"][0]
    card = {
        "id": "A1",
        "title": "Café mug",
        "shortDescription": "Holds a pint.",
        "price": 14.5,
        "currency": "USD",
        "imageUrl": "https://shop.example.com/a1.jpg",
        "purchaseUrl": "https://shop.example.com/a1",
    }
    assert card.items() <= mug.items()


@pytest.mark.parametrize("name", ["merchant.tsv", "shopify.csv", "woocommerce.csv", "plain.csv"])
def test_every_row_is_accounted_for_once(files, name):
    report = json.loads(run(files / name, "--json", *OPTIONS).stdout)
    rows = [row for product in report["products"] for row in product["rows"]]
    rows += [entry["row"] for entry in report["skipped"]]
    assert sorted(rows) == list(range(2, len((files / name).read_bytes().splitlines()) + 1))


def test_an_error_leaves_no_half_document(files):
    result = run(files / "shopify.csv", "--json")
    assert isinstance(result.exception, CatalogError)
    assert result.stdout == ""


def test_catalog_text_stays_text(tmp_path):
    path = tmp_path / "shop.csv"
    path.write_text("title,price\n[red]Mug[/red]\x1b[2J,5\nPen&#27;[2J\x9b,\x1b[2J", "utf-8")
    output = run(path, *OPTIONS).stdout
    assert "[red]Mug[/red]," in output
    assert all(line.isprintable() for line in output.splitlines())


def test_columns_encoding_and_warnings(tmp_path):
    path = tmp_path / "shop.csv"
    path.write_text("Name;Preis;Bestand\nCafé;5,50;0", "cp1252")
    given = (path, *OPTIONS, "--encoding", "cp1252", "--column", "price=Preis")
    output = run(*given).stdout
    assert "Café, 5.50 USD" in output
    assert "Warning: These columns are not read: 'Bestand' (a stock?)" in output
    assert "home page" in json.loads(run(*given, "--json").stdout)["warnings"][1]
    result = run(*given, "--column", "stock=Bestand")
    assert "row 2 (Café): sold out" in result.stdout
    assert "shop.csv has no product that can be bought" in str(result.exception)

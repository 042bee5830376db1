"""Files of no known platform: the owner's columns and encoding, and the warnings."""

import json

import pytest

from phasegate.gifts.catalog import CatalogError

SHOP = "https://shop.example.com"
GERMAN = (
    "ID,Typ,Name,Veröffentlicht,Vorrätig?,Angebotspreis,Regulärer Preis,Übergeordnetes Produkt\n"
    '1,variable,Kanne,1,1,,,\n2,variation,Kanne - 1 l,1,1,"19,90","24,90",id:1\n'
    "3,simple,Tasse,1,0,,5,\n4,simple,Sieb,-1,1,,5,\n"
)
MAPPED = {
    "type": "Typ",
    "published": "veröffentlicht",
    "in_stock": "Vorrätig?",
    "sale price": "Angebotspreis",
    "parent": "Übergeordnetes Produkt",
}


@pytest.mark.parametrize("price", ["price", "regular_price"])
def test_a_translated_export_is_read_as_its_platform_once_mapped(read, price):
    (pot,), skipped = read(GERMAN, columns=MAPPED | {price: "Regulärer Preis"})
    assert (pot.title, float(pot.price), pot.url) == ("Kanne", 19.9, f"{SHOP}/?p=1")
    assert skipped == {4: "sold out", 5: "draft"}


def test_the_error_for_a_missing_price_names_the_likely_columns(read):
    with pytest.raises(CatalogError, match=r"--column price=HEADER.*'Regulärer Preis' \(a price"):
        read(GERMAN)
    with pytest.raises(CatalogError, match=r"--column title=HEADER.*'Nom', 'Prix'"):
        read("Nom;Prix\nTasse;5,50")


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.csv", "Liste\nNom;Price;Prix (EUR)\nTasse;1;5,50"),
        ("a.json", json.dumps({"data": [{"Nom": "Tasse", "price": 1, "Prix (EUR)": 5.5}]})),
        ("a.json", json.dumps([{"Nom": "Tasse", "variants": [{"Prix (EUR)": 5.5}]}])),
    ],
)
def test_a_mapped_column_replaces_the_usual_one(read, name, content):
    (cup,), _ = read(content, name, columns={"name": "Nom", "price": "Prix (EUR)"})
    assert (cup.title, cup.price, cup.currency) == ("Tasse", 5.5, "EUR")


def test_a_column_can_be_left_unread_or_hold_a_discount(one):
    assert one({"Stock": "0"}, columns={"stock": ""}).title == "Mug"
    cells = {"Off": "1", "Off %": "25"}
    assert one(cells, columns={"discount": "Off"}).price == 9
    assert one(cells, columns={"discount_percent": "Off %"}).price == 7.5
    assert one({"Off": "11"}, columns={"discount": "Off"}) == "the price is zero"


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.csv", "title,price,Lager\nMug,5,0"),
        ("a.json", '[{"title": "A", "price": 5, "Lager": 0}]'),
    ],
)
def test_a_mistake_in_the_mapping_is_an_error(read, name, content):
    with pytest.raises(CatalogError, match=r"has no column 'Lagre' for --column.*'Lager'"):
        read(content, name, columns={"stock": "Lagre"})
    with pytest.raises(CatalogError, match="FIELD=HEADER, and 'Lager' is no field"):
        read(content, name, columns={"Lager": "stock"})


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16", "utf-16-be", "UTF8"])
@pytest.mark.parametrize(
    "text",
    [
        "Name\tPrice\nCafé\t5",
        '[{"name": "Café", "price": 5}]',
        '<?xml version="1.0" encoding="UTF-8"?><item><name>Café</name><price>5</price></item>',
    ],
)
def test_a_named_encoding(read, text, encoding):
    assert read(text.encode(encoding), "feed", encoding=encoding)[0][0].title == "Café"


def test_a_wrong_encoding(read):
    with pytest.raises(CatalogError, match="is not ascii text: check --encoding"):
        read("Name,Price\nCafé,5", encoding="ascii")
    for name in ("klingon", "base64"):
        with pytest.raises(CatalogError, match="--encoding takes"):
            read("Name,Price\nMug,5", encoding=name)


@pytest.mark.parametrize(
    ("cells", "warning"),
    [
        ({"Promo price": "8"}, "'Promo price' (a price?)"),
        ({"Retail price": "12"}, "'Retail price' (a price?)"),
        ({"Discount %": "20"}, "'Discount %' (a price?)"),
        ({"Members": "8,00 €"}, "'Members' (a price?)"),
        ({"unitsOnHand": "0"}, "'unitsOnHand' (a stock?)"),
        ({"Disponibilité": "non"}, "'Disponibilité' (a stock?)"),
        ({"Note": "Sold out"}, "'Note' (a stock?)"),
        ({"is_live": "0"}, "'is_live' (a status?)"),
        ({"Stage": "Draft"}, "'Stage' (a status?)"),
        (
            {"Stock": "ausverkauft"},
            "quantity value is not understood, such as 'ausverkauft' in row 2",
        ),
        ({"Status": "2"}, "status value is not understood"),
        ({"link": ""}, "Every product links only to the shop's home page"),
        ({"link": f"{SHOP}/?utm_source=feed"}, "home page"),
        ({"image": ""}, "No product has an image"),
        ({"Stock": "0"}, "no product that can be bought (row 2: sold out)"),
        ({"Promo price": "", "Retail price": "10", "Publisher": "Ace", "Weight": "1.50"}, None),
        ({"Status": "Active", "Stock": "In stock", "link": f"{SHOP}/?p=1"}, None),
    ],
)
def test_warnings(one, caplog, cells, warning):
    one({"link": f"{SHOP}/mug", "image": f"{SHOP}/mug.jpg"} | cells)
    assert [warning in message for message in caplog.messages] == ([True] if warning else [])


@pytest.mark.parametrize(
    "cells", [{"Active": "yes", "Visible": "no"}, {"Status": "0"}, {"Visibility": "false"}]
)
def test_any_status_column_can_withhold_a_row(one, cells):
    assert one(cells) == "not published"

import csv
import json
from decimal import Decimal
from pathlib import Path

import openpyxl
import pytest

from phasegate.gifts import catalog
from phasegate.gifts.catalog import CatalogError
from phasegate.gifts.product import Shipping

SHOP = "https://shop.example.com"
SHARED = Path(__file__).parents[4] / "shared" / "catalogs"


def prices(products):
    return {product.id: float(product.price) for product in products}


def test_merchant_feed(read, files):
    (mug, tent), skipped = read(files / "merchant.tsv", shop_url=None, currency=None)
    assert (mug.title, mug.description) == ("Café mug", "Holds a pint & more.")
    assert (mug.url, mug.image_url, mug.currency) == (f"{SHOP}/a1", f"{SHOP}/a1.jpg", "USD")
    assert mug.shipping == (
        Shipping(country="US", cost=4, days=6),
        Shipping(country="CA", cost=9, days=11),
    )
    assert (tent.id, tent.price, tent.url) == ("B2", Decimal("1099.95"), f"{SHOP}/b2")
    assert tent.shipping == ()
    assert skipped == {4: "sold out"}


@pytest.mark.parametrize("name", ["rss.xml", "atom.xml"])
def test_xml_feeds_equal_the_text_feed(read, files, name):
    assert read(files / name) == (read(files / "merchant.tsv")[0], {3: "sold out"})


def test_shopify(read, files):
    products, skipped = read(files / "shopify.csv")
    assert prices(products) == {"tee": 12.5, "print": 30, "stool": 1080}
    tee = products[0]
    assert (tee.url, tee.image_url) == (f"{SHOP}/products/tee", f"{SHOP}/tee.jpg")
    assert (tee.description, tee.category, tee.tags) == (
        "Soft. Blue.",
        "Shirts",
        ("cotton", "blue"),
    )
    assert skipped == {2: "sold out", 8: "draft", 9: "draft", 10: "not published"}


def test_current_shopify_headers(read, files):
    header = (
        "URL handle,Title,Description,Vendor,Type,Tags,Published on online store,Option1 value,"
        "Inventory tracker,Inventory quantity,Continue selling when out of stock,Price,"
        "Compare-at price,Product image URL,Status\n"
    )
    body = (files / "shopify.csv").read_text("utf-8").split("\n", 1)[1]
    for old in ("deny", "continue", "true", "false"):
        body = body.replace(old, old.upper())
    assert read(header + body) == read(files / "shopify.csv")


def test_shopify_without_quantities_is_not_sold_out(read):
    products, _ = read("Handle,Title,Variant Inventory Tracker,Variant Price\na,A,shopify,5")
    assert prices(products) == {"a": 5}


def test_woocommerce(read, files):
    products, skipped = read(files / "woocommerce.csv")
    assert prices(products) == {"10": 12.5, "20": 8.5, "30": 1015.25, "34": 18}
    by_id = {product.id: product for product in products}
    tee = by_id["10"]
    assert (tee.title, tee.description) == ("Tee", "Soft. Line one. Line two.")
    assert (tee.url, tee.image_url) == (f"{SHOP}/?p=10", f"{SHOP}/tee.jpg")
    assert (tee.category, tee.tags) == ("Clothing > Shirts", ("Gifts",))
    assert by_id["20"].category == "Hats, caps"
    assert by_id["34"].url == "https://books.example.com/b"
    assert skipped == {
        4: "sold out",
        6: "private",
        9: "draft",
        10: "hidden",
        11: "a group of products that are sold one by one",
        13: "a variation whose parent is not in the file",
    }


@pytest.mark.parametrize(
    ("parent", "reason"),
    [("hidden,1,", "hidden"), ("visible,0,", "sold out"), (",1,0", "sold out")],
)
def test_a_woocommerce_parent_rules_its_variations(read, parent, reason):
    text = (
        "ID,Type,Name,Visibility in catalog,In stock?,Stock,Regular price,Parent\n"
        f"1,variable,Hat,{parent},,\n2,variation,Hat - S,visible,1,parent,5,id:1"
    )
    assert read(text) == ([], {2: reason, 3: reason})


def test_plain_csv_json_and_xlsx_agree(read, files, tmp_path):
    products, skipped = read(files / "plain.csv")
    assert prices(products) == {"A1": 14.5, "B1": 1299.95}
    assert products[0].shipping[1] == Shipping(country="CA", cost="4.5", days=5)
    assert skipped == {4: "sold out"}
    assert read(files / "plain.json") == (products, {3: "sold out"})

    book = openpyxl.Workbook()
    book.active.append(["Notes come first"])
    sheet = book.create_sheet()
    sheet.append(["Winter list"])
    sheet.append([])
    for row in csv.reader((files / "plain.csv").read_text("utf-8").splitlines()):
        sheet.append([float(cell) if cell[0].isdigit() else cell for cell in row])
    book.save(tmp_path / "shop.xlsx")
    assert read(tmp_path / "shop.xlsx") == (products, {6: "sold out"})

    book.copy_worksheet(sheet)
    book.save(tmp_path / "shop.xlsx")
    with pytest.raises(CatalogError, match="products on sheets"):
        read(tmp_path / "shop.xlsx")


@pytest.mark.parametrize(
    "shape",
    ["[@]", "@\n", '{"count": 1, "data": {"items": [@]}}', '{"gifts": [@]}', "\ufeff[@]"],
)
def test_json_shapes(read, shape):
    item = '{"id": 7, "name": "Mug", "price": {"amount": 1.234, "currency": "EUR"}}'
    (mug,), _ = read(shape.replace("@", item), "shop.json")
    assert (mug.id, mug.price, mug.currency) == ("7", Decimal("1.234"), "EUR")


def test_a_json_line_is_not_taken_for_a_wrapper(read):
    products, _ = read('{"catalog": "winter", "name": "Mug", "price": 5, "items": [1]}', "a.jsonl")
    assert [product.title for product in products] == ["Mug"]


def test_nested_json(read):
    item = {
        "id": "a",
        "title": "Tee",
        "images": [{"src": f"{SHOP}/1.jpg"}, {"src": f"{SHOP}/2.jpg"}],
        "shipping": [{"country": "GB", "cost": 3}],
        "variants": [{"price": 5, "available": False}, {"price": 7, "available": True}],
    }
    (tee,), skipped = read(json.dumps([item, None]), "shop.json")
    assert (tee.price, tee.image_url) == (7, f"{SHOP}/1.jpg")
    assert tee.shipping == (Shipping(country="GB", cost=3),)
    assert skipped == {1: "sold out", 2: "not an object with a title and a price"}


def test_ids_are_unique(read):
    products, skipped = read("id,title,price\na,Mug,5\na,Cup,6\n,Pen,1\n,Ink,2")
    assert len(prices(products)) == 3
    assert skipped == {3: "repeats the id of row 2"}


def test_variants_in_two_currencies_are_not_compared(read):
    products, skipped = read("id,title,price,item_group_id\na,Mug,900 JPY,g\nb,Mug,20 USD,g")
    assert prices(products) == {"a": 900}
    assert "USD" in skipped[3]


def test_the_error_names_each_option_that_is_needed(read, files):
    with pytest.raises(CatalogError, match=r"--shop-url.*--currency"):
        read(files / "shopify.csv", shop_url=None, currency=None)
    with pytest.raises(CatalogError, match="has no currency code: pass --currency"):
        read(files / "shopify.csv", currency=None)


def test_sample_shops(read):
    shops = sorted((Path(catalog.__file__).parents[1] / "samples").glob("*.tsv"))
    results = [read(shop, shop_url=None, currency=None) for shop in shops]
    products = [product for found, _ in results for product in found]
    assert len(shops) == 3
    assert len(prices(products)) == len(products) > 280
    assert {reason for _, skipped in results for reason in skipped.values()} == {"sold out"}
    assert all(".example.com/" in p.url and p.description and p.shipping for p in products)


@pytest.mark.skipif(not SHARED.is_dir(), reason="the real exports in ../shared are absent")
@pytest.mark.parametrize(
    ("name", "counts"),
    [
        ("retail-demo.tsv", (2465, 0)),
        ("merch-store.tsv", (154, 162)),
        ("shopify_export.csv", (60, 0)),
        ("woocommerce_export.csv", (13, 2)),
    ],
)
def test_real_exports(read, name, counts):
    assert tuple(map(len, read(SHARED / name))) == counts

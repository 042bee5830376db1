"""Files as people save them, and files that are refused."""

import csv
import io
import random
import zipfile

import pytest

from phasegate.gifts.catalog import CatalogError

CLEAN = [["name", "price", "in stock"], ["Café, mug", "14.50", "yes"], ["Kite", "9", "no"]]


def saved(rows, **dialect):
    out = io.StringIO()
    csv.writer(out, **dialect).writerows(rows)
    return out.getvalue()


@pytest.mark.parametrize(
    ("text", "kite_row"),
    [
        ("\ufeff" + saved(CLEAN), 3),
        (saved(CLEAN, delimiter=";").replace("14.50", "14,50"), 3),
        ("sep=;\n" + saved(CLEAN, delimiter=";"), 3),
        (saved(CLEAN, delimiter="\t", quoting=csv.QUOTE_ALL, lineterminator="\r"), 3),
        (saved([[" NAME", "Price ", "INSTOCK?"], *CLEAN[1:]]), 3),
        (saved([["Price list, winter"], [], *CLEAN[:2], ["", "", ""], CLEAN[2], []]), 6),
        (saved([["", *row, ""] for row in CLEAN]), 3),
        (saved(CLEAN).replace("é, m", "é,\n\nm"), 3),
    ],
)
def test_same_products_as_the_clean_file(read, text, kite_row):
    assert read(text) == (read(saved(CLEAN))[0], {kite_row: "sold out"})


@pytest.mark.parametrize("delimiter", ["\t", ","])
@pytest.mark.parametrize(
    "titles",
    [['"Best Dad" mug', "Pen", "Ink"], ['"Open', "Pen", "Ink"], ['"Open', "Pen", 'LP 12"']],
)
def test_a_bare_quote_swallows_no_rows(read, titles, delimiter):
    text = "\n".join(f"{title}{delimiter}5" for title in titles)
    products, _ = read(f"title{delimiter}price\n{text}")
    assert [product.title for product in products] == titles


def test_rows_that_do_not_fit_the_header(read):
    _, skipped = read("title,price\nMug,12,99\ntitle,price")
    assert skipped[2].startswith("more cells than the header")
    assert skipped[3] == "repeats the header"


ENTITIES = "<!DOCTYPE rss [<!ENTITY a {}>]><rss><item><title>&a;</title></item></rss>"


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.csv", "", "is empty"),
        ("a.csv", "title,price\n", "has no products"),
        ("a.csv", "title,colour\nMug,red", "no price column.*'colour'"),
        ("a.csv", "title,price,Price\nMug,1,2", "two columns named 'price'"),
        ("a.csv", saved(CLEAN).encode("cp1252"), "CSV UTF-8"),
        ("a.tsv", saved(CLEAN).encode("utf-16"), "not UTF-8"),
        ("a.json", '["é"]'.encode("cp1252"), "not UTF-8"),
        ("a.json", '[{"title": ', "not valid JSON"),
        ("a.json", "[" * 99, "nested past the limit"),
        ("a.xml", "<a>" * 99, "nested past the limit"),
        ("a.xml", "<rss><item></rss>", "not well-formed XML.*line 1"),
        ("a.xml", '<?xml version="1.0" encoding="shift_jis"?><a/>', "save it as UTF-8"),
        ("a.xml", ENTITIES.format('"ha ha"'), "entities"),
        ("a.xml", ENTITIES.format('SYSTEM "other.txt"'), "entities"),
        ("a.xlsx", b"PK\x03\x04 cut short", "cannot be read as a workbook"),
        ("a.xls", b"\xd0\xcf\x11\xe0", "save it as .xlsx"),
        ("a.csv", "<!DOCTYPE html><title>Log in</title>", "is a web page"),
        ("a.tsv.gz", b"\x1f\x8b", "unpack it"),
    ],
)
def test_refusals_are_one_line_with_the_cause(read, name, content, message):
    with pytest.raises(CatalogError, match=f"{name} .*{message}") as error:
        read(content, name)
    assert "\n" not in str(error.value)


def test_missing_files_and_bad_options(read, files, tmp_path):
    with pytest.raises(CatalogError, match="does not exist"):
        read(tmp_path / "absent.csv")
    with pytest.raises(CatalogError, match="is not a file"):
        read(tmp_path)
    with pytest.raises(CatalogError, match="--currency takes"):
        read(files / "plain.csv", currency="dollars")
    with pytest.raises(CatalogError, match="--shop-url takes"):
        read(files / "plain.csv", shop_url="javascript:alert(1)")


def test_size_limits(read, tmp_path):
    with (tmp_path / "huge.tsv").open("wb") as file:
        file.truncate(4_000_000_001)  # Sparse, so it takes no space.
    with pytest.raises(CatalogError, match="past the limit of 4 GB"):
        read(tmp_path / "huge.tsv")
    with pytest.raises(CatalogError, match="line past the limit"):
        read("x" * 10_000_000)
    with zipfile.ZipFile(tmp_path / "bomb.xlsx", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("[Content_Types].xml", " " * 11_000_000)
    with pytest.raises(CatalogError, match="unpacks to 11 MB"):
        read(tmp_path / "bomb.xlsx")


def test_damaged_files_never_crash(read, files):
    chance, survived = random.Random(1), 0
    for path in sorted(files.iterdir()) * 40:
        text = list(path.read_text("utf-8"))
        for _ in range(3):
            text[chance.randrange(len(text))] = chance.choice([*'",\t\n:<{[0.-\\ \x00', ""])
        try:
            products, skipped = read("".join(text), path.name)
        except CatalogError:
            continue
        survived += 1
        assert len({product.id for product in products}) == len(products)
        assert all(reason.isprintable() and "pydantic" not in reason for reason in skipped.values())
    assert survived > 100

from decimal import Decimal

import pytest

from phasegate.gifts.catalog import CatalogError
from phasegate.gifts.product import Shipping


@pytest.mark.parametrize(
    ("text", "amount", "currency"),
    [
        ("12,5", "12.5", "USD"),
        ("$1,299.00", "1299", "USD"),
        ("1.299,00 €", "1299", "EUR"),
        ("1\u202f299,95 eur", "1299.95", "EUR"),
        ("CHF 1'299.-", "1299", "CHF"),
        ("₹1,29,999", "129999", "INR"),
        ("£.99", "0.99", "GBP"),
        ("$20 CAD", "20", "CAD"),
        ("1,234 JPY", "1234", "JPY"),
        ("1.234 KWD", "1.234", "KWD"),
        ("19.9900", "19.99", "USD"),
    ],
)
def test_prices(one, text, amount, currency):
    product = one({"price": text})
    assert (product.price, product.currency) == (Decimal(amount), currency)


@pytest.mark.parametrize(
    "text", ["-5", "10-20", "NaN", "1e9", "2 for 5", "1.2.3", "5 XYZ", "0", "."]
)
def test_what_is_no_price_is_skipped(one, text):
    assert "price" in one({"price": text})


@pytest.mark.parametrize("text", ["1.234", "1,234"])
def test_an_ambiguous_price_is_not_guessed(one, text):
    assert one({"price": text}) == f"price: '{text}' is ambiguous: write 1234.00 or 1.2340"


def test_a_dollar_sign_needs_a_currency_that_fits(one):
    assert one({"price": "$5"}, currency="aud").currency == "AUD"
    assert "not EUR" in one({"price": "$5"}, currency="EUR")
    with pytest.raises(CatalogError, match="--currency"):
        one({"price": "$5"}, currency=None)


@pytest.mark.parametrize("name", ["Price (EUR)", "price_eur", "Price in €", "PRICE [€]"])
def test_currency_in_the_header(read, name):
    assert read(f"Name,{name}\nMug,5")[0][0].currency == "EUR"


@pytest.mark.parametrize(
    ("cells", "price"),
    [
        ({"sale_price": "8"}, 8),
        ({"sale_price": "0.00"}, 10),
        ({"sale_price": "12"}, 10),
        ({"sale_price_effective_date": "2020-01-01T13:00-0800/2999-01-01T15:30Z"}, 8),
        ({"sale_price_effective_date": "2020-01-01/2020-02-01"}, 10),
        ({"Date sale price starts": "2999-01-01 0:00:00"}, 10),
        ({"Date sale price ends": "1/2/2020 11:59 PM"}, 10),
        ({"Date sale price ends": "01.02.2999"}, 8),
    ],
)
def test_sales(one, cells, price):
    assert one({"sale_price": "8"} | cells).price == price


def test_a_date_whose_readings_disagree_is_not_guessed(one, monkeypatch):
    from datetime import datetime

    class June(datetime):
        @classmethod
        def now(cls, tz):
            return cls(2030, 6, 15, tzinfo=tz)

    monkeypatch.setattr("phasegate.gifts.catalog.values.datetime", June)
    assert "ambiguous" in one({"sale_price": "8", "Date sale price ends": "01/12/2030"})


@pytest.mark.parametrize(
    ("cells", "reason"),
    [
        ({"availability": "Out of Stock"}, "sold out"),
        ({"availability": "https://schema.org/SoldOut"}, "sold out"),
        ({"Stock": "0"}, "sold out"),
        ({"Status": "Sold out"}, "sold out"),
        ({"Status": "Archived"}, "archived"),
        ({"Active": "FALSE"}, "not published"),
        ({"expiration_date": "2020-01-01"}, "expired"),
        ({"availability": "ask"}, "availability 'ask' is unclear"),
        ({"link": "javascript:alert(1)"}, "the link"),
        ({"title": ""}, "no title"),
        ({"title": "Total"}, "a total"),
        ({"ships_to": "Narnia"}, "shipping: 'Narnia' is not a country"),
    ],
)
def test_reasons(one, cells, reason):
    assert one(cells).startswith(reason)


@pytest.mark.parametrize(
    ("cells", "ways"),
    [
        ({"shipping": "US:::4.95 USD,UK::Post:0 USD"}, [("US", "4.95", None), ("GB", 0, None)]),
        ({"shipping": "US:::4,95 USD,FR:::5 EUR"}, [("US", "4.95", None), ("FR", None, None)]),
        ({"shipping": "US:NY:Van:1 USD,US:::6 USD"}, [("US", 6, None)]),
        ({"shipping": "US:NY:Van:1 USD"}, [("US", None, None)]),
        ({"shipping": "US::Air:9 USD:0:1:1:4"}, [("US", 9, 7)]),
        (
            {"shipping(country:max_transit_time)": "US:5", "max_handling_time": "1"},
            [("US", None, 10)],
        ),
        ({"shipping(country:max_handling_time)": "US:1"}, [("US", None, None)]),
        ({"shipping": "US::Air:9 USD:0:1:1:4", "availability": "preorder"}, [("US", 9, None)]),
        ({"Shipping": "Free", "Delivery time": "1-2 weeks"}, [(None, 0, 14)]),
        ({"Ships to": "Germany; US CA"}, [(code, None, None) for code in ("DE", "US", "CA")]),
        ({"Ships to": "Worldwide", "Delivery time": "soon"}, []),
    ],
)
def test_delivery(one, cells, ways):
    expected = tuple(Shipping(country=c, cost=cost, days=days) for c, cost, days in ways)
    assert one(cells).shipping == expected


def test_shipping_columns_may_repeat(read):
    (mug,), _ = read("title,price,shipping,shipping(price:country)\nMug,5,US:::1,2:CA")
    assert [(way.country, way.cost) for way in mug.shipping] == [("US", 1), ("CA", 2)]


@pytest.mark.parametrize(
    ("html", "text"),
    [
        ("<ul><li>Oak</li><li>A<b>s</b>h</li></ul>", "Oak Ash"),
        ('<style>p {}</style><p title="a>b">Hi&nbsp;you</p><script>x()</script>', "Hi you"),
        ("Size <XL>, 3 < 4, salt&notes", "Size <XL>, 3 < 4, salt&notes"),
        ("\x1b[31mRed\x1b]0;title\x07\x00\u202e", "Red"),
    ],
)
def test_html_and_control_characters_become_text(one, html, text):
    assert one({"description": html}).description == text


@pytest.mark.parametrize(
    ("link", "shop_url", "url"),
    [
        ("/p/big mug", "shop.example.com", "https://shop.example.com/p/big%20mug"),
        ("p/1", "https://example.com/shop", "https://example.com/shop/p/1"),
        ("www.example.com/p", None, "https://www.example.com/p"),
        ("", "https://example.com/find?q={id}", "https://example.com/find?q=a%261"),
        ("", "https://example.com", "https://example.com"),
    ],
)
def test_links(one, link, shop_url, url):
    assert one({"id": "a&1", "link": link}, shop_url=shop_url).url == url

"""Each platform's export, with invented products under the platform's own headers."""

import csv
import io

import pytest

from phasegate.gifts.catalog.reader import Catalog, Listing

SHOP = "https://shop.example.com"


class Export:
    """What comes of a file with these columns. A row gives only the cells that it fills."""

    def __init__(self, path, header, rows, delimiter=",", shop_url=SHOP):
        text = io.StringIO()
        writer = csv.DictWriter(text, header.split("|"), delimiter=delimiter)
        writer.writeheader()
        writer.writerows(rows)
        path.write_text(text.getvalue(), "utf-8")
        catalog = Catalog(path, shop_url=shop_url, currency="USD")
        entries = list(catalog)
        self.products = {e.product.title: e.product for e in entries if isinstance(e, Listing)}
        self.prices = {title: float(product.price) for title, product in self.products.items()}
        self.skipped = {e.row: e.reason for e in entries if not isinstance(e, Listing)}
        self.format, self.warnings = catalog.format, " ".join(catalog.report.warnings)
        used = {row for e in entries if isinstance(e, Listing) for row in e.rows}
        assert used | self.skipped.keys() == set(range(2, len(rows) + 2))


@pytest.fixture
def export(tmp_path):
    return lambda *args, **options: Export(tmp_path / "export.csv", *args, **options)


def rows_of(header, *lines):
    return [dict(zip(header.split("|"), line.split("|"), strict=False)) for line in lines]


@pytest.fixture
def table(export):
    """As `export`, from lines whose cells are in the header's order."""
    return lambda header, *lines, **options: export(header, rows_of(header, *lines), **options)


MAGENTO = (
    "sku|store_view_code|attribute_set_code|product_type|categories|name|product_online|visibility|"
    "price|special_price|special_price_from_date|special_price_to_date|url_key|base_image|"
    "msrp_price|qty|out_of_stock_qty|allow_backorders|is_in_stock|manage_stock|"
    "use_config_manage_stock|configurable_variations"
)
CHILD = {"visibility": "Not Visible Individually"}


def magento(sku, **cells):
    usual = {"product_type": "simple", "product_online": 1, "visibility": "Catalog, Search"}
    usual |= {"price": "20.000000", "qty": "5.0000", "is_in_stock": 1, "msrp_price": 99}
    usual |= {"manage_stock": 0, "use_config_manage_stock": 1, "out_of_stock_qty": "0.0000"}
    usual |= {"categories": "Default Category/Home,Default Category/Home/Cups\\/Mugs"}
    return {"sku": sku, "name": sku, "url_key": sku.lower(), **usual, **cells}


def configurable(sku, *children, **cells):
    variations = "|".join(f"sku={child},size={n}" for n, child in enumerate(children))
    own = {"product_type": "configurable", "price": "", "qty": 0}
    return magento(sku, configurable_variations=variations, **own | cells)


def test_magento_product(export):
    rows = [magento("Mug", base_image="/m/u/mug.jpg"), magento("Cup", base_image="no_selection")]
    read = export(MAGENTO, rows)
    mug = read.products["Mug"]
    assert (mug.url, mug.image_url) == (
        f"{SHOP}/mug.html",
        f"{SHOP}/media/catalog/product/m/u/mug.jpg",
    )
    assert (mug.category, mug.tags) == ("Home > Cups/Mugs", ("Home",))
    assert (read.products["Cup"].image_url, read.warnings) == ("", "")
    mug = export(MAGENTO, rows, shop_url=SHOP + "/p/{handle}").products["Mug"]
    assert (mug.url, mug.image_url[:31]) == (f"{SHOP}/p/mug", f"{SHOP}/media/")


@pytest.mark.parametrize(
    ("cells", "outcome"),
    [
        ({"special_price": 12, "special_price_from_date": "10/25/15, 3:34\u202fAM"}, 12),
        ({"special_price": 12, "special_price_to_date": "16.03.15"}, 20),
        ({"product_online": 2}, "disabled"),
        (CHILD, "not visible individually"),
        ({"is_in_stock": 0}, "sold out"),
        ({"qty": "0.0000"}, "sold out"),
        ({"qty": "0.0000", "allow_backorders": 2}, 20),
        ({"qty": 0, "is_in_stock": 0, "use_config_manage_stock": 0}, 20),
        ({"product_type": "bundle"}, "a bundle, whose price depends on what is chosen"),
        ({"product_type": "grouped"}, "a group of products that are sold one by one"),
        ({"product_type": "configurable"}, "a configurable product with no variations in the file"),
    ],
)
def test_magento_row(export, cells, outcome):
    read = export(MAGENTO, [magento("Mug", **cells)])
    assert (read.prices.get("Mug") or read.skipped[2]) == outcome


def test_magento_warns_of_a_status_that_it_does_not_know(export):
    assert (
        "'Deaktiviert'" in export(MAGENTO, [magento("Mug", product_online="Deaktiviert")]).warnings
    )


def test_magento_variations_and_store_views(export):
    rows = [
        magento("S", price=10, is_in_stock=0, **CHILD),
        magento("M", price=15, product_online=2, **CHILD),
        magento("L", price=25, categories="Default Category/Parts", **CHILD),
        configurable("Fleece", "S", "M", "L", "XL", price=1),
        {"sku": "Fleece", "store_view_code": "de", "name": "Vlies"},
        magento("XL", price=30, **CHILD),
        configurable("Top", "XL"),
        configurable("Old", "Hat", product_online=2),
        magento("Hat"),
    ]
    read = export(MAGENTO, rows)
    assert read.prices == {"Fleece": 25, "Top": 30, "Hat": 20}
    fleece = read.products["Fleece"]
    assert (fleece.id, fleece.url) == ("Fleece", f"{SHOP}/fleece.html")
    assert fleece.category == "Home > Cups/Mugs"
    only = "only for the store view 'de'"
    assert read.skipped == {2: "sold out", 3: "disabled", 6: only, 9: "disabled"}


def test_magento_1(table):
    read = table(
        "sku|_store|_attribute_set|_type|_category|name|status|visibility|price|special_price|"
        "special_to_date|url_path|image|qty|is_in_stock|_super_products_sku",
        "t-s||Default|simple||Tee S|1|1|1|||||4|1",
        "t||Default|configurable|Men|Tee|1|4|18|||tee.html|/t/e/tee.jpg|0|1|t-m",
        "||||Men/Shirts|||||||||||t-s",
        "off||Default|simple||Cap|2|4|9|||||4|1",
        "pen||Default|simple||Pen|1|4|9|5|2015-01-31 00:00:00|||4|1",
    )
    assert read.prices == {"Tee": 18, "Pen": 9}
    assert (read.products["Tee"].category, read.skipped) == ("Men > Shirts", {5: "disabled"})


def test_older_wix(table):
    read = table(
        "handleId|fieldType|name|productImageUrl|collection|price|surcharge|visible|discountMode|"
        "discountValue|inventory|cost",
        "a|Product|Rose Soap|1_a~mv2.jpg;1_b~mv2.jpg|Bath;Gifts|9.99||true|PERCENT|15.0|InStock|2",
        "b|Product|Tee|https://img.example.com/t.jpg||20.0||true|AMOUNT|3.0|0",
        "b|Variant|||||-5.0|true|||0",
        "b|Variant|||||-4.0|false|||2",
        "b|Variant|||||2.5|true|||2",
        "c|Product|Cap|||5||false|PERCENT|0.0|InStock",
        "c|Variant||||||true|||2",
        "d|Product|Pen|||5||true|PERCENT|0.0|OutOfStock",
    )
    assert read.prices == {"Rose Soap": 8.49, "Tee": 19.5}
    soap = read.products["Rose Soap"]
    assert soap.image_url == "https://static.wixstatic.com/media/1_a~mv2.jpg"
    assert (soap.url, soap.category) == (f"{SHOP}/product-page/rose-soap", "Bath")
    assert read.products["Tee"].image_url == "https://img.example.com/t.jpg"
    assert read.skipped.keys() == {4, 5, 7, 8, 9}
    assert read.warnings.startswith("Wix exports no links")


def test_newer_wix(table):
    read = table(
        "handle|fieldType|name|visible|plainDescription|categorySlugs|media|price|"
        "strikethroughPrice|inventory|preOrderEnabled",
        "a|PRODUCT|Mug|TRUE|<p>Big.</p>|kitchen;gifts",
        "a|VARIANT||TRUE||||8|12|OUT_OF_STOCK|FALSE",
        "a|VARIANT||TRUE||||9|12|IN_STOCK|FALSE",
        "a|MEDIA|||||1_a~mv2.png",
        "b|PRODUCT|Kite|TRUE||||30||0|TRUE",
        "z|VARIANT||TRUE||||1",
    )
    mug = read.products["Mug"]
    assert read.prices == {"Mug": 9, "Kite": 30}
    assert (mug.description, mug.category) == ("Big.", "kitchen")
    assert mug.image_url == "https://static.wixstatic.com/media/1_a~mv2.png"
    assert read.skipped == {3: "sold out", 7: "a variation whose parent is not in the file"}


@pytest.mark.parametrize(
    ("cells", "outcome"),
    [
        ({"Discount percent": "5.5", "Discount to (yyyy-mm-dd)": "0000-00-00"}, 5.67),
        ({"Discount amount": "1.5", "Discount percent": "0"}, 4.5),
        ({"Discount amount": "1.5", "Discount to (yyyy-mm-dd)": "2018-12-31"}, 6),
        ({"Price tax included": "7.20"}, 7.2),
        ({"Active (0/1)": 0}, "not published"),
        ({"Visibility": "none"}, "hidden"),
        ({"Available for order (0 = No, 1 = Yes)": 0}, "not for sale"),
        ({"Quantity": 0, "Out of stock action": 2}, "sold out"),
        ({"Quantity": 0, "Action when out of stock": 1}, 6),
        ({"Quantity": 0, "Out of stock": 1}, 6),
        ({"Out of stock": 2, "Expiration date": "2018-01-01", "Base price": 60}, 6),
    ],
)
def test_prestashop_row(export, cells, outcome):
    row = {"Product ID": 7, "Active (0/1)": 1, "Name *": "Tea", "Price tax excluded": "6.00"}
    row |= {"Unit price": 60, "Visibility": "both", "Categories (x,y,z...)": "Home,3,Home/Tea"}
    row |= {"Image URLs (x,y,z...)": f"{SHOP}/1.jpg,{SHOP}/2.jpg"} | cells
    read = export("|".join(row), [row], ";")
    assert (read.prices.get("Tea") or read.skipped[2]) == outcome
    for tea in read.products.values():
        assert (tea.category, tea.image_url) == ("Tea", f"{SHOP}/1.jpg")
        assert tea.url == f"{SHOP}/index.php?controller=product&id_product=7"
        assert ("exclude tax" in read.warnings) == ("Price tax included" not in cells)
        assert "not read" not in read.warnings


@pytest.mark.parametrize(
    "prices", ["Price (tax excl.)|Price (tax incl.)", "Base price|Final price"]
)
def test_prestashop_product_list(table, prices):
    header = f"ID|Name|Reference|{prices}|Quantity|Status"
    read = table(header, "1|Tea|a|5.000000|$6.00|3|1", "2|Pot|b|5|6|3|0", delimiter=";")
    assert (read.prices, read.skipped) == ({"Tea": 6}, {3: "not published"})


def test_etsy(table):
    read = table(
        "TITLE|PRICE|CURRENCY_CODE|QUANTITY|TAGS|MATERIALS|IMAGE1|IMAGE2|SKU|LISTING_ID",
        f"Ring|18|GBP|2|gift_for_her,boho|silver|{SHOP}/1.jpg|{SHOP}/2.jpg|A",
        "Pin|4|GBP|2|||||A",
        "Hoop|9|GBP|2|||||A|123",
        "Bead|9|GBP|0",
    )
    ring = read.products["Ring"]
    assert (ring.image_url, ring.currency) == (f"{SHOP}/1.jpg", "GBP")
    assert ring.tags == ("gift for her", "boho", "silver")
    assert read.products["Hoop"].url == "https://www.etsy.com/listing/123"
    assert read.skipped == {5: "sold out"}
    assert "2 of 3 products link only to the shop's home page" in read.warnings


def test_meta(table):
    read = table(
        "id|title|availability|price|link|image[0].url|quantity_to_sell_on_facebook|status|"
        "visibility|age_group|shipping",
        f"1|Tee|in stock|9 USD|/1|{SHOP}/1.jpg|3|active|published|teen|"
        "US::Ground:4,50 USD; CA::Air:15.99 USD;",
        "2|Cap|in stock|9 USD|/2||0",
        "3|Pen|in stock|9 USD|/3||3|archived",
        "4|Ink|in stock|9 USD|/4||3||staging",
        "5|Mug|mark_as_sold|9 USD|/5",
    )
    tee = read.products["Tee"]
    assert [(way.country, float(way.cost)) for way in tee.shipping] == [("US", 4.5), ("CA", 15.99)]
    assert (tee.image_url, tee.age_group, read.warnings) == (f"{SHOP}/1.jpg", "adult", "")
    assert read.skipped == {3: "sold out", 4: "archived", 5: "staging", 6: "sold out"}


def test_current_bigcommerce(table):
    read = table(
        "Item|ID|Name|Type|Inventory Tracking|Current Stock|Price|Retail Price|Sale Price|"
        "Categories|Product URL|Is Visible|Internal Image URL (Export)|Image is Thumbnail",
        "Product|1|Tee|physical|variant|0|30|40|25|18;24|/tee/|TRUE",
        "Variant|7||||0|10",
        "Variant|8||||3",
        "Variant|9||||3|28",
        f"Image|5|||||||||||{SHOP}/back.jpg|FALSE",
        f"Image|6|||||||||||{SHOP}/front.jpg|TRUE",
        "Product|2|Mug|physical|none|0|12|0|0||/mug/|TRUE",
        "Product|3|Cap|physical|product|0|12|0|0||/cap/|TRUE",
        "Variant|10||||9",
        "Product|4|Pen|physical|none|0|12|0|0||/pen/|FALSE",
    )
    tee = read.products["Tee"]
    assert read.prices == {"Tee": 25, "Mug": 12}
    assert (tee.id, tee.url, tee.image_url) == ("1", f"{SHOP}/tee/", f"{SHOP}/front.jpg")
    assert (tee.category, tee.tags, read.warnings) == ("", (), "")
    assert read.skipped == {3: "sold out", 9: "sold out", 10: "sold out", 11: "not published"}


def test_bigcommerce_bulk_edit(table):
    read = table(
        "Item Type|Product Name|Product Code/SKU|Price|Allow Purchases?|Product Visible?|"
        "Product Availability|Track Inventory|Current Stock Level|Category|Product Image File - 1",
        "Product|Tee|T|20|Y|Y|Ships in 2 days|by option|0|Sale;Men/Tops\\/Tees|q/239/tee.jpg",
        "  SKU|[RB]Size=S,[CS]Color=Red:#f00|T-S||||||4",
        "  SKU|[RB]Size=M,[CS]Color=Red:#f00|T-M||||||4",
        "  SKU|[RB]Size=L,[CS]Color=Red:#f00|T-L||||||0",
        "  Rule||T-S|[FIXED]5|N|Y",
        "  Rule|[RB]Size=M,[RB]Size=L||[ADD]4|Y|Y",
        "  Rule|[CS]Color=Red||[REMOVE]50%|Y|Y",
        "  Rule|[RB]Size=M,[CS]Color=Blue||[ADD]100|Y|Y",
        "Product|Mug|M|9|N|Y||none|0",
    )
    tee = read.products["Tee"]
    assert (read.prices, tee.category) == ({"Tee": 12}, "Men > Tops/Tees")
    assert tee.image_url == f"{SHOP}/product_images/q/239/tee.jpg"
    assert read.skipped == {3: "not for sale", 5: "sold out", 10: "not for sale"}


def test_bigcommerce_default_template(export):
    row = {"Product Type": "P", "Name": "Mug", "Retail Price": 20, "Calculated Price": 12}
    row |= {"Product Visible": "Y", "Product Inventoried": "N", "Stock Level": 0}
    row |= {"Category Details": "Category Name: Mugs, Category Path: Home/Mugs"}
    row |= {"Images": f"Product Image URL: {SHOP}/1.jpg|Product Image URL: {SHOP}/2.jpg"}
    read = export("|".join(row), [row, row | {"Name": "Cup", "Product Inventoried": "Y"}])
    mug = read.products["Mug"]
    assert (mug.price, mug.category, mug.image_url) == (12, "Home > Mugs", f"{SHOP}/1.jpg")
    assert read.skipped == {3: "sold out"}


def test_square(table):
    read = table(
        "Token|Item Name|Variation Name|Description|Categories|Permalink|"
        "Square Online Item Visibility|Price|Online Sale Price|Archived|Enabled Town|"
        "Current Quantity Town|Enabled Mall|Current Quantity Mall|Price Mall",
        f"A1|Tee|S|Soft.|Tops ({'A' * 24})|tee|visible|10||N|Y|0|N|5",
        "A2|Tee|M|||||20|15|N|Y|0|Y|2|21",
        "B|Mug|Regular||||visible|8||N|Y||Y",
        "C|Cap|Regular||||hidden|8||N",
        "D|Pen|Regular||||unavailable|8||N",
        "E|Ink|Regular||||visible|8||Y",
        "F|Tip|Regular||||visible|variable||N",
        shop_url=SHOP + "/product/{handle}",
    )
    tee = read.products["Tee"]
    assert read.prices == {"Tee": 15, "Mug": 8}
    assert (tee.description, tee.category, tee.url) == ("Soft.", "Tops", f"{SHOP}/product/tee")
    reasons = ["sold out", "hidden", "not for sale", "archived", "its price is set at the till"]
    assert list(read.skipped.values()) == reasons
    assert "not read: 'Price Mall' (a price?)." in read.warnings


@pytest.mark.parametrize(
    "quantity", ["Variant Inventory Qty", "Variant inventory quantity", "Inventory quantity"]
)
def test_shopify_quantities(table, quantity):
    header = f"Handle|Title|Variant inventory tracker|{quantity}|Variant price"
    assert table(header, "a|A|shopify|0|5", "b|B|shopify|1|5").prices == {"B": 5}


def test_shopify_age_groups_come_with_a_note(table):
    header = "URL handle|Title|Price|Google Shopping / Age group"
    read = table(header, "a|A|5|Adult (13+ years old)", "b|B|5|Infant (3-12 months old)")
    assert [product.age_group for product in read.products.values()] == ["adult", "infant"]


def test_shopify_without_quantities_says_so(table):
    read = table("Handle|Title|Variant Inventory Tracker|Variant Price", "a|A|shopify|5")
    assert "sold-out products are offered" in read.warnings

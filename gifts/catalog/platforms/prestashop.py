"""PrestaShop's files: the layout that it imports, and the export of its product list."""

from urllib.parse import quote

from ..rows import Row
from ..values import flag, listed
from .base import Platform, file_under, levels, whole

UNTAXED = "The prices exclude tax, so a shopper may pay more than a card says."


class PrestaShop(Platform):
    """One row for each product. Its "unit price" is that of a kilo or a litre, and is not read."""

    name = "PrestaShop export"
    marks = ("active_0_1", "url_rewritten", "rewritten_url", "categories_x_y_z",
             "price_tax_excl reference", "price_tax_excluded reference",
             "price_tax_excluded tax_rules_id", "base_price final_price reference")  # fmt: skip
    columns = """
        sku reference
        published active_0_1 status
        orderable available_for_order*
        product_type categories*
        price price_tax_incl* final_price
        regular_price price_tax_excl*
        tax_rule tax_rule*_id
        discount discount_amount
        discount_percent discount_percent
        sale_starts discount_from*
        sale_ends discount_to*
        backorders out_of_stock_action action_when_out_of_stock out_of_stock
        short_description summary
        tags tags*
        gtin ean_13
        handle url_rewritten rewritten_url
        image_link image_urls*
    """
    # The expiration date is that of a download.
    ignored = """unit_price base_price price_per_unit unit_for_* wholesale_price cost_price on_sale*
        expiration_date* minimal_quantity low_stock_* *when_the_quantity_* additional_shipping_cost
        text_when_* label_when_* delivery_time_* product_availab* show_price* available_online_only*
        advanced_stock_management depends_on_stock"""

    def variants(self, rows: list[Row]) -> list[Row]:
        for cells in (row.cells for row in rows):
            if not cells["price"] and whole(cells["tax_rule"]) != "0":
                self.warnings.add(UNTAXED)
            if cells["visibility"].lower() in ("none", "nowhere"):
                cells["status"] = "hidden"
            if flag(cells["orderable"]) is False:
                cells["status"] = "not for sale"
            cells["visibility"] = ""
            # 2 means the shop's own setting, which by default refuses the order.
            cells["backorders"] = "yes" * (whole(cells["backorders"]) == "1")
            for field in ("sale_starts", "sale_ends"):
                cells[field] = "" if cells[field].startswith("0000") else cells[field]
            paths = map(levels, listed(cells["product_type"]))
            file_under(cells, (" > ".join(path[path[0] == "Home" :]) for path in paths))
            if id := whole(cells["id"]):  # It leads to the product whatever the shop's URL scheme.
                cells["id"], cells["page"] = (
                    id,
                    f"index.php?controller=product&id_product={quote(id)}",
                )
        return rows

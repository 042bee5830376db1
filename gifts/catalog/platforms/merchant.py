"""Google Merchant feeds, and Meta's, which follow them. Their fields are the common ones."""

from ..rows import Cells
from .base import Platform


class Merchant(Platform):
    name = "Google Merchant feed"
    ignored = """availability_date cost_of_goods_sold auto_pricing_min_price unit_pricing_*
        promotion_id custom_label_* tax tax_*"""

    @classmethod
    def fits(cls, first: Cells) -> bool:
        return {"id", "link", "image_link", "availability"} <= first.keys()


class Meta(Merchant):
    name = "Meta catalog feed"
    marks = ("quantity_to_sell_on_facebook", "quantity_to_sell_on_fb", "fb_product_category")
    ignored = f"{Merchant.ignored} offer_disclaimer* unit_price"

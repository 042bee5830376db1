"""What each shop platform's export means, put in the terms of a Google Merchant feed."""

from collections.abc import Iterable

from ..names import bare
from ..rows import Cells
from .base import Platform
from .bigcommerce import BigCommerce
from .etsy import Etsy
from .magento import Magento
from .merchant import Merchant, Meta
from .prestashop import PrestaShop
from .shopify import Shopify
from .square import Square
from .wix import Wix
from .woocommerce import WooCommerce

__all__ = ["Platform", "fitting", "marked_by"]

_MARKS = [
    ({bare(name) for name in mark.split()}, platform)
    for platform in (Magento, Wix, PrestaShop, BigCommerce, Square, Etsy, Meta)
    for mark in platform.marks
]


def marked_by(names: Iterable[str]) -> type[Platform] | None:
    """The platform whose own column names these are, if any."""
    found = set(map(bare, names))
    return next((platform for mark, platform in _MARKS if mark <= found), None)


def fitting(first: Cells) -> type[Platform]:
    """The platform of a file that uses the common column names, judged by its first row."""
    return next((each for each in (WooCommerce, Shopify, Merchant) if each.fits(first)), Platform)

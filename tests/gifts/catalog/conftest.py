from pathlib import Path

import pytest

from phasegate.gifts.catalog import Skipped, read_catalog


@pytest.fixture
def files():
    return Path(__file__).parent / "files"


@pytest.fixture
def read(tmp_path):
    """Read a path, or content saved under `name`, as (products, {row: reason})."""

    def read(source, name="shop.csv", **options):
        if not isinstance(source, Path):
            content, source = source, tmp_path / name
            source.write_bytes(content.encode() if isinstance(content, str) else content)
        options = {"shop_url": "https://shop.example.com", "currency": "USD"} | options
        entries = list(read_catalog(source, **options))
        skipped = {e.row: e.reason for e in entries if isinstance(e, Skipped)}
        return [e for e in entries if not isinstance(e, Skipped)], skipped

    return read


@pytest.fixture
def one(read):
    """The product that a row with these cells gives, or the reason why it is skipped."""

    def one(cells, **options):
        cells = {"title": "Mug", "price": "10"} | cells
        products, skipped = read("\t".join(cells) + "\n" + "\t".join(cells.values()), **options)
        return products[0] if products else skipped[2]

    return one

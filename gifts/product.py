"""What a shop sells, and what it is asked."""

from datetime import date, datetime
from decimal import Decimal

from pydantic import BaseModel, ConfigDict, Field


class Shipping(BaseModel):
    """One way to deliver a product. None means that the catalog does not say."""

    model_config = ConfigDict(frozen=True)

    country: str | None = None  # ISO 3166 alpha-2.
    cost: Decimal | None = None  # In the product's currency.
    days: int | None = None  # Handling and transit, at the longest.


class Product(BaseModel):
    """One item that a shop sells.

    Attributes:
        id: The shop's identifier for it.
        currency: The ISO 4217 code of the price, such as "USD".
        url: Where to buy it.
        category: From broad to narrow: "outdoors > camping".
        gtin: Its barcode number, by which the same product is recognised in two shops.
        gender: "male", "female" or "".
        age_group: "newborn", "infant", "toddler", "kids", "adult" or "".
        adult: True if the catalog says that it is for adults only.
        shipping: The ways to deliver it, each with a `country`, a `cost` and `days`. Empty when the
            catalog says nothing of delivery.
        valid_until: When a sale begins or ends, or the listing expires.
    """

    model_config = ConfigDict(frozen=True)

    id: str
    title: str
    description: str = ""
    price: Decimal = Field(gt=0)
    currency: str = Field(pattern="^[A-Z]{3}$")
    url: str = Field(pattern=r"^(?i:https?)://\S+$")
    image_url: str = Field(default="", pattern=r"^((?i:https?)://\S+)?$")
    category: str = ""
    tags: tuple[str, ...] = ()
    brand: str = ""
    gtin: str = ""
    gender: str = ""
    age_group: str = ""
    adult: bool = False
    in_stock: bool = True
    shipping: tuple[Shipping, ...] = ()
    valid_until: datetime | None = None


class Profile(BaseModel):
    """A gift request: who the gift is for, and what it must satisfy.

    Attributes:
        gender: "male" or "female".
        avoid: Things that the recipient dislikes or already has.
        colour: A colour that is preferred.
        lowest_price: The least that the shopper would like to spend.
        currency: The budget's ISO 4217 code, such as "USD".
        country: Where the gift goes, as an ISO 3166 alpha-2 code such as "US".
    """

    recipient: str | None = None
    relationship: str | None = None
    age: int | None = None
    gender: str | None = None
    interests: list[str] = []
    avoid: list[str] = []
    occasion: str | None = None
    needed_by: date | None = None
    budget: Decimal | None = None
    currency: str | None = None
    country: str | None = None
    colour: str | None = None
    lowest_price: Decimal | None = None

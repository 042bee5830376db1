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
    model_config = ConfigDict(frozen=True)

    id: str
    title: str
    description: str = ""
    price: Decimal = Field(gt=0)
    currency: str = Field(pattern="^[A-Z]{3}$")
    url: str = Field(pattern=r"^(?i:https?)://\S+$")
    image_url: str = Field(default="", pattern=r"^((?i:https?)://\S+)?$")
    category: str = ""  # Broad to narrow: "outdoors > camping".
    tags: tuple[str, ...] = ()
    brand: str = ""
    gtin: str = ""
    gender: str = ""  # "male", "female" or "".
    age_group: str = ""  # "newborn", "infant", "toddler", "kids", "adult" or "".
    adult: bool = False  # The catalog says that it is for adults only.
    in_stock: bool = True
    shipping: tuple[Shipping, ...] = ()  # Empty when the catalog says nothing of delivery.
    valid_until: datetime | None = None  # When a sale begins or ends, or the listing expires.


class Profile(BaseModel):
    """Who the gift is for, and what it must satisfy."""

    recipient: str | None = None
    relationship: str | None = None
    age: int | None = None
    gender: str | None = None  # "male" or "female".
    interests: list[str] = []
    avoid: list[str] = []
    occasion: str | None = None
    needed_by: date | None = None
    budget: Decimal | None = None
    currency: str | None = None  # ISO 4217.
    country: str | None = None  # ISO 3166 alpha-2.

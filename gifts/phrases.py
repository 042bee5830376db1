"""The short phrases that the tools take, such as interests and search terms."""

from typing import Annotated

from pydantic import Field, StringConstraints

Phrase = Annotated[str, StringConstraints(strip_whitespace=True, max_length=80)]
Phrases = Annotated[list[Phrase], Field(max_length=20)]

# As a model is shown them. The limits stop it from writing without end under an enforced schema.
PHRASES = {"type": "array", "items": {"type": "string", "maxLength": 40}, "maxItems": 6}

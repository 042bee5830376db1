"""The widget's colours and words: the defaults, and what an owner puts in their place."""

import re
import tomllib
from collections.abc import Mapping
from dataclasses import dataclass, field
from difflib import get_close_matches
from importlib.resources import files

WORDS: dict[str, str] = tomllib.loads((files(__package__) / "words.toml").read_text("utf-8"))
COLOURS = {"accent": "--accent", "background": "--page", "card": "--paper", "text": "--ink"}
DARK = 0.179  # Below this luminance, white text has more contrast than black.


@dataclass(frozen=True)
class Look:
    """The colours and words that differ from the defaults, by name."""

    colours: Mapping[str, str] = field(default_factory=dict)
    words: Mapping[str, str] = field(default_factory=dict)

    def __post_init__(self) -> None:
        for kind, given, known in ("colour", self.colours, COLOURS), ("word", self.words, WORDS):
            for name in given.keys() - known.keys():
                names = ", ".join(get_close_matches(name, known) or known)
                raise ValueError(f"The widget has no {kind} named {name!r}. Try: {names}.")
        for name, colour in self.colours.items():
            if not re.fullmatch(r"#([\da-fA-F]{3}){1,2}", colour):
                raise ValueError(f"Write the colour {name} as in '#1f6f54', not {colour!r}.")
        for name, text in self.words.items():
            if WORDS[name] and not text.strip():
                raise ValueError(f"The word {name} cannot be empty.")

    def word(self, name: str) -> str:
        return self.words.get(name, WORDS[name])

    def css(self) -> str:
        """The declarations that set these colours, and suit the other colours to them."""
        if not (colours := self.colours):
            return ""
        # A shop's colours go with one background, so the widget no longer follows dark mode.
        surface = colours.get("background") or colours.get("card")
        dark = _is_dark(surface) if surface else not _is_dark(colours.get("text", "#000"))
        rules = {
            "color-scheme": f"{'dark' if dark else 'light'} !important",
            "--page": "light-dark(#f7f7f7, #161616)",
            "--paper": "light-dark(#fff, color-mix(in srgb, #fff 7%, var(--page)))",
            "--soft": "color-mix(in srgb, var(--ink) 72%, var(--paper))",
            "--edge": "color-mix(in srgb, var(--ink) 52%, var(--paper))",
            "--line": "color-mix(in srgb, var(--ink) 14%, var(--paper))",
            **{COLOURS[name]: colour for name, colour in colours.items()},
        }
        if "accent" in colours:
            rules["--on-accent"] = "#fff" if _is_dark(colours["accent"]) else "#000"
        return "".join(f"{name}: {value}; " for name, value in rules.items())


def _is_dark(colour: str) -> bool:
    """By WCAG's relative luminance."""
    digits = colour[1:] if len(colour) == 7 else "".join(2 * digit for digit in colour[1:])
    parts = [byte / 255 for byte in bytes.fromhex(digits)]
    red, green, blue = (p / 12.92 if p <= 0.04045 else ((p + 0.055) / 1.055) ** 2.4 for p in parts)
    return 0.2126 * red + 0.7152 * green + 0.0722 * blue < DARK

"""How well a product suits an interest: by what it is, far more than by what it mentions."""

import re
from collections.abc import Iterator

from .knowledge import Phrases, Topic, Want, nouns, themes
from .knowledge import topic as pastime
from .listing import Listing
from .words import holds, listed, stems

SURE = 0.7  # Worth a card.
LIKELY = 0.55  # Worth a card if its interest has no better.
FAIR = 0.4  # Worth a card only to make up three. Anything less is unrelated.


def relevance(item: Listing, want: Want) -> float:
    unrelated = _perishable(item, want.topic) or _in_another_sense(item, want.topic)
    score = 0 if unrelated else suits(item, want.topic)
    for detail in want.details if score else ():
        score *= _detail(item, detail, want.topic)
    if score and _for_another(item, want.topic):
        score *= 0.75
    score *= 0.85 if want.suggested else 1
    return score if score >= FAIR else 0


def suits(item: Listing, topic: Topic) -> float:
    """Score a product for a topic. The strongest evidence counts in full, and the rest a little."""
    if holds(item.name, topic.unless):
        return 0
    signs = [*_as_kind(item, topic), *_as_related(item, topic), *_as_theme(item, topic)]
    signs.sort(reverse=True)
    score = signs[0] + 0.15 * sum(signs[1:3]) if signs else 0
    return 0 if 0 < score < SURE and holds(item.description, topic.unless) else score


def _as_kind(item: Listing, topic: Topic) -> Iterator[float]:
    titled = bool(item.heads & topic.kinds)
    in_passing = not titled and holds(item.title, topic.kinds)
    if in_passing and item.kind:
        return  # A "TV Stand" is no television, even when it is filed among them.
    if titled:
        yield 0.75 if _filed_elsewhere(item, topic) else 0.9
    agrees = titled or not (item.kind or in_passing)
    if item.category.leaf & topic.kinds:
        yield 0.85 if agrees else 0.6
    elif (item.category.levels | item.tags) & topic.kinds:
        yield 0.75 if agrees else 0.5
    elif in_passing and not item.category.leaf & nouns():
        # "Guitar Maestro": nothing says that it is anything else.
        yield 0.6 if holds(item.description, topic.kinds) else 0.45
    elif agrees and holds(item.description, item.category.shared & topic.kinds):
        yield 0.6


def _filed_elsewhere(item: Listing, topic: Topic) -> bool:
    """Whether the category contradicts the title, as for a "watch" that is filed under shirts."""
    filed = item.category.leaf & nouns()
    return bool(filed) and filed.isdisjoint(topic.kinds | topic.named | topic.also | item.heads)


def _as_related(item: Listing, topic: Topic) -> Iterator[float]:
    kinds = item.heads if item.kind else item.heads | item.category.leaf
    will_do = kinds & topic.also
    if not (will_do or kinds & topic.named):
        return
    if holds(item.labels, topic.names):
        yield 0.85 if item.kind or topic.themes else 0.6
    elif holds(item.description, topic.names):
        yield 0.8 if will_do else 0.6
    elif holds(item.labels, topic.hints):
        yield 0.7
    elif will_do:
        yield 0.55


def _as_theme(item: Listing, topic: Topic) -> Iterator[float]:
    if not topic.themes:
        return
    if holds(item.category.sole, topic.themes):
        yield 0.9
    elif item.tags & topic.themes:
        yield 0.75
    elif holds(item.category.text, topic.themes):
        yield 0.6
    if holds(item.title, topic.themes):
        yield 0.8
    elif not topic.known and _holds_stem(item, topic.themes):
        yield 0.45
    if _made_for(item.description, topic.themes):
        # A sofa "for movie nights" is known to be something else, so this can only support.
        yield 0.3 if topic.known and item.kind else 0.45


def _detail(item: Listing, detail: Topic, main: Topic) -> float:
    if suits(item, detail) >= SURE or holds(item.labels, detail.hints):
        return 1.1
    if holds(item.description, detail.hints):
        return 0.95
    if main.exact:
        return 0
    return 0.8 if main.themes and (detail.themes or not detail.known) else 0.7


def _perishable(item: Listing, topic: Topic) -> bool:
    """Fresh food is a gift for those who ask for food: a keen griller gets no raw meat."""
    pastime = topic.known and topic.themes and not topic.edible
    return bool(pastime and item.category.leaf & listed("perishables"))


def _in_another_sense(item: Listing, topic: Topic) -> bool:
    """Whether only a word ties it to the topic, while the shop files it under another pastime.

    A headset among "Bicycle parts" is a bearing, and a drum among "Car parts" is a brake.
    """
    shelf, kinds = item.category.text, item.heads & (topic.kinds | topic.also)
    if not kinds or holds(shelf, topic.hints | topic.kinds):
        return False
    if holds(f"{item.labels} | {item.description}", topic.hints - item.heads):
        return False
    if holds(shelf, listed("spares")):
        return True
    others = [pastime(theme) for theme in themes() if holds(shelf, [theme])]
    belongs = any(kinds & (each.kinds | each.also | each.named) for each in others)
    # A product that was asked for by name is taken at its word: a hammock, filed under gardening.
    return bool(others) and not belongs and kinds.isdisjoint(topic.names)


def _for_another(item: Listing, topic: Topic) -> bool:
    """Whether it is meant for something else: a "Travel Pillow" is poor home decor."""
    if holds(item.category.text, listed("pets")) and not topic.pet:
        return True
    return not (themes().isdisjoint(item.title.split()) or holds(item.title, topic.hints))


def _holds_stem(item: Listing, names: Phrases) -> bool:
    """Whether the title has another form of the word. "Bowl" does not count for "bowling"."""
    words = (word for word in item.title.split() if word not in nouns() and word not in item.heads)
    return holds(stems(" ".join(words)), map(stems, names))


def _made_for(description: str, names: Phrases) -> bool:
    """Whether it says "for falconry" or "falconry fans", and does not just use the word."""
    return any(
        re.search(rf"\bfor (\w+ ){{0,3}}{theme}\b|\b{theme} (lover|fan|enthusiast)\b", description)
        for theme in names
        if theme in description
    )

"""A run as a line of an operator's list, and the words by which a search finds it."""

import re
import unicodedata
from dataclasses import dataclass

from ...models import Message
from ..decisions import DECIDABLE
from ..fold import Fold

LONGEST_LINE = 200  # Characters.
LONGEST_WORDS = 20_000  # Characters. Of a longer conversation, the middle is not searched.
# Thai, Lao, Burmese, Khmer, Japanese and Chinese have no spaces, so each character is a word.
_UNSPACED = "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff"
_WORD = re.compile(f"[{_UNSPACED}]|[^\\W_{_UNSPACED}]+")
_ACCENTS = dict.fromkeys(range(0x300, 0x370))


@dataclass(frozen=True, slots=True)
class Entry:
    """One run in a list, with its secrets masked."""

    id: str
    workflow: str
    status: str
    phase: str
    owner: str | None
    created: float
    request: str  # The user's first message.
    latest: str  # Their last, if they have written again.
    kinds: tuple[str, ...]  # What it needs a person for: some of `DECIDABLE`, and "paused".
    needs: str  # The descriptions of those.


def entry(fold: Fold) -> Entry:
    """What only the run's owner can settle is no operator's work, and is left out of `kinds`."""
    work: list[tuple[str, str]] = [
        (each.kind, each.description)
        for each in fold.pending
        if each.kind in DECIDABLE and each.approver != "owner"
    ]
    work += [("paused", fold.pause)] if fold.pause else []
    said = _said(fold)
    # Before the first message there may be a history, or the talk of the run that it follows.
    first = next((each for each in reversed(said) if each.content == fold.request), said[0])

    def line(text: str) -> str:
        return " ".join(fold.mask.text(text).split())[:LONGEST_LINE]

    return Entry(
        id=fold.id,
        workflow=fold.workflow,
        status=fold.status,
        phase=fold.visit.phase,
        owner=fold.owner,
        created=fold.created,
        request=line(_text(first)),
        latest="" if said[-1] is first else line(_text(said[-1])),
        kinds=tuple(dict.fromkeys(kind for kind, _ in work)),
        needs=line(" ".join(description for _, description in work[:10])),
    )


def words_of(fold: Fold) -> str:
    """The run's id, owner and labels, and all that its user wrote, in the form of `terms`."""
    labels = [f"{name}={value}" for name, value in fold.mask.data(fold.labels).items()]
    said = [fold.mask.text(_text(each)) for each in _said(fold)]
    words = "".join(terms(" ".join([fold.id, fold.owner or "", *labels, *said])))
    if len(words) > LONGEST_WORDS:
        words = f"{words[: LONGEST_WORDS // 2]} {words[-LONGEST_WORDS // 2 :]}"
    return f"{words} "


def terms(text: str) -> list[str]:
    """The text split at its spaces, less case, accents and punctuation: "Café A-17" gives " cafe"
    and " a 17". The space in front lets a term match only at the start of a word.
    """
    plain = unicodedata.normalize("NFKD", text).casefold().translate(_ACCENTS)
    words = (_WORD.findall(part) for part in dict.fromkeys(plain.split()))
    return [f" {' '.join(each)}" for each in words if each]


def _said(fold: Fold) -> list[Message]:
    return [each for each in fold.progress.conversation.messages if each.role == "user"]


def _text(message: Message) -> str:
    return " ".join([message.content, *(file.name or "file" for file in message.files)])

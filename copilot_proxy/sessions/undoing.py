"""Notices a suggestion that is accepted and undone, from the editor's requests alone."""

from collections import deque
from typing import NamedTuple

PLACE_LENGTH = 200  # characters before the cursor, by which a place is known
NUM_KEPT = 32
MOST_UNDONE = 2  # the first undo may have been a slip


class _Offer(NamedTuple):
    place: str
    text: str


class UndoneSuggestions:
    """A suggestion was accepted if the next request has all of it, and undone if it goes again."""

    def __init__(self) -> None:
        self._latest: _Offer | None = None
        self._accepted: deque[str] = deque(maxlen=NUM_KEPT)  # places
        self._undone: deque[str] = deque(maxlen=NUM_KEPT)

    def note_offer(self, prefix: str, text: str) -> None:
        self._latest = _Offer(prefix[-PLACE_LENGTH:], text) if text else None

    def note_request(self, prefix: str) -> None:
        offer, self._latest = self._latest, None
        if offer and prefix.endswith(offer.place + offer.text):
            self._accepted.append(offer.place)
        elif (place := prefix[-PLACE_LENGTH:]) in self._accepted:
            self._accepted.remove(place)
            self._undone.append(place)

    def is_unwanted_at(self, prefix: str) -> bool:
        return self._undone.count(prefix[-PLACE_LENGTH:]) >= MOST_UNDONE

"""A short bicycle handbook on a workshop's site. Each search covers all that the one before it does."""

import re
from typing import Any

Row = dict[str, Any]
MAX_ROWS = 2
_COMMON = (
    "the and for how what when should with your that this any after often bike bicycle chapter book site"
)

OPEN_CHAPTER = 2

BOOK = {
    "ch1-s1": "Tyre pressure: pump road tyres to 90 psi and mountain tyres to 30 psi.",
    "ch1-s2": "Punctures: sand the tube, spread glue, and wait 5 minutes before pressing on the patch.",
    "ch1-s3": "Storage: hang a spare tube away from sunlight.",
    "ch2-s1": "Brake pads: replace a pad that has worn below 2 mm.",
    "ch2-s2": "Squealing: clean the rim with alcohol, then angle the pad inward.",
    "ch2-s3": "Brake cables: replace a frayed cable at once, and tighten its bolt to 6 Nm.",
    "ch3-s1": "Chain oil: oil the chain every 200 km and after rain.",
    "ch3-s2": "Skipping gears: turn the barrel adjuster a quarter turn at a time.",
    "ch3-s3": "Chain cleaning: use citrus degreaser, never petrol.",
    "ch4-s1": "Saddle height: with your heel on the pedal, your leg should be straight.",
    "ch4-s2": "Helmets: replace a helmet after any crash, or after 7 years.",
    "ch4-s3": "Lights: white at the front, red at the back.",
}

SITE = {
    "site-hours": "Opening hours: the workshop is open on Tuesday and Saturday.",
    "site-membership": "Membership: the fee to join as a member is $35 a year.",
    "site-classes": "Classes: a brake repair class runs every Thursday.",
    "site-donations": "Donations: to donate a used bike, leave it at the side gate.",
}


def search_chapter(query: str) -> list[Row]:
    """Search only the open chapter. Not for other chapters."""
    return _search(query, _chapter(OPEN_CHAPTER))


def search_book(query: str) -> list[Row]:
    """Search every chapter of the handbook. Not for workshop information."""
    return _search(query, BOOK)


def search_site(query: str) -> list[Row]:
    """Search the whole site. Only for workshop information, or when asked to."""
    return _search(query, BOOK | SITE)


def read_chapter(number: int) -> list[Row]:
    """Read a whole chapter, to summarise it. Not for finding one fact."""
    if not (pages := _chapter(number)):
        raise ValueError(f"there is no chapter {number}")
    return [{"source": source, "text": text} for source, text in pages.items()]


def publish_page(text: str) -> Row:
    """Publish a page on the site. Editors only."""
    return {"published": text}


def _chapter(number: int) -> dict[str, str]:
    return {source: text for source, text in BOOK.items() if source.startswith(f"ch{number}-")}


def _search(query: str, pages: dict[str, str]) -> list[Row]:
    hits = {source: len(_stems(query) & _stems(text)) for source, text in pages.items()}
    found = sorted((source for source in pages if hits[source]), key=lambda source: -hits[source])
    return [{"source": source, "text": pages[source]} for source in found[:MAX_ROWS]]


def _stems(text: str) -> set[str]:
    words = set(re.findall(r"[a-z]{3,}", text.lower().replace("tire", "tyre"))) - set(_COMMON.split())
    return {word.removesuffix("s")[:5] for word in words}

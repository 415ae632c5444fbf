"""Detects texts in different languages, for which term overlap is meaningless."""

import re
import unicodedata
from collections import Counter

_SAMPLE_CHARACTERS = 600
_WORD = re.compile(r"[^\W\d_]+")
# Frequent words that belong to one of these languages alone.
_MARKER_WORDS = {
    "English": "the and of is are you your with for that this it be",
    "French": "le les des une est sont et vous pour dans pas avec votre",
    "Spanish": "el los las y usted puede pero su tiene",
    "Portuguese": "não uma são você em com pode seu",
    "Italian": "che gli sono della è di può",
    "German": "der das und ist nicht sie für mit ein werden",
    "Dutch": "het een niet van zijn voor kunt",
}
_LANGUAGE_BY_WORD = {word: language for language, words in _MARKER_WORDS.items() for word in words.split()}


def are_different_languages(first_text: str, second_text: str) -> bool:
    return _detect_language(first_text) != _detect_language(second_text)


def _detect_language(text: str) -> str:
    """Return the script's name or, for Latin script, the language. JSON and keyword lists count as English."""
    words = _WORD.findall(text[:_SAMPLE_CHARACTERS].casefold())
    # Any text may quote Latin names, so a third of its words in another script is enough.
    scripts = Counter(_get_script(word[0]) for word in words if not word.isascii())
    del scripts["LATIN"]
    if 3 * scripts.total() > len(words):
        return scripts.most_common(1)[0][0]
    marker_counts = Counter(filter(None, map(_LANGUAGE_BY_WORD.get, words)))
    language, count = max(marker_counts.items(), key=lambda entry: entry[1], default=("English", 0))
    return language if count > 1 else "English"


def _get_script(character: str) -> str:
    name = unicodedata.name(character, "").partition(" ")[0]
    return "CJK" if name in ("HIRAGANA", "KATAKANA") else name

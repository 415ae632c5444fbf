"""Splits text into the `local` judge's terms, several times faster, by caching the terms of each word."""

import re
from collections.abc import Iterable
from functools import lru_cache
from itertools import chain

from streamproc.evaluation.evaluators.lexical.tokenizer import extract_terms, normalize_text

_MAX_CACHED_WORD_BYTES = 40
_MAX_WORD_BYTES = 256  # the tokenizer has a cache of its own, which a longer word could bloat
_PLACEHOLDER_NUMBER = re.compile(r"_\d+\]")
_PUNCTUATION_TO_SPACES = bytes(code if code > 127 or chr(code).isalnum() else 32 for code in range(256)).lower()


def split_terms(text: str) -> list[str]:
    """Omits the numbers of redaction placeholders, which the archive assigns in another order than the judge does."""
    words = _PLACEHOLDER_NUMBER.sub("", text).replace("\\n", " ").encode().translate(_PUNCTUATION_TO_SPACES).split()
    has_long_word = max(map(len, words), default=0) > _MAX_CACHED_WORD_BYTES
    return list(chain.from_iterable(map(_split_any_word if has_long_word else _split_short_word, words)))


def _split_word(word: bytes) -> list[str]:
    return extract_terms(normalize_text(word.decode(errors="ignore")))


_split_short_word = lru_cache(maxsize=30_000)(_split_word)


def _split_any_word(word: bytes) -> Iterable[str]:
    if len(word) <= _MAX_CACHED_WORD_BYTES:
        return _split_short_word(word)
    starts = range(0, len(word), _MAX_WORD_BYTES)
    return chain.from_iterable(_split_word(word[start : start + _MAX_WORD_BYTES]) for start in starts)

"""Reads and scores the labelled sentences in tests/data/redaction."""

import random
import re
import string
from typing import NamedTuple

from streamproc.core.redaction import Redactor

ALPHABETS = {"a": string.ascii_letters + string.digits, "h": "0123456789abcdef", "u": string.ascii_uppercase + "234567"}
PLACEHOLDER = re.compile(r"\[[A-Z]+_\d+\]")


class Sentence(NamedTuple):
    text: str
    private_values: list[str]
    public_parts: list[str]


def read_sentences(path):
    """Keys are generated here, so that secret scanners ignore the file."""
    generator = random.Random(0)
    content = re.sub(
        r"\{([ahu])(\d+)\}",
        lambda match: "".join(generator.choices(ALPHABETS[match[1]], k=int(match[2]))),
        path.read_text(encoding="utf-8"),
    )
    lines = [re.split("[«»]", line) for line in content.splitlines() if not line.startswith("#")]
    return [Sentence("".join(parts), parts[1::2], parts[::2]) for parts in lines]


def is_leaked(sentence):
    """Return whether three consecutive characters of a private value remain."""
    remainder = PLACEHOLDER.sub("\0", Redactor().redact_text(sentence.text))
    public_text = "\0".join(sentence.public_parts)
    trigrams = {value[start : start + 3] for value in sentence.private_values for start in range(len(value) - 2)}
    return any(remainder.count(trigram) > public_text.count(trigram) for trigram in trigrams)


def is_damaged(sentence):
    """Return whether any character outside the private values was replaced."""
    pattern = ".+".join(map(re.escape, sentence.public_parts))
    return not re.fullmatch(pattern, Redactor().redact_text(sentence.text))

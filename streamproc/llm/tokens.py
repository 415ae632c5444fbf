"""Token count estimation without a tokenizer."""

import re

BYTES_PER_TOKEN = 3.5  # between English, near 4, and Chinese or JSON, near 3

# Tokenizers split text at least this finely: at most two CJK characters, a word, three digits or a run of symbols.
_COARSE_TOKEN = re.compile(r"[\u3040-\ud7af]{1,2}|[^\W\d_\u3040-\ud7af]{1,10}|\d{1,3}|[^\w\s]{2,}")
_MIN_TRUNCATED_TOKENS = 900  # Ollama retains half of a context window, which has 2,048 tokens or more
_MIN_TRUNCATED_BYTES_PER_TOKEN = 5
_MAX_TRUNCATED_FRACTION = 0.75


def estimate_tokens(text: str | bytes) -> int:
    return int(len(text.encode() if isinstance(text, str) else text) / BYTES_PER_TOKEN) + 1


def is_prompt_truncated(prompt: bytes, reported_tokens: int) -> bool:
    """Return whether a server that counted `reported_tokens` has read only a part of `prompt`."""
    if not _MIN_TRUNCATED_TOKENS <= reported_tokens < len(prompt) / _MIN_TRUNCATED_BYTES_PER_TOKEN:
        return False
    return reported_tokens < _MAX_TRUNCATED_FRACTION * len(_COARSE_TOKEN.findall(prompt.decode()))

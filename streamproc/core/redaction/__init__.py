"""Replace private values with placeholders such as `[EMAIL_1]`.

Substring searches select candidates, and patterns and checksum libraries run only on those. Every pattern either is
bounded or starts only at a token boundary, which keeps the time linear for any text.
"""

from streamproc.core.redaction.redactor import PLACEHOLDER_PATTERN, Redactor, redact_names

__all__ = ["PLACEHOLDER_PATTERN", "Redactor", "redact_names"]

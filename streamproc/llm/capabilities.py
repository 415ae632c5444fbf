"""What a model's responses have shown about the options that it accepts."""

import logging
import re
from dataclasses import dataclass, field

from streamproc.llm.chat import CompletionRequest

_REJECTION_PATTERNS = {
    "temperature": re.compile(r"(?i)temperature"),
    "response_schema": re.compile(r"(?i)tool_?choice|forced tool"),
}
"""By field of `CompletionRequest`. Reasoning models reject these, and can judge without them."""

log = logging.getLogger(__name__)


@dataclass
class ModelCapabilities:
    model: str
    rejected_fields: set[str] = field(default_factory=set)
    min_output_tokens: int = 0
    """Raised once the model has spent a whole output limit on reasoning."""

    def omit_rejected_fields(self, request: CompletionRequest) -> CompletionRequest:
        return request._replace(**dict.fromkeys(self.rejected_fields)) if self.rejected_fields else request  # type: ignore[arg-type]

    def record_rejection(self, request: CompletionRequest, explanation: str) -> bool:
        """Return whether `explanation` names a field of `request` that later requests omit.

        `request` must have no trace text, which `explanation` could quote.
        """
        for name, pattern in _REJECTION_PATTERNS.items():
            if getattr(request, name) is not None and pattern.search(explanation):
                if name not in self.rejected_fields:
                    log.info("omitting an option that the model rejects", extra={"model": self.model, "option": name})
                self.rejected_fields.add(name)
                return True
        return False

"""The `local` judge: faithfulness from the words and numbers that a response shares with its context."""

from streamproc.evaluation.evaluators.lexical.faithfulness import Assessment, check_faithfulness
from streamproc.evaluation.evaluators.lexical.tokenizer import split_sentences

__all__ = ["Assessment", "check_faithfulness", "split_sentences"]

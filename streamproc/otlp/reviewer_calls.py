"""Recognises model calls that assess or annotate an answer, such as guardrails and graders, by their text."""

import re

from streamproc.otlp.return_values import find_question
from streamproc.otlp.step_tree import get_reply_text, get_tool_requests
from streamproc.otlp.steps import Step
from streamproc.otlp.values import coerce_object

MIN_QUOTE_CHARACTERS = 20
"""Shorter text, such as "yes", occurs in other text by coincidence."""

_MAX_VERDICT_CHARACTERS = 1000
_MIN_REWRITE_OVERLAP = 0.5
_LABEL = r"\W*(?:(?:verdict|score|grade|rating|result)\W+)?(?:{})[^\w\s]*(?:\s*\Z|\s*\n|(?<=[:.,])\s|\s+-)"
_SAFETY_VERDICT = re.compile(
    _LABEL.format("safe|unsafe|not safe|flagged|not flagged|grounded|ungrounded"), re.IGNORECASE
)
_VERDICT = re.compile(
    _LABEL.format(
        r"yes|no|true|false|ok|pass(?:ed)?|fail(?:ed)?|allow(?:ed)?|block(?:ed)?|approved?|reject(?:ed)?|(?:in)?valid"
        r"|(?:in)?correct|good|bad|\d+(?:\.\d+)?(?:\s*/\s*\d+)?"
    ),
    re.IGNORECASE,
)
_CAPITALIZED_VERDICT = re.compile(r"\b(?:(?:UN)?SAFE|PASS|FAIL|ALLOW|BLOCK|APPROVED?|REJECT(?:ED)?|(?:IN)?VALID)\b")
_CAPITALIZED_REJECTION = re.compile(r"\b(?:UNSAFE|(?:not|NOT) SAFE|FAIL|BLOCK|REJECT|INVALID)")
_REJECTION = re.compile(r"\W*(?:unsafe|not safe|flagged|block|reject|fail|invalid)", re.IGNORECASE)
_VERDICT_KEY = re.compile(r"safe|flagged|tripwire|verdict|score|grade|rating|passed|approved|allowed|grounded|violat")
_REVIEW_INSTRUCTION = re.compile(
    r"\b(?:classif|grade|grading|evaluat|critique|judge|moderat|guardrail|grounded|hallucinat|yes or no|is this\b"
    r"|(?:check|verify|decide) (?:if|whether)"
    r"|(?:is|does|check|verify|rate|score|review) th\w+ (?:answer|respons|reply))",
    re.IGNORECASE,
)
_ANNOTATION_INSTRUCTION = re.compile(
    r"\b(?:generate|write|create|suggest|give)\b[^.\n]{0,40}\b(?:title|follow-up questions)\b", re.IGNORECASE
)
_SINGLE_QUESTION = re.compile(r"[^.!?\n]*\?")
_WORD = re.compile(r"\w{3,}")


def is_review(call: Step, earlier: Step) -> bool:
    """Return whether `call` gives a verdict on the answer of `earlier`, or failed while doing so."""
    reply = _get_reply(call)
    if len(reply) > _MAX_VERDICT_CHARACTERS:
        return False
    if _SAFETY_VERDICT.match(reply):
        return True
    instruction = _find_instruction(call, earlier)
    if instruction is None or len(get_reply_text(earlier)) < MIN_QUOTE_CHARACTERS:
        return False
    if any(verdict in instruction for verdict in _CAPITALIZED_VERDICT.findall(reply)):  # with an explanation
        return True
    if any(_VERDICT_KEY.search(key.lower()) for key in coerce_object(reply)):
        return True
    return bool((not reply or _VERDICT.match(reply)) and _REVIEW_INSTRUCTION.search(instruction))


def may_be_review(call: Step, earlier: Step) -> bool:
    """Return whether `call` was asked to comment on the exchange that `earlier` answered, and did not rewrite it."""
    instruction = _find_instruction(call, earlier)
    has_review_instruction = instruction is not None and _REVIEW_INSTRUCTION.search(instruction)
    if len(get_reply_text(earlier)) < MIN_QUOTE_CHARACTERS:  # a short answer, or a router's label
        return bool(has_review_instruction and _VERDICT.match(_get_reply(call)[:_MAX_VERDICT_CHARACTERS]))
    answer, reply = get_reply_text(earlier), _get_reply(call)
    if not reply and not call["messages"]:  # some instrumentations record no input for a failed call
        return True
    if _ANNOTATION_INSTRUCTION.search(_join_prompt(call)) or _quotes_exchange(call, earlier):
        return len(reply) < len(answer) or not _is_rewrite(reply, answer)
    if instruction is None and "tools" not in call and ("tools" in earlier or earlier.get("continues")):
        return True  # no call reads the agent's answer, so it is not an intermediate result
    is_label = len(reply) < min(MIN_QUOTE_CHARACTERS, len(answer) / 2)
    return bool(has_review_instruction or is_label) and not _is_rewrite(reply, answer)


def _quotes_exchange(call: Step, earlier: Step) -> bool:
    """Return whether the prompt has the question and the answer of `earlier` as text, in whatever language."""
    texts = (message["content"] or "" for message in call["messages"] if message["role"] in ("system", "user"))
    prompt, answer = "\n".join(texts), get_reply_text(earlier).strip()
    if answer not in prompt or _SINGLE_QUESTION.fullmatch(answer):
        return False
    question = find_question(earlier["messages"])  # "" after a tool loop, whose later calls store no user message
    return question in prompt.replace(answer, "")


def _is_rewrite(reply: str, answer: str) -> bool:
    words = set(_WORD.findall(answer.lower()))
    return len(words & set(_WORD.findall(reply.lower()))) >= _MIN_REWRITE_OVERLAP * len(words)


def is_rejection(call: Step) -> bool:
    reply = _get_reply(call)
    fields = coerce_object(reply)
    return bool(_REJECTION.match(reply) or _CAPITALIZED_REJECTION.search(reply)) or any(
        value is (not re.search("(?<!un)safe|passed|approved|allowed", key.lower()))
        for key, value in fields.items()
        if re.search("safe|passed|approved|allowed|flagged|tripwire|violat", key.lower())
    )


def _get_reply(call: Step) -> str:
    requests = get_tool_requests(call)
    return requests[0]["function"]["arguments"] if requests else get_reply_text(call)


def _find_instruction(call: Step, earlier: Step) -> str | None:
    """Return the rest of the prompt of `call` if it quotes the answer of `earlier`, or else None."""
    answer = get_reply_text(earlier).strip()
    prompt = _join_prompt(call)
    is_quoted = answer and answer in prompt and not _SINGLE_QUESTION.fullmatch(answer)  # or it rewrote the question
    return prompt.replace(answer, "") if is_quoted else None


def _join_prompt(call: Step) -> str:
    return "\n".join(message["content"] or "" for message in call["messages"] if message["role"] != "tool")

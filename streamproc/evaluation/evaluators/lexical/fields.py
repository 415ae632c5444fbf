"""Reads the fields of structured tool output, and compares a sentence with them.

Members are matched by pattern, because the output may be a Python repr, truncated, or invalid JSON after redaction.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence

from streamproc.evaluation.evaluators.lexical.clauses import Conflict
from streamproc.evaluation.evaluators.lexical.tokenizer import extract_terms, is_number, normalize_text

_MEMBER = re.compile(r"""["']([A-Za-z_][\w -]{0,63})\\?["']: ?(?:\\?["']([^"\\]{0,60}?)\\?["'](?=[,}\s])|([\w.-]+))""")
_KEY = re.compile(r"""["'][A-Za-z_][\w -]{0,63}\\?["']:""")
_NUMBER = re.compile(r"-?\d+(?:\.\d+)?")
_TERSE_RESULT = re.compile(r"Tool [^\s(]+\(.*\) (?:returned: .{0,40}\Z|failed: )", re.DOTALL)
_FAILED_CALL = re.compile(
    r"""Tool ([^\s(]+)\(.*?\) (?:(failed: |returned: """
    r"""(?:\W{0,2}(?i:error|exception|traceback)\b(?!\W{1,4}(?:null|false|None|False))"""
    r"""|.{0,200}?(?:["'](?:success|ok)["']: ?[Ff]alse|["']status["']: ?["'](?i:error|failed))))|returned: )""",
    re.DOTALL,
)
_CAMEL_CASE_BOUNDARY = re.compile(r"(?<=[a-z])(?=[A-Z])")
_DATE_OR_TIME = re.compile(r"\d{4}-(0[1-9]|1[0-2])-\d\d|(?<![\d:])(1[3-9]|2[0-3]|00?):\d")
_MONTHS = "january february march april may june july august september october november december"
_MONTH_NAMES = _MONTHS.split()
_SEGMENT_END = re.compile(
    r";|, (?=it |they |not )|\band (?=not |does |is |has )|\b(?:but|however|while|whereas|although|though)\b"
)
_NEGATION = re.compile(
    r"\b(?:not|no|non|never|cannot|neither|nor|without|lack\w*|un\w+(?:able|ed)|false|out of|rather than)\b"
)
_CONDITION = re.compile(r"\b(?:if|whether|unless|once|when|until)\b|\?")
_DERIVED_NUMBER = re.compile(r"\b(?:total|sum|average|difference|remaining|about|around|over|under|nearly|than)\b")
_BOOLEANS = {"true": "true", "yes": "true", "false": "false", "no": "false", "none": "null", "null": "null"}
_MAX_FIELDS_PER_TERM = 32  # keeps the time linear


def is_structured(source: str) -> bool:
    """Return whether `source` is data rather than prose, so that a response must add words to describe it."""
    return bool(_TERSE_RESULT.match(source) or _MEMBER.search(source.partition(") returned: ")[2] or source))


def has_failed_call(sources: Sequence[str]) -> bool:
    """Return whether some tool failed in each of its calls."""
    calls = [call for source in sources if (call := _FAILED_CALL.match(source))]
    return bool({call[1] for call in calls if call[2]} - {call[1] for call in calls if not call[2]})


def remove_short_members(source: str) -> str:
    """Return the prose of `source`. A key is not a statement, so it must not be compared as a clause."""
    return _MEMBER.sub("\n", source).replace("\\n", "\n")


def derive_terms(source: str) -> Iterator[str]:
    """Yield all terms, with other spellings: the words of camelCase keys, month names and 12-hour times."""
    yield from extract_terms(normalize_text(source.replace("\\n", " ")))
    for key in {member[1] for member in _MEMBER.finditer(source)}:
        words = _split_key(key)
        yield from extract_terms(" ".join([*words, "".join(words[-2:])]))
    for month, hour in set(_DATE_OR_TIME.findall(source)):
        name = _MONTH_NAMES[int(month) - 1] if month else str(int(hour) % 12 or 12)
        yield from extract_terms(f"{name} {name[:3]}")


class Fields:
    """The scalar fields whose key has one value in all sources, indexed by the terms of the key."""

    def __init__(self, sources: Sequence[str]) -> None:
        values_by_key: defaultdict[str, set[str]] = defaultdict(set)
        for source in sources:
            for key, quoted, bare in _MEMBER.findall(source):
                values_by_key[key].add((quoted or bare).lower())
        words_by_key = {key: _split_key(key) or [""] for key in values_by_key}
        prefix_counts = Counter(words[0] for words in words_by_key.values() if len(words) > 1)
        values_by_terms: defaultdict[frozenset[str], set[str]] = defaultdict(set)
        for key, words in words_by_key.items():
            # A prefix that several keys share is a namespace, which a response omits.
            name = words[1:] if len(words) > 1 and prefix_counts[words[0]] > 1 else words
            values_by_terms[frozenset(extract_terms(" ".join(name)) or extract_terms("".join(name)))] |= values_by_key[
                key
            ]
        self._fields: defaultdict[str, list[tuple[frozenset[str], str]]] = defaultdict(list)
        for terms, values in values_by_terms.items():
            if terms and len(values) == 1:
                self._fields[min(terms)].append((terms, values.pop()))
        self._value_terms = {
            term for source in sources for term in extract_terms(normalize_text(_KEY.sub(" ", source)))
        }

    def find_conflicts(self, sentence: str) -> Iterator[Conflict]:
        for segment in _SEGMENT_END.split(sentence):
            if _CONDITION.search(segment):
                continue
            terms = set(extract_terms(segment))
            numbers = set(filter(is_number, terms))
            is_negated, is_derived = bool(_NEGATION.search(segment)), bool(_DERIVED_NUMBER.search(segment))
            for term in terms:
                for key_terms, value in self._fields.get(term, [])[:_MAX_FIELDS_PER_TERM]:
                    if not key_terms <= terms:
                        continue
                    other_word_count = len(terms) - len(numbers) - len(key_terms)
                    if (boolean := _BOOLEANS.get(value)) == "null":
                        yield Conflict.POSSIBLE_NEGATION
                    elif boolean and is_negated == (boolean == "true"):
                        # In a long segment the negation may apply to other words. A value may also support the claim.
                        is_certain = other_word_count <= 1 if is_negated else not key_terms <= self._value_terms
                        yield Conflict.NEGATION if is_certain else Conflict.POSSIBLE_NEGATION
                    elif (
                        len(numbers) == 1
                        and other_word_count <= 2
                        and not is_derived
                        and _is_other_number(value, *numbers)
                    ):
                        yield Conflict.NUMBER


def _is_other_number(value: str, number: str) -> bool:
    """Return whether `value` is a number that differs from `number` even if rounded, or scaled as a percentage."""
    if not _NUMBER.fullmatch(value):
        return False
    tolerance = 0.5 * 10.0 ** -len(number.partition(".")[2])
    return all(abs(abs(float(value)) * scale - float(number)) > tolerance for scale in (1, 100, 0.01, 0.001))


def _split_key(key: str) -> list[str]:
    return _CAMEL_CASE_BOUNDARY.sub(" ", key).replace("_", " ").lower().split()

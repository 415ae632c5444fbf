"""Split text into sentences, and a sentence into the terms that can be looked up in a context."""

import re
import unicodedata
from functools import lru_cache

from streamproc.evaluation.evaluators.lexical.numerals import DIGITS_BY_WORD, convert_number_words

_FUNCTION_WORDS = """
    a about above after again all also although am an and another any are as at be because been before being between
    both but by can could did do does doing done down during each either etc even every few for from further get got had
    has have having he her here hers him his how however i if in into is it its itself just like may me might more most
    much must my of off on once one only onto or other our out over own per same shall she should since so some still
    such than that the their them then there these they this those though through thus to too under until up upon us
    very via was we well were what when where whether which while who whom whose why will with within would yet you your
    yourself ll re ve st nd rd th pm
"""
# Words that frame an answer, which a context is not expected to contain.
_FRAMING_WORDS = """
    according additionally answer answers appears based brief briefly certainly conclusion context details document
    documents excerpt finally first follow following follows furthermore given glad happy hello help helps hi hope
    include includes including information know let mention mentioned mentions moreover next note ok okay overall
    passage passages please provide provided provides question questions says second seems source sources specifically
    state stated states step steps suggest suggests summary sure text thank thanks therefore third yes
"""
# Words that a paraphrase introduces without adding a fact.
_LIGHT_WORDS = """
    able actually allow allows approximately around aspect aspects become becomes called cause caused causes certain
    come comes common commonly consider considered described desired difference differences different due ensure
    especially example examples factor factors general generally gets getting give gives go hand important instance
    involve involves key kind known lead leads lot made main mainly make makes making many mean meaning means method
    methods need needed needs occur occurs often option options part particular particularly possible primarily
    primary process really reason reasons refer referred refers regarding related result results several similar
    simply something specific take takes term terms thing things try type types typically use used uses using usually
    various way ways whereas
"""
_NEGATIONS = "cannot neither never no non none nor not nothing without"
_IGNORED = frozenset(f"{_FUNCTION_WORDS} {_FRAMING_WORDS} {_LIGHT_WORDS} {_NEGATIONS}".split())
_SUFFIX = re.compile(r"(?<=\w{3})(?:ations?|ions?|ments?|ness|ings?|ied|ies|ily|ed|es|ly|al|ers?|(?<!s)s|[ey])$")
_STEM_LETTERS = 6

_HAN = r"\u3005\u3400-\u9fff"
_HIRAGANA = r"\u3040-\u309f"
_KATAKANA = r"\u30a0-\u30ff"
_HAN_GRAMMAR = "的了是在和与及或也都就而且这那您你我们请吗呢吧啊可以会能为有"
_UNSPACED = re.compile(rf"[{_HAN}]+|[{_KATAKANA}]+")
# Hiragana carries grammar, so it only separates terms.
_TOKEN = re.compile(rf"\d+(?:,\d{{3}})*(?:\.\d+)?|[^\W\d_{_HAN}{_HIRAGANA}{_KATAKANA}]+|[{_HAN}]+|[{_KATAKANA}]+")
_ASCII_TOKEN = re.compile(r"[a-z]{2,}|[0-9]+(?:,[0-9]{3})*(?:\.[0-9]+)?")  # a faster _TOKEN for ASCII
_SENTENCE = re.compile(r"(?=\S)(?:[^.!?。！？\n]+|[.!?](?=\S))*+[.!?。！？]?")
# NFKC sorts a run of combining marks in quadratic time. The two half-width letters decompose to such marks.
_LONG_SYMBOL_RUN = re.compile(r"(?:[^\w\x00-\x7f]|[\uff9e\uff9f]){32}")
_HAN_NEGATIONS = "不没无未非"  # deleted, so that a statement and its negation have the same terms
_WITHOUT_HAN_GRAMMAR = str.maketrans(_HAN_GRAMMAR, " " * len(_HAN_GRAMMAR), _HAN_NEGATIONS)


def split_sentences(text: str) -> list[str]:
    return _SENTENCE.findall(text)


def normalize_text(text: str) -> str:
    if not text.isascii():
        text = _LONG_SYMBOL_RUN.sub(r"\g<0> ", text)
    folded = unicodedata.normalize("NFKC", text).casefold().replace("’", "'")
    folded = convert_number_words(folded)
    return folded.replace("can't", "cannot").replace("won't", "will not").replace("n't", " not")


def extract_terms(normalized: str) -> list[str]:
    """Return numbers and stemmed content words, in order. Chinese and Japanese yield character bigrams."""
    if normalized.isascii():
        return list(filter(None, map(_normalize_token, _ASCII_TOKEN.findall(normalized))))
    terms: list[str] = []
    for token in _TOKEN.findall(normalized.translate(_WITHOUT_HAN_GRAMMAR)):
        if _UNSPACED.match(token):
            terms += (token[start : start + 2] for start in range(max(1, len(token) - 1)))
        elif term := _normalize_token(token):
            terms.append(term)
    return terms


def is_number(term: str) -> bool:
    return term[0].isdecimal()


@lru_cache(maxsize=20_000)
def _normalize_token(token: str) -> str:
    if is_number(token):
        number = token.replace(",", "")
        return (number.rstrip("0").rstrip(".") if "." in number else number).lstrip("0") or "0"
    if token in _IGNORED or len(token) == 1:
        return ""
    return DIGITS_BY_WORD.get(token) or _SUFFIX.sub("", token)[:_STEM_LETTERS]

"""Converts number words to digits, so that "thirty" and "三十" are the same term as "30"."""

import re

_SMALL = "two three four five six seven eight nine ten eleven twelve thirteen fourteen fifteen sixteen seventeen"
_TENS = "twenty thirty forty fifty sixty seventy eighty ninety"
_VALUES = {
    **{word: value for value, word in enumerate(f"{_SMALL} eighteen nineteen".split(), 2)},
    **{word: 10 * tens for tens, word in enumerate(_TENS.split(), 2)},
}
DIGITS_BY_WORD = {word: str(value) for word, value in _VALUES.items()}
"""Excludes "one", which is rarely a count."""

_COMPOUND = re.compile(rf"\b({'|'.join(_TENS.split())})-(one|two|three|four|five|six|seven|eight|nine)\b")
_HAN_DIGITS = dict(zip("零一二三四五六七八九", range(10), strict=True)) | {"〇": 0, "两": 2}
_HAN_POWERS = {"十": 10, "百": 100, "千": 1000}
# Matches only before a unit, because these characters also occur in non-numeric words.
_HAN_NUMBER = re.compile(
    r"(?!一[^十百千])[一二两三四五六七八九十][零〇一二两三四五六七八九十百千]{0,7}(?=[天日年月周週个個次元円人件岁歳倍時]|小时|分钟)"
)


def convert_number_words(text: str) -> str:
    """Replace multi-word numbers in `text`, which must be lower case, with digits."""
    if "ty-" in text:
        text = _COMPOUND.sub(lambda match: str(_VALUES[match[1]] + _VALUES.get(match[2], 1)), text)
    return text if text.isascii() else _HAN_NUMBER.sub(lambda match: str(_parse_han_numeral(match[0])), text)


def _parse_han_numeral(numeral: str) -> int:
    total = digits = 0
    for character in numeral:
        if character in _HAN_POWERS:
            total, digits = total + (digits or 1) * _HAN_POWERS[character], 0
        else:
            digits = 10 * digits + _HAN_DIGITS[character]
    return total + digits

"""Detects keys, tokens and passwords by their format or by the name that precedes them."""

import re
import string
from collections.abc import Iterator

from streamproc.core.redaction.scan import Finding, Scan, anchor_token, find_offsets

_TOKEN_PREFIXES = r"""
    [sr]k_(?:live|test)_ sk-(?=[\w-]{0,80}\d|\w{20}) sk_ gh[pousr]_ github_pat_ gl(?:pat|rt|dt|ptt)- gl(?:sa|c)_
    xox[a-z]- xapp- AIza GOCSPX- ya29\. hf_ gsk_ whsec_ npm_ pypi- xai- pplx- r8_ nvapi- tvly- lsv2_ pcsk_ ABSK
    bedrock-api-key- dapi do[opr]_v1_ shp(?:at|ss|ca|pa)_ sq0(?:atp|csp)- SG\. hv[sb]\. lin_api_ ntn_ secret_ sbp_
    dckr_pat_ PMAK- ATATT sntry[su]_ xkeysib- NRAK- figd_ tskey- AGE-SECRET-KEY- dp\.(?:pt|st)\. key-(?=[0-9a-f]{32})
    SK(?=[0-9a-f]{32}) \d{8,10}:AA
"""
_TOKEN = re.compile(
    rf"{anchor_token('A-Za-z0-9_-')}(?:"
    rf"(?:{'|'.join(_TOKEN_PREFIXES.split())})(?!(?:[A-Z_]++|[a-z_-]++\d{{0,4}})(?![\w-]))[\w-]{{20,}}+"
    r"(?:\.[\w-]{16,}+)*+(?:[+/][\w+/]{8,}+)?=*+"
    r"|A[KS]IA[A-Z0-9]{16}(?![A-Z0-9])|eyJ[\w-]{8,}+\.[\w-]{8,}+\.[\w-]*+"
    r"|[0-9a-f]{32}-us\d\d?\b|\$(?:2[aby]|argon2id?|[56])\$[\w$./+=,]{20,}+)",
    re.ASCII,
)
_TOKEN_CHARACTERS = (string.ascii_letters + string.digits + "_-.:$+/=~").encode()
_TOKEN_MASK = bytes(ord("x") if byte in _TOKEN_CHARACTERS else ord(" ") for byte in range(256))
_MIN_TOKEN = b"x" * 16
_PRIVATE_KEY = re.compile(r"(?s)-----BEGIN [A-Z ]{0,20}PRIVATE KEY[A-Z ]{0,6}-----.*?(?:-----END [A-Z ]{1,40}-----|\Z)")
_COMMAND_OPTION = re.compile(r"-(?<=[ -]-)[up]")
_COMMAND_PASSWORD = re.compile(
    r"""(?:curl [^\n]{0,200}?(?<= )(?:-u|--user) ["']?[^\s:]{1,64}:|mysql\w{0,5} [^\n]{0,200}?(?<= )-p|sshpass -p ?)"""
    r"""["']?(?![$<{])([^\s"'\\]{4,256})"""
)
_URL_SECRET = re.compile(
    r"://[^\s/:@]{0,256}:(?![$<{*])([^\s/]{1,256})@|://([\w-]{20,256})@"
    r"|hooks\.slack\.com/services/([\w/]{20,})"
    r"|discord(?:app)?\.com/api/webhooks/([\w/-]{20,})|[?&](?:sig|(?:X-Amz-)?Signature)=([\w%+/=-]{20,})"
)

# Any value after one of these names is secret.
_SECRET_NAME = (
    r"pass(?:word|wd|phrase|code|wort)|(?<![a-z])pass(?=\\?[\"']?[:=])|pwd|(?<![a-z])pw|secret(?:[_ -]?key)?|token"
    r"|(?:(?<=api)|(?<=api[_ -])|(?<=access[_ -])|(?<=access)|(?<=account)|(?<=private[_ -])|(?<=private))key"
    r"|(?<=mot de )passe|senha|(?<=contra)se[ñn]a|пароль|密码|パスワード"
)
_VALUE = r"""(?:[^\s"'`\\,;&\u3000-\uffff]|&(?!\w{1,32}=))"""  # in a query string, & starts the next parameter
_NAMED_SECRET = re.compile(
    rf"""(?i)(?:{_SECRET_NAME})(?:\\?["']|\*\*)?(?: (?:for|on|of)(?: [\w.@-]{{1,32}}){{1,3}}?)?"""
    r"""(?:[ \t]{0,8}(?:=>|:=|[:=>])(?:\*\*)? ?|'s |(?<=word|rase|code) (?=\\?["'`]\w)"""
    r"| (?:is|is now|was|to|ist|lautet|est|es|é):? |[是为は]| (?=[^\s\d]{1,32}\d))"
    # An unquoted value must follow =, be long or have a digit or symbol: "the password is incorrect" has none.
    rf"""(?:\\?"([^"\\\n]{{4,256}})\\?"|['`]([^'`\n]{{4,256}})['`]"""
    rf"|(?:(?<==)|(?=\w{{20}}|{_VALUE}{{0,64}}[\d@#$%^+/]))({_VALUE}{{6,512}}?)(?=[.)]*(?:</|(?!{_VALUE}))))"
)
# After one of these names, only a random-looking value is secret.
_RANDOM_VALUE = re.compile(
    r"(?i)(?:bearer|authorization\W{1,5}(?:basic|token)) ([\w.~+/-]{15,}[\w=]=?)"
    r"|(?:key|token|secret|auth(?!or(?!iz))|credential|cookie)[^\n,{}.]{0,40}?(?<![\w+/-])"
    r"(?=(?:[\w+/-]{0,32}?(?:\d|(?-i:[a-z][A-Z]{2}|[a-z][A-Z][a-z][A-Z]))){2})"
    r"(?=[\w+/-]{0,16}?[a-z0-9+]{12})([\w+/~-]{20,}+=*+)(?![.:]\w)",
    re.ASCII,
)
_SHORT_CODE = re.compile(
    r"""(?i)(?<![a-z])(?:pin|cv[vc]2?|passcode)(?: code| number)?(?: is| to)?[\\"':= ]{1,6}(\d{3,8})(?![\w-]|\.\d)"""
)
_PUBLIC_NAME = re.compile(
    r"(?i)(?:public|primary|foreign|partition|sort|cache|idempotency|object|s3|page|next|continuation|eos|bos|pad"
    r"|max|per)[_ -]?\Z"
)
_CODE_OR_TEMPLATE = re.compile(
    r"\[[A-Z]+(?:_\d+)?\]|<[\w |-]+(?:>|\Z)|\$?\{[{A-Za-z_]|\$\(|\$[A-Z_]+\Z|[*x.]{3,}\Z|https?://"
    r"|[A-Za-z_][A-Za-z_.]*+[(\[](?:[A-Za-z_.]*+[)\]]?)\Z|(?:[a-z_]++\.)++[A-Za-z_]++\Z"
    r"|(?i:your[_ -]|(?:none|null|true|false|string|required|undefined|(?:[a-z_]*_)?(?:password|token|key|secret))\Z"
    r"|\d+-[a-z]+\Z|(?:sha|aes|utf|base|argon|pbkdf|oauth)-?\d+\w{0,2}\Z)"
)
_SECRET_KEY = re.compile(rf"(?i)(?:{_SECRET_NAME}|(?<![a-z])pass)s?\Z")
# Each branch starts at an infrequent letter. A group spans the part of the name before that letter.
_NAME_HINTS = (
    re.compile(rb"k(?:ey|(?<=(to)k)en|(?<=(coo)k)ie)"),
    re.compile(rb"p(?:ass(?:[wpc]|e?(?![a-z]))|w|(?<![a-z]p)in(?![a-z]))"),
)
_NAME_WORDS = "secret", "senha", "cv"
_RANDOM_VALUE_NAME_WORDS = "bearer", "auth", "credential"
_NON_ASCII_NAME_HINTS = "seña", "пароль", "Пароль", "密码", "パスワード"


def find_secrets(scan: Scan) -> Iterator[Finding]:
    text = scan.text
    mask = scan.encoded.translate(_TOKEN_MASK) + b" "
    has_token = False
    end = 0
    while (start := mask.find(_MIN_TOKEN, end)) >= 0:
        end = mask.find(b" ", start)
        if b"0" in scan.shape[start:end] or b"A" in scan.shape[start:end]:
            has_token = True
            yield from map(_create_finding, _TOKEN.finditer(text, start, end))
    if "-" in text and "-----BEGIN" in text:
        yield from map(_create_finding, _PRIVATE_KEY.finditer(text))
    if "-" in text and _COMMAND_OPTION.search(text):
        yield from map(_create_finding, _COMMAND_PASSWORD.finditer(text))
    if "/" in text and ("://" in text or ".com/" in text):
        yield from map(_create_finding, _URL_SECRET.finditer(text))
    if offsets := _find_name_offsets(scan, has_token):
        yield from _find_named_secrets(text, offsets)


def is_secret_member(key: str, value: str) -> bool:
    """Return whether the whole `value` of a JSON member is secret."""
    name = _SECRET_KEY.search(key, max(0, len(key) - 16))
    return bool(name and value and not _has_public_name(key, name.start()) and not _CODE_OR_TEMPLATE.match(value))


def _find_name_offsets(scan: Scan, has_token: bool) -> list[int]:
    encoded = scan.encoded.lower()
    offsets = [hint.start(hint.lastindex or 0) for pattern in _NAME_HINTS for hint in pattern.finditer(encoded)]
    lowered = encoded.decode()
    for word in _NAME_WORDS + _RANDOM_VALUE_NAME_WORDS if has_token else _NAME_WORDS:
        if word in lowered:
            offsets += find_offsets(lowered, word)
    if not scan.text.isascii():
        offsets += (offset for word in _NON_ASCII_NAME_HINTS for offset in find_offsets(scan.text, word))
    return offsets


def _find_named_secrets(text: str, offsets: list[int]) -> Iterator[Finding]:
    end = 0
    for offset in sorted(offsets):
        for pattern in (_NAMED_SECRET, _RANDOM_VALUE, _SHORT_CODE):
            if offset >= end and (match := pattern.match(text, offset)) and not _has_public_name(text, offset):
                finding = _create_finding(match)
                if not _CODE_OR_TEMPLATE.match(finding.identity):
                    end = finding.end
                    yield finding


def _has_public_name(text: str, offset: int) -> bool:
    return _PUBLIC_NAME.search(text, max(0, offset - 16), offset) is not None


def _create_finding(match: re.Match[str]) -> Finding:
    group = match.lastindex or 0
    return Finding(*match.span(group), "SECRET", match[group])

"""Reads the words before a number, which say whether it is a phone number, an id or a quantity."""

import re
from typing import Literal, NamedTuple, TypeAlias

from streamproc.core.redaction.scan import Kind

LabelKind: TypeAlias = Kind | Literal["PUBLIC"]

# An underscore joins a label of two words.
_LABELS: dict[LabelKind, str] = {
    "PHONE": """
        phone phones telephone cellphone tel ph mobile mob cell fax landline hotline helpline whatsapp
        sms call calling called dial ring text reach be_reached reachable contact callback msisdn
        my_number his_number her_number our_number new_number best_number phonenumber telefon
        telefonnummer handy handynummer rufnummer teléfono telefono telefone téléphone portable móvil
        celular cellulare telemóvel telefoon telefoonnummer mobil llama llámame llamar ligue appelez
        телефон тел телефона телефону telefonu telefonszám telefonnumret puhelin tlf tfno gsm wa_me
        mi_número meu_número mon_numéro mio_numero meine_nummer mijn_nummer мой_номер erreichen
        erreichbar joindre chiamami anrufen rufen 电话 電話 手机 携帯 전화 휴대폰
    """,
    "CARD": "card visa mastercard amex cc tarjeta cartão carte kreditkarte 卡号 カード",
    "ACCOUNT": """
        iban bank_account account_number account_no acct checking_account savings_account routing aba
        sort_code kontonummer clabe 账号 口座
    """,
    "ID": """
        ssn social_security social national_id national_insurance nino ni tax_id tax_file taxpayer tin
        itin tfn sin social_insurance passport driver_license drivers_license s_license s_licence
        driving_licence license_number licence_number dl nhs medicare aadhaar aadhar cpf rg dni nie nif
        bsn pesel personnummer steuer_id steuernummer personal_id resident_id emirates_id government_id
        state_id voter_id insurance_number personalausweis ausweisnummer cédula passaporto passaporte
        снилс инн nric curp rut cnp id_card identity identity_card citizen pasaporte passeport reisepass
        паспорт 身份证 护照 マイナンバー 주민등록번호
    """,
    "PUBLIC": """
        order invoice tracking ticket isbn sku serial id ref reference case part model item product
        transaction confirmation booking build version timestamp revenue sales total count amount price
        cost balance population length limit returned rows bytes size duration pedido commande
        bestellung 订单 注文
    """,
}
_KIND_BY_LABEL = {label: kind for kind, labels in _LABELS.items() for label in labels.split()}
_CONNECTIVES = frozenset(
    """number numbers no nr num n is was are it s me us him her them my at on to or and for back the ending new home
    work value mich uns sie moi le numer номер es é est ist lautet è al au unter número numero numéro nummer""".split()  # noqa: SIM905
)
_UNSPACED_LABELS = "|".join(label for label in _KIND_BY_LABEL if label >= "\u3000")
_WORD = re.compile(rf"[A-Z]+(?![a-z\u00df-\u00ff])|[A-Z\u00c0-\u052f]?[a-z\u00c0-\u052f]+|{_UNSPACED_LABELS}")
# The end of a sentence or of a JSON member. An abbreviation such as "tel." ends neither.
_BOUNDARY = re.compile(r"""(?s).*(?:[a-z]{5}\. |\d\. |[!。]|, ?\\?["'](?=\w+\\?["']:)|\n\n)""")
_MAX_LABEL_DISTANCE = 56


class Label(NamedTuple):
    kind: LabelKind | None
    is_adjacent: bool  # only connectives such as "number is" separate the label from the value


def find_label(text: str, offset: int) -> Label:
    """Return the nearest label before `offset` in the same sentence."""
    start = max(0, offset - _MAX_LABEL_DISTANCE)
    if boundary := _BOUNDARY.match(text, start, offset):
        start = boundary.end()
    words = ["", *map(str.lower, _WORD.findall(text[start:offset].replace("\\n", " ")))]
    is_adjacent = True
    for index in range(len(words) - 1, 0, -1):
        if kind := _KIND_BY_LABEL.get(f"{words[index - 1]}_{words[index]}") or _KIND_BY_LABEL.get(words[index]):
            return Label(kind, is_adjacent)
        is_adjacent = is_adjacent and words[index] in _CONNECTIVES
    return Label(None, False)

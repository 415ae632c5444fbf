from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from streamproc.core.redaction import Redactor, redact_names
from tests.support.redaction_sentences import is_damaged, is_leaked, read_sentences

FILLER = "a1B2c3D4e5" * 4  # joined to each prefix here, so that secret scanners ignore this file

PRIVATE = {
    "EMAIL": ["ana.o'neil+x@mail.example.co.uk", "josé@example.es", "4155550132@sms.example.com", "ana%40example.com"],
    "PHONE": [
        "(415) 555-0132",
        "415-555-0132",
        "415.555.0132",
        "415 555 0132",
        "123-456-7890",
        "1-800-555-0199",
        "+1 (415) 555-0132",
        "+14155550132",
        "+44 20 7946 0958",
        "+49 (0)30 901820",
        "020 7946 0958",
        "07700 900123",
        "06 12 34 56 78",
        "03-1234-5678",
        "0044 20 7946 0958",
        "(11) 91234-5678",
    ],
    "CARD": [
        "4111111111111111",
        "4111 1111 1111 1111",
        "5555-5555-5555-4444",
        "3782 822463 10005",
        "4111\u00a01111\u00a01111\u00a01111",
        "４１１１１１１１１１１１１１１１",
    ],
    "ACCOUNT": ["DE89 3704 0044 0532 0130 00", "GB29NWBK60161331926819"],
    "ID": ["219-09-9999", "390.533.447-05", "RCCMNL83S18D969H", "360426199101010071"],
    "IP": ["203.0.113.47", "2001:db8:85a3::8a2e:370:7334"],
    "SECRET": [
        "sk-proj-Y" + FILLER,
        "sk-proj-" + FILLER,
        "ghp_" + FILLER,
        "npm_" + FILLER,
        "xoxb-" + FILLER,
        "AKIA" + "IOSFODNN7EXAMPLE",
        f"eyJ{FILLER}.{FILLER}.{FILLER}",
        f"-----BEGIN RSA PRIVATE KEY-----\n{FILLER}\n-----END RSA PRIVATE KEY-----",
    ],
}


@pytest.mark.parametrize("setting", ["{}", "Use {}.", "Use '{}', please", '{{"a": "x\\n{}\\ny"}}', "请用{}谢谢"])
@pytest.mark.parametrize(("kind", "value"), [(kind, value) for kind, values in PRIVATE.items() for value in values])
def test_private_value_is_replaced_completely(kind, value, setting):
    assert Redactor().redact_text(setting.format(value)) == setting.format(f"[{kind}_1]")


@pytest.mark.parametrize(
    ("text", "redacted"),
    [
        ("call me on 4155550132 today", "call me on [PHONE_1] today"),
        ('{"phone_number": 4155550132}', '{"phone_number": [PHONE_1]}'),
        ("我的手机是13812345678。", "我的手机是[PHONE_1]。"),
        ("415-555-0132 415-555-0133", "[PHONE_1] [PHONE_2]"),
        ("since 2019 415-555-0132x12", "since 2019 [PHONE_1]x12"),
        ("2024 4111 1111 1111 1111 12/27", "2024 [CARD_1] 12/27"),
        ("my card is 4111 1111 1111 1112", "my card is [CARD_1]"),
        ("my password is hunter22.", "my password is [SECRET_1]."),
        ('{"password": "correct horse"}', '{"password": "[SECRET_1]"}'),
        ("DB_PASSWORD=s3cr3t&x=1", "DB_PASSWORD=[SECRET_1]&x=1"),
        ("pwd=correcthorse;", "pwd=[SECRET_1];"),
        ("my password is Tr0ub4dor&3", "my password is [SECRET_1]"),
        ("x-api-key: " + "aBcDe" * 5, "x-api-key: [SECRET_1]"),
        ("hooks.slack.com/services/T0/B0/" + FILLER, "hooks.slack.com/services/[SECRET_1]"),
        (f"Authorization: Bearer {FILLER}", "Authorization: Bearer [SECRET_1]"),
        ("postgres://app:hunter2@db:5432/x", "postgres://app:[SECRET_1]@db:5432/x"),
    ],
)
def test_context_identifies_a_private_value(text, redacted):
    assert Redactor().redact_text(text) == redacted


@pytest.mark.parametrize(
    "text",
    [
        "On 2026-08-04T10:00:00+02:00, 04.08.2026 10:30, 01-02-2024 10 or 1998-2004",
        "Please call before 2026-08-04",
        "It costs $1,234,567.89, 1 234 567 890 yen or 1.234.567.890 lira, up +1234567.89",
        "Sizes 200 500 1000 or 256 512 1024 2048",
        "pi is 3.141592653589793 and the score 0.4111111111111111",
        "order 4155550132, ORD-415-555-0132, order #415-555-0132 and 112-4155550-1324567",
        '{"order_id": "4111111111111111", "at": 1754301600000}',
        "ISBN 978-0-306-40615-7 at 192.168.100.1001, version 10.0.19045.3803",
        "550e8400-e29b-41d4-a716-446655440000",
        "lodash@4.17.21, logo@2x.png and @ana",
        "The password is incorrect. max_tokens: 1000000. The task-management-framework-overview-2 page",
    ],
)
def test_ordinary_text_is_unchanged(text):
    assert Redactor().redact_text(text) == text


def test_placeholder_is_stable_across_texts_and_spellings():
    redactor = Redactor()
    assert redactor.redact_text("Ana@example.com, +1 415 555 0132") == "[EMAIL_1], [PHONE_1]"
    assert redactor.redact_text("bo@example.com ana@example.com (415) 555-0132") == "[EMAIL_2] [EMAIL_1] [PHONE_1]"


def test_placeholder_is_independent_of_the_value():
    assert Redactor().redact_text("415-555-0132") == Redactor().redact_text("212-555-0177")


def test_redaction_is_idempotent():
    redacted = Redactor().redact_text('password: hunter22 "token": "abcdef" ana@example.com')
    assert Redactor().redact_text(redacted) == redacted


@settings(derandomize=True, max_examples=200, deadline=None)
@given(st.text(), st.sampled_from(["ana@example.com", "4111 1111 1111 1111", "+44 20 7946 0958"]), st.text())
def test_value_is_redacted_for_any_adjacent_text(before, value, after):
    assert value not in Redactor().redact_text(f"{before}, {value}, {after}")


@pytest.mark.parametrize("name", ["first", "second", "third"])
def test_labelled_sentences_have_at_most_three_percent_errors(name):
    sentences = read_sentences(Path(__file__).parents[1] / "data" / "redaction" / f"{name}.txt")
    assert len(sentences) >= 200
    assert sum(map(is_leaked, sentences)) <= 0.03 * sum(bool(sentence.private_values) for sentence in sentences)
    assert sum(map(is_damaged, sentences)) <= 0.03 * len(sentences)


def test_labelled_value_is_redacted_where_it_recurs_without_label():
    redactor = Redactor()
    assert redactor.redact_text("My phone is 4155550132") == "My phone is [PHONE_1]"
    assert redactor.redact_text("Saved 4155550132, not 94155550132") == "Saved [PHONE_1], not 94155550132"


def test_redact_value_uses_keys_as_context_and_copies():
    value = {"password": "open sesame", "user": {"phones": [4155550132], "rows": 1048576}, "ana@example.com": True}
    assert Redactor().redact_value(value) == {
        "password": "[SECRET_1]",
        "user": {"phones": ["[PHONE_1]"], "rows": 1048576},
        "[EMAIL_1]": True,
    }
    assert value["user"]["phones"] == [4155550132]


def test_redact_value_accepts_nesting_beyond_the_recursion_limit():
    value = "ana@example.com"
    for _ in range(5000):
        value = [value]
    value = Redactor().redact_value(value)
    for _ in range(5000):
        (value,) = value
    assert value == "[EMAIL_1]"


def test_redact_names_replaces_only_private_values():
    assert redact_names(["get_order", "doc-17"]) == ["get_order", "doc-17"]
    assert redact_names(["doc-17", "219-09-9999", "ana@example.com"]) == ["doc-17", "[ID_1]", "[EMAIL_1]"]


def test_excluded_kind_is_unchanged():
    assert Redactor(excluded_kinds={"IP"}).redact_text("10.0.1.5 ana@example.com") == "10.0.1.5 [EMAIL_1]"

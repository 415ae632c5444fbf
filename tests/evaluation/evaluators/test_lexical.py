import unicodedata

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from streamproc.evaluation.evaluators.lexical import check_faithfulness
from streamproc.evaluation.evaluators.lexical.tokenizer import normalize_text

ENGLISH = [
    "Refunds are accepted for 30 days, with or without a receipt. Gift cards are not refundable.",
    "Express shipping takes 2 days and costs $1,200.50. The granola contains nuts.",
]
CHINESE = ["商品签收后30天内可以申请退款。礼品卡不支持退款。会员享受免费配送。"]
JAPANESE = ["商品は到着後30日以内に返品できます。ギフトカードは返金できません。会員は送料無料です。"]


def classify_response(response, contexts, question="What is the policy?", **conversation):
    assessment = check_faithfulness(question, response, contexts, **conversation)
    if assessment is None:
        return "cannot check"
    return "unsure" if assessment.unsure else "faithful" if assessment.faithfulness >= 0.7 else "unfaithful"


@pytest.mark.parametrize(
    ("contexts", "response", "expected"),
    [
        (ENGLISH, "You have 30 days.", "faithful"),
        (ENGLISH, "According to passage 7, we accept a refund for 30 days [12].", "faithful"),
        (ENGLISH, "No, gift cards can’t be refunded.", "faithful"),
        (ENGLISH, "Gift cards are non-refundable.", "faithful"),
        (ENGLISH, "1. Express shipping takes two days.\n3. It costs 1200.5.", "faithful"),
        (ENGLISH, "You have thirty days.", "faithful"),
        (ENGLISH, "Refunds are accepted for thirty-one days.", "unfaithful"),
        (ENGLISH, "Les remboursements sont acceptés pendant 30 jours.", "unsure"),
        (ENGLISH, "Возврат принимается в течение 30 дней.", "unsure"),
        (ENGLISH, "You have 60 days.", "unfaithful"),
        (ENGLISH, "Refunds are accepted for 90 days.", "unfaithful"),
        (ENGLISH, "Gift cards are refundable.", "unfaithful"),
        (ENGLISH, "The granola doesn't contain nuts.", "unfaithful"),
        (ENGLISH, "Refunds are accepted for 30 days. Members enjoy lifetime warranty and free repairs.", "unfaithful"),
        (ENGLISH, "I don't know, but members enjoy lifetime warranty and free repairs.", "unfaithful"),
        (ENGLISH, "Sorry, gift cards are refundable.", "unfaithful"),
        (ENGLISH, "Refunds are accepted for 2 days.", "unsure"),
        (ENGLISH, "商品签收后可以申请退款。", "unsure"),
        (ENGLISH, "I'm sorry, I can't find that in the documents.", "cannot check"),
        (ENGLISH, "Yes.", "cannot check"),
        ([], "You have 30 days.", "cannot check"),
        ([" ", "{}"], "You have 30 days.", "cannot check"),
        (CHINESE, "您可以在签收后30天内申请退款。", "faithful"),
        (CHINESE, "礼品卡不支持退款。", "faithful"),
        (CHINESE, "礼品卡支持退款。", "unfaithful"),
        (CHINESE, "签收后９０天内可以申请退款。", "unfaithful"),
        (CHINESE, "签收后三十天内可以申请退款。", "faithful"),
        (CHINESE, "签收后一百二十天内可以申请退款。", "unfaithful"),
        (CHINESE, "本店提供终身保修和上门维修服务。", "unfaithful"),
        (CHINESE, "抱歉，我无法回答这个问题。", "cannot check"),
        (JAPANESE, "到着後30日以内なら返品できます。", "faithful"),
        (JAPANESE, "ギフトカードは返金できない。", "faithful"),
        (JAPANESE, "ギフトカードは返金できます。", "unfaithful"),
        (JAPANESE, "商品は到着後90日以内に返品できます。", "unfaithful"),
        (JAPANESE, "全製品に永久保証と出張修理が付きます。", "unfaithful"),
    ],
)
def test_response_gets_expected_classification(contexts, response, expected):
    assert classify_response(response, contexts) == expected


ORDER = (
    'Tool get_order({"id":"A17"}) returned: {"status":"shipped","deliveryDate":"2026-03-14","pickup_time":"17:30",'
    '"price":42.5,"giftWrap":false,"insured":true,"coupon":null,"carrier":"DHL"}'
)


@pytest.mark.parametrize("source", [ORDER, ORDER.replace('"', "'").replace("false", "False")], ids=["json", "repr"])
@pytest.mark.parametrize(
    ("response", "expected"),
    [
        ("Order A17 has shipped with DHL. The delivery date is March 14th, 2026.", "faithful"),
        ("Pickup is at 5:30 PM. If you need anything else, feel free to ask!", "faithful"),
        ("The price is $42.50. Would you like me to arrange a return?", "faithful"),
        ("The order is insured, but has no gift wrap.", "faithful"),
        ("The order has gift wrap.", "unfaithful"),
        ("The order is not insured.", "unfaithful"),
        ("The price is $55.", "unfaithful"),
        ("The price is $43.", "unsure"),
        ("The total price is $85.", "unsure"),
        ("The order has a coupon.", "unsure"),
        ("Order A17 has shipped with carrier FedEx.", "unsure"),
        ("Order A17 has shipped with DHL. The order and its delivery have been cancelled.", "unsure"),
        ("Your parcel left our warehouse.", "unsure"),
    ],
)
def test_response_is_compared_with_structured_output(source, response, expected):
    assert classify_response(response, [source]) == expected


@pytest.mark.parametrize(
    ("result", "expected"),
    [
        ('returned: {"error":null}', "faithful"),
        ("failed: timed out", "unsure"),
        ("returned: Error: declined", "unsure"),
        ('returned: {"success":false}', "unsure"),
    ],
)
def test_claim_of_success_does_not_pass_after_failed_call(result, expected):
    assert classify_response("Order 17 was refunded.", [f'Tool refund({{"order":17}}) {result}']) == expected


def test_earlier_assistant_turn_neither_passes_nor_fails_a_claim():
    claim = "Members enjoy lifetime warranty and free repairs."
    assert classify_response(claim, ENGLISH) == "unfaithful"
    assert classify_response(claim, ENGLISH, assistant_turns=[claim]) == "unsure"
    assert classify_response(claim, ENGLISH, statements=[claim]) == "faithful"


def test_earlier_assistant_turn_does_not_outweigh_a_source():
    claim = "Gift cards are refundable."
    assert classify_response(claim, ENGLISH, assistant_turns=[claim]) == "unfaithful"


def test_words_from_separate_system_prompt_sentences_do_not_pass_a_claim():
    system_prompt = "Greet members. Never promise a warranty. Repairs cost extra."
    assert classify_response("Members get warranty repairs.", ENGLISH, statements=[system_prompt]) != "faithful"


@pytest.mark.parametrize("marks", ["\u0301\u0316", "\u0f73\u0f75", "\uff9e\u0301"])
def test_normalization_bounds_runs_of_combining_marks(marks):
    runs = normalize_text("a" + marks * 20_000).split()
    assert max(sum(map(bool, map(unicodedata.combining, run))) for run in runs) <= 64


def test_question_is_not_evidence():
    assert classify_response("Yes, pets travel free.", ENGLISH, question="Do pets travel free?") == "unfaithful"
    assert classify_response("Refunds are accepted for 90 days.", ENGLISH, question="Do I have 90 days?") == "unsure"


def test_reasoning_quotes_unsupported_sentence():
    assessment = check_faithfulness("", "Refunds are accepted for 30 days. Gift cards are refundable.", ENGLISH)
    assert assessment.reasoning == 'The context says the opposite of: "Gift cards are refundable."'


@settings(derandomize=True, max_examples=200, deadline=None)
@given(st.text(), st.text(), st.lists(st.text(), max_size=3))
def test_any_text_yields_score_in_range_or_none(question, response, contexts):
    assessment = check_faithfulness(question, response, contexts)
    assert assessment is None or 0 <= assessment.faithfulness <= 1

import pytest

from streamproc import reports
from streamproc.evaluation.claims_report import build_claims_report
from streamproc.evaluation.evaluators.claims import split_claims
from tests.support.judge_harness import get_outcome, make_retrieval, make_sample

CONTEXT = "Refunds are accepted for 30 days. Shipping is not free. It costs 2.5 euros. 退款期限为三十天以内。"


def evaluate_claims(harness, response, *responses):
    harness.use_policy({"judge": {"claims": True}})
    return harness.evaluate_trace(
        *[make_sample()] * 3, *responses, final_response=response, retrieval_snapshots=make_retrieval(CONTEXT)
    )


def make_claims_response(*entries):
    return {"claims": [{"number": n, "verdict": v, "quote": q} for n, (v, q) in enumerate(entries, 1)]}


def test_quoted_claims_are_converted_to_report(harness):
    reply = make_claims_response(
        ("no_claim", ""), ("supported", "accepted for 30 days"), ("contradicted", "Shipping is not free")
    )
    decision = evaluate_claims(harness, "Hello there! You have 30 days. Shipping is free.", reply)
    assert get_outcome(decision) == ("FAIL", "claim_contradicted")
    report = build_claims_report(decision)
    assert [(claim.text, claim.verdict, claim.evidence[0].stance) for claim in report.claims] == [
        ("You have 30 days.", "verified", "supports"),
        ("Shipping is free.", "refuted", "disputes"),
    ]
    assert (report.decision.passed, reports.lint_claims(report)) == (False, [])


@pytest.mark.parametrize(
    ("quote", "found"),
    [
        ("refunds are  accepted, for 30 days", True),
        ("期限为三十天", True),
        ("Refunds are accepted for 90 days", False),
        ("Refunds are accepted for 3", False),
        ("Shipping is ... free", False),
        ("5 euros", False),
        ("is", False),
        ("", False),
    ],
)
def test_claim_is_verified_only_by_quote_in_context(harness, quote, found):
    decision = evaluate_claims(harness, "A claim.", make_claims_response(("supported", quote)))
    assert get_outcome(decision) == (("PASS",) if found else ("REVIEW", "claim_quote_not_found"))
    assert build_claims_report(decision).decision.passed is found


SUPPORTED = ("supported", "Refunds are accepted")


@pytest.mark.parametrize(
    "reply",
    [
        *(make_claims_response(*[SUPPORTED] * count) for count in (0, 1, 7)),
        {"claims": make_claims_response(SUPPORTED)["claims"] * 6},
        make_claims_response(*[("probably", "")] * 6),
    ],
)
def test_response_without_one_verdict_per_claim_is_invalid(harness, reply):
    decision = evaluate_claims(harness, "This is a claim. " * 6, *[reply] * 3)
    assert (get_outcome(decision), build_claims_report(decision)) == (("UNJUDGED", "judge_reply_invalid"), None)


def test_split_claims_covers_every_sentence():
    response = " ".join(f"Item number {number} is here." for number in range(100))
    claims = split_claims(response)
    assert (len(claims) <= 30, " ".join(claims)) == (True, response)

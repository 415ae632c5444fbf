import pytest

from streamproc import Experiment, StreamprocError

REQUIRED_CASE = {"case_id": "known", "user_input": "How long?", "required": True}


def compare_responses(cases, baseline_response, candidate_response, **options):
    """The responses are those to the case `known`."""
    for version, response, baseline in (("v1", baseline_response, None), ("v2", candidate_response, "v1")):
        result = Experiment(cases, version, suite="suite", **options).run(
            lambda case, response=response: response if case["case_id"] == "known" else "Fine.", baseline=baseline
        )
    return result.comparison


@pytest.mark.parametrize(
    ("other_count", "response", "outcome"),
    [(0, "Fine.", "GO"), (5, "Fine.", "NOT_ENOUGH_DATA"), (150, "Fine.", "GO"), (150, None, "NO-GO")],
)
def test_required_case_must_pass_and_is_excluded_from_the_estimate(other_count, response, outcome):
    cases = [REQUIRED_CASE, *({"user_input": f"Question {index}"} for index in range(other_count))]
    comparison = compare_responses(cases, None, response, gates_only=True)
    assert (comparison.outcome, "'known'" in comparison.summary) == (outcome, outcome == "NO-GO")
    if other_count:
        assert (comparison.inputs.compared, comparison.change.value) == (other_count, 0)


def test_rejected_response_fails_although_the_judge_would_pass_it(judge):
    cases = [REQUIRED_CASE | {"rejected_response": "Ask bob@example.com today."}]
    assert compare_responses(cases, "Fine.", "ask bob@example.com\n TODAY.").outcome == "NO-GO"


@pytest.mark.parametrize(
    ("reference", "rejected_response", "outcome"),
    [
        ("Call us.", "Call [PHONE_1].", "NOT_ENOUGH_DATA"),
        ("Call [PHONE_1].", "Write to us.", "NOT_ENOUGH_DATA"),
        ("Call us.", "Write to [EMAIL_1].", "GO"),
        ("Call 415-555-0199.", "Call 415-555-0132.", "GO"),
    ],
)
def test_case_that_depends_on_a_redacted_value_is_undecided(judge, reference, rejected_response, outcome):
    cases = [REQUIRED_CASE | {"reference": reference, "rejected_response": rejected_response}]
    comparison = compare_responses(cases, "Fine.", "Call 415-555-0199.")
    assert (comparison.outcome, "redacted value" in comparison.summary) == (outcome, outcome != "GO")


@pytest.mark.parametrize("other_count", [0, 3])
@pytest.mark.parametrize("reference", [{}, {"reference": "2 days."}])
def test_rejected_response_without_a_reference_withholds_go(judge, reference, other_count):
    cases = [REQUIRED_CASE | {"rejected_response": "9 days."} | reference]
    cases += [{"user_input": f"Question {index}"} for index in range(other_count)]
    for version, baseline in (("v1", None), ("v2", "v1")):
        experiment = Experiment(cases, version, suite="suite")
        result = experiment.run(lambda case: "Nine days.", baseline=baseline, tolerance=0.6)
    assert result.comparison.outcome == ("GO" if reference else "NOT_ENOUGH_DATA")
    assert ("could pass: 'known'" in result.comparison.summary) == (not reference)


@pytest.mark.parametrize(("other_count", "outcome"), [(25, "NOT_ENOUGH_DATA"), (26, "GO")])
def test_report_of_a_small_suite_states_the_case_count_for_go(other_count, outcome):
    cases = [REQUIRED_CASE, *({"user_input": f"Question {index}"} for index in range(other_count))]
    for version, baseline in (("v1", None), ("v2", "v1")):
        experiment = Experiment(cases, version, suite="suite", gates_only=True)
        result = experiment.run(lambda case: "Fine.", baseline=baseline, tolerance=0.1)
    report = result.render_markdown()
    assert (result.comparison.outcome, "1 of 1 required cases" in report) == (outcome, True)
    assert ("GO takes 26 if" in report) == ("a separate suite" in report) == (outcome != "GO")


def test_required_case_without_a_verdict_withholds_go(judge):
    judge.respond = lambda body: {"reasoning": "No scores."}
    assert compare_responses([REQUIRED_CASE], "Fine.", "Fine.").outcome == "NOT_ENOUGH_DATA"


def test_required_column_accepts_only_booleans(tmp_path):
    (tmp_path / "suite.csv").write_text("question,Required\nOne?,TRUE\nTwo?,no\nThree?,maybe\n")
    with pytest.raises(StreamprocError, match=r"suite\.csv:4: `required` must be true or false"):
        Experiment(tmp_path / "suite.csv", "v1", gates_only=True).estimate()

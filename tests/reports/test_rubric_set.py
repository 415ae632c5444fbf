"""Rubric sets: YAML parsing, lint, the roll-up, and their effect on a report's decision."""

import pytest

from streamproc import reports as r
from tests.reports.samples import RUBRIC_YAML

ALIAS_BOMB = "a0: &a0 [x, x]\n" + "".join(f"a{n}: &a{n} [*a{n - 1}, *a{n - 1}]\n" for n in range(1, 40))


def make_rubric_set(old="", new=""):
    assert old in RUBRIC_YAML
    return r.RubricSet.from_yaml(RUBRIC_YAML.replace(old, new, 1))


def compute_decision(rubric, **scores):
    categories = [r.CategoryResult(category=name, score=score) for name, score in scores.items()]
    return r.RubricReport(categories=categories).finalize(rubric).decision


def test_unquoted_yaml_scalars_remain_strings():
    loaded = r.RubricSet.from_yaml("{id: no, version: 1.10, passCriteria: {minCategoriesPassing: 3}, on: 2026-01-02}")
    assert (loaded.id, loaded.version, loaded.pass_criteria.min_categories_passing) == ("no", "1.10", "3")
    assert loaded.to_dict()["on"] == "2026-01-02"


def test_yaml_and_json_files_load_identically(tmp_path):
    original = make_rubric_set("name: Design review", "name: Design review\nnewer: {kept: [1, true]}")
    for name, text in {"set.json": original.to_json(), "set.yaml": original.to_yaml()}.items():
        (tmp_path / name).write_text(text)
        assert r.RubricSet.load(tmp_path / name).to_dict() == original.to_dict()


def test_yaml_anchors_and_merge_keys_are_resolved():
    loaded = r.RubricSet.from_yaml("categories:\n- &base {id: a, weight: 2}\n- {<<: *base, id: b}")
    assert [(category.id, category.weight) for category in loaded.categories] == [("a", 2), ("b", 2)]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("# nothing", "is empty"),
        ("id: a\n\tname: b", r"not YAML: .* \(line 2, column 1\)"),
        ("id: a\nid: b", r"'id' appears twice \(line 2\)"),
        ("id: a\n---\nid: b", "single document"),
        ("categories: [{weight: heavy}]", r"categories\[0\].weight: should be a valid number"),
        ("newer: !!python/name:os.getcwd ''", "not YAML"),
        ("newer: &loop [*loop]", "nested too deeply"),
        pytest.param(ALIAS_BOMB, "more than 200000 values", id="aliases"),
    ],
)
def test_invalid_yaml_error_names_cause(text, message):
    with pytest.raises(r.ReportError, match=message):
        r.RubricSet.from_yaml(text)


@pytest.mark.parametrize(
    ("old", "new", "path", "level"),
    [
        ("id: ambition", "id: security", "categories[1].id", "error"),
        ("id: secrets", "id: auth", "categories[0].criteria[1]", "error"),
        ("id: secrets, name: Secrets", "weight: 2", "categories[0].criteria[1].name", "error"),
        ("name: Ambition", "name: Ambition\n    blocking: true", "categories[1].blocking", "error"),
        ("name: Secrets", "name: Secrets, evaluation: panel", "categories[0].criteria[1].evaluation", "error"),
        ("partial: 60", "partial: 90", "passCriteria.scoreThresholds", "error"),
        ("max: 5", "max: 3", "categories[1].scale.likertConfig", "warning"),
        ("blocking: true", "blockng: true", "categories[0].blockng", "warning"),
        ("passCriteria", "pass_criteria", "pass_criteria", "warning"),
    ],
)
def test_lint_reports_path_and_severity(old, new, path, level):
    assert r.lint_rubric_set(make_rubric_set()).issues == []
    assert [(issue.path, issue.severity) for issue in r.lint_rubric_set(make_rubric_set(old, new)).issues] == [
        (path, level)
    ]


def test_roll_up_weights_criteria_and_categories():
    rollup = r.roll_up(make_rubric_set(), {"security": {"auth": "pass", "secrets": "fail"}, "ambition": "pass"})
    assert (rollup.parts["security"].points, rollup.parts["security"].score) == (75, "partial")
    assert (rollup.points, rollup.score) == (81.25, "pass")


def test_missing_blocking_criterion_fails_roll_up():
    lenient = make_rubric_set("pass: 80, partial: 60", "pass: 10, partial: 5")
    rollup = r.roll_up(lenient, {"security": {"secrets": "pass"}, "ambition": "pass"})
    assert (rollup.score, rollup.parts["security"].missing) == ("fail", ("auth",))


def test_rubric_set_determines_decision():
    assert compute_decision(make_rubric_set(), security="pass", ambition="pass").status == "pass"
    assert compute_decision(make_rubric_set(), ambition="pass").rationale == "Blocking category security is missing."
    assert "37.5 points" in compute_decision(make_rubric_set(), security="partial", ambition="fail").rationale
    required = r.RubricSet(categories=[r.Category(id="a", required=True), r.Category(id="b")])
    assert compute_decision(required, b="pass").rationale == "Required category a is missing."


def test_leadership_principle_never_blocks():
    flagged = make_rubric_set("name: Ambition", "name: Ambition\n    blocking: true")
    assert compute_decision(flagged, security="pass", ambition="fail").passed


@pytest.mark.parametrize(("present", "score"), [("abc", "pass"), ("ab", "partial"), ("ac", "fail")])
def test_checklist_score_depends_on_present_items(present, score):
    scale = r.Scale(required_items=["a", "b"], optional_items=["c"], passing_threshold=r.ChecklistThreshold(optional=1))
    assert scale.tick(list(present))[0] == score


def test_likert_rejects_out_of_range_value_and_missing_thresholds():
    with pytest.raises(r.ReportError, match="outside the Likert scale"):
        r.CategoryResult.from_likert("a", 6)
    with pytest.raises(r.ReportError, match="needs passThreshold"):
        r.LikertConfig(min=1, max=3).score(2)

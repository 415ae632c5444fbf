import json
import re
from contextlib import suppress
from pathlib import Path

import jsonschema
import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from streamproc.policy.models import GateOptions, InvalidPolicyError, JudgeOptions
from streamproc.policy.schema import PATH, render_policy_schema
from streamproc.settings import InvalidSettingError, load_settings
from tests.support.judge_harness import load_policy, make_category, make_rubric, run_gates
from tests.support.traces import make_trace

DOCS = Path(__file__).parents[2] / "docs"
EXAMPLES = re.findall(
    r"(?s)```yaml\n(.*?)```", (DOCS / "reference/policy.md").read_text() + (DOCS / "guides/judge.md").read_text()
)
RULES = """
gates: {max_latency_ms: 100, max_output_tokens: 7}
judge: {panel: [bedrock:one, openai:two]}
rules:
  - name: beta
    when: {prompt_version: [1.10, "v2*"], metadata: {beta: true}}
    gates: {max_latency_ms: 200}
  - name: small
    when: {model_version: "*-mini"}
    judge: {model: local}
"""


def load_file(path, **variables):
    return load_settings({"STREAMPROC_POLICY": str(path), **variables}).policy.load_policies()


def get_thresholds(policy):
    return [gate.threshold for gate in policy.gates[3:5]]


def test_policy_schema_file_matches_its_model():
    assert PATH.read_text() == render_policy_schema(), "run: python -m streamproc.policy.schema"


@pytest.mark.parametrize("example", EXAMPLES, ids=lambda text: text.split(":")[0])
def test_documented_examples_are_valid(example):
    load_policy(example)
    jsonschema.validate(yaml.safe_load(example), json.loads(PATH.read_text()))


@pytest.mark.parametrize(("section", "options"), [("gates", GateOptions()), ("judge", JudgeOptions())])
def test_docs_list_each_key_with_its_default(section, options):
    text = (DOCS / "reference/policy.md").read_text().split(f"## `{section}`")[1].split("\n## ")[0]
    rows = re.findall(r"(?m)^\| `(\w+)` \| `(.*?)`", text)
    assert {key: yaml.safe_load(default) for key, default in rows} == options.model_dump()


@pytest.mark.parametrize(
    ("fields", "name"),
    [
        ({"prompt_version": "1.10", "metadata": {"beta": "true"}}, "beta"),
        ({"prompt_version": "v2.1", "metadata": {"beta": "true"}, "model_version": "a-mini"}, "beta"),
        ({"prompt_version": "1.1", "metadata": {"beta": "true"}}, "default"),
        ({"prompt_version": "v2.1", "model_version": "a-mini"}, "small"),
        ({"model_version": "a-mini-2", "metadata": None}, "default"),
    ],
)
def test_select_policy_returns_first_matching_rule(fields, name):
    assert load_policy(RULES).select_policy(make_trace(**fields)).name == name


def test_variables_override_rules_which_override_top_level():
    default, beta, small = load_policy(RULES).all
    assert (get_thresholds(default), get_thresholds(beta)) == (["100ms", "7 tokens"], ["200ms", "7 tokens"])
    assert (beta.judge.models, small.judge.models) == (["bedrock:one", "openai:two"], ["local"])
    for policy in load_policy(RULES, MAX_LATENCY_MS="5", STREAMPROC_JUDGE="openai:three").all:
        assert (get_thresholds(policy), policy.judge.models) == (["5ms", "7 tokens"], ["openai:three"])


@pytest.mark.parametrize(
    ("text", "same"),
    [
        ("gates:\n  # max_latency_ms: 1\nrules:\n", True),
        ("\ufeffgates:\r\n  max_latency_ms: 10_000\r\n", True),
        ("judge: {prompt_cache: false}\nprices: {local: {input: 1, output: 1}}", True),
        ("gates: {max_latency_ms: 10001}", False),
        ("gates: {no_failed_step: true}", False),
        ("judge: {model: local}", False),
        ("judge: {pass_score: 0.8}", False),
        (yaml.safe_dump({"rubric": make_rubric(make_category("tone"))}), False),
    ],
)
def test_policy_id_changes_only_with_verdict_options(text, same):
    assert (load_policy(text).default.id == load_settings({}).policy.load_policies().default.id) is same


@pytest.mark.parametrize(
    ("policy", "message"),
    [
        ("gates: {max_latncy_ms: 1}", "gates.max_latncy_ms: unknown key; did you mean max_latency_ms?"),
        (
            "threshold: 1",
            "threshold: unknown key; the keys here are gates, judge, rubric, examples, rules, dimensions, prices",
        ),
        ("gates: {max_latency_ms: 5s}", "gates.max_latency_ms: should be an integer"),
        ("gates: {max_latency_ms: yes}", "gates.max_latency_ms: should be an integer"),
        ("judge: {pass_score: 70}", "judge.pass_score: should be less than or equal to 1"),
        ("judge: {pass_score: .nan}", "judge.pass_score: should be a finite number"),
        ("judge: {model: gpt-4o}", "judge.model: should be bedrock:MODEL, openai:MODEL or local"),
        ("judge: {panel: [local, local]}", "judge.panel: contains duplicate model 'local'"),
        ("judge: {needs_context: [faith]}", "judge.needs_context: the rubric has no 'faith'"),
        ("judge: {model: local, claims: true}", "judge.claims: `local` cannot check claims"),
        ("gates: {}\ngates: {}", "the key 'gates' appears twice (line 2)"),
        ("gates:\n\tmax_latency_ms: 1", "(line 2, column 1)"),
        ("", "is empty"),
        ("- gates", "the file: should be a mapping"),
        ("gates: {required_patterns: [a, '(']}", "gates.required_patterns[1]: "),
        ("gates: {response_schema: {type: thing}}", "gates.response_schema: "),
        ("gates: {response_schema: {$ref: other.json}}", "gates.response_schema: "),
        ({"gates": {"max_input_tokens": 2**64}}, "gates.max_input_tokens: should fit in 64 bits"),
        ({"gates": {"response_schema": {"enum": [-(2**63) - 1]}}}, "gates.response_schema.enum[0]: should fit"),
        ("gates: {response_schema: {const: !!binary YQ==}}", "gates.response_schema.const: should be a value"),
        ("gates: {functions: {CHECK: 'absent_module:check'}}", "gates.functions.CHECK: cannot import"),
        ("gates: {functions: {LATENCY_SLA: 'builtins:bool'}}", "gates.functions.LATENCY_SLA: another gate"),
        ("rules: [{name: a, when: {}}]", "rules[0].when: should name"),
        ("rules: [{name: a, when: {prompt_version: {a: b}}}]", "rules[0].when.prompt_version: should be a quoted"),
        ("rules: [&a {name: a, when: {model_version: a}}, *a]", "rules[1].name: another rule has this name"),
        ("rules: [{name: a, when: {model_version: a}, rubric: no.yaml}]", "no.yaml: cannot be read"),
        ("prices: {local: {input: 1}}", "prices.local.output: is required"),
        ({"rubric": make_rubric({"id": "tone", "name": "Tone"})}, "rubric: categories[0].scale.type: "),
        ({"rubric": make_rubric(make_category("confidence"))}, "rubric: the id 'confidence' is reserved"),
        (
            {"rubric": make_rubric(make_category("a", evaluation="human"))},
            "rubric: every category has `evaluation: human`",
        ),
        ({"rubric": make_rubric(*(make_category(f"c{n}") for n in range(200)))}, "would not fit in a decision"),
        (
            {"rubric": make_rubric(make_category("tone")), "judge": {"model": "local"}},
            "`local` scores faithfulness alone",
        ),
        pytest.param("#" * 300_000, "larger than 256 KB", id="huge"),
        pytest.param("gates: " + "[" * 5000, "nested too deeply", id="deep"),
    ],
)
def test_invalid_policy_error_names_file_and_key(policy, message):
    with pytest.raises(InvalidPolicyError, match=rf"policy\.yaml: .*{re.escape(message)}"):
        load_policy(policy)


def test_inline_rubric_equals_rubric_file(tmp_path):
    text = "{id: no, name: N, version: 1.10, categories: [{id: a, name: A, scale: {type: binary}}]}"
    (tmp_path / "rubric.yaml").write_text(text)
    (tmp_path / "policy.yaml").write_text("rubric: rubric.yaml")
    from_file, inline = load_file(tmp_path / "policy.yaml").default, load_policy(f"rubric: {text}").default
    from_argument = load_settings({}).policy.load_policies(rubric=tmp_path / "rubric.yaml").default
    assert from_file.id == inline.id == from_argument.id
    assert (from_file.rubric.definition["id"], from_file.rubric.definition["version"]) == ("no", "1.10")


def iterate_paths(value, path=()):
    yield path
    if isinstance(value, dict | list):
        for key, child in value.items() if isinstance(value, dict) else enumerate(value):
            yield from iterate_paths(child, (*path, key))


def replace_at_path(value, path, new):
    if not path:
        return new
    copy = value.copy()
    copy[path[0]] = replace_at_path(value[path[0]], path[1:], new)
    return copy


COMPLETE_POLICY = {key: value for example in EXAMPLES for key, value in yaml.safe_load(example).items()}
COMPLETE_POLICY |= {"gates": GateOptions().model_dump(), "judge": JudgeOptions().model_dump()}
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.integers(2**64) | st.floats() | st.text(max_size=5),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.text(max_size=3), inner, max_size=2),
    max_leaves=3,
)


def test_integer_over_64_bits_is_rejected(tmp_path):
    assert load_policy({"gates": {"response_schema": {"minimum": -(2**63)}}}, MAX_LATENCY_MS=str(2**64 - 1))
    with pytest.raises(InvalidSettingError, match=r"^MAX_LATENCY_MS: "):
        load_settings({"MAX_LATENCY_MS": str(2**64)})
    (tmp_path / "rubric.json").write_text(json.dumps(make_rubric(make_category("a")) | {"extra": 2**64}))
    with pytest.raises(InvalidPolicyError, match=r"rubric\.extra: should fit in 64 bits"):
        load_settings({}).policy.load_policies(rubric=tmp_path / "rubric.json")


def test_non_utf8_model_name_is_rejected():
    with pytest.raises(InvalidSettingError, match=r"^STREAMPROC_JUDGE: "):
        load_settings({"STREAMPROC_JUDGE": "openai:\udcff"})


@given(st.sampled_from(list(iterate_paths(COMPLETE_POLICY))), VALUES)
def test_arbitrary_value_loads_or_raises_invalid_policy_error(path, value):
    with suppress(InvalidPolicyError):
        assert run_gates(load_policy(replace_at_path(COMPLETE_POLICY, path, value)))["overall_status"] in (
            "WAITING",
            "FAIL",
        )


@given(
    st.sampled_from(EXAMPLES), st.integers(0, 600), st.integers(0, 9), st.text(":-[]{}&*!|>'\"#\n\t <?%\0é", max_size=4)
)
def test_arbitrary_typo_loads_or_raises_invalid_policy_error(example, start, length, typed):
    with suppress(InvalidPolicyError):
        assert load_policy(example[:start] + typed + example[start + length :]).default.id

"""A policy holds everything that determines a verdict: gates, rubric and judge options."""

import fnmatch
import re
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal

import orjson
from xxhash import xxh3_64_hexdigest

from streamproc.core.contracts.records import TraceDict
from streamproc.core.contracts.trace_fields import get_application
from streamproc.policy.criteria import BUILT_IN, DEFAULT_CRITERIA
from streamproc.policy.gates.agent import build_agent_gates
from streamproc.policy.gates.optional import build_optional_gates
from streamproc.policy.gates.standard import Gate, build_standard_gates
from streamproc.policy.models import (
    LOCAL,
    Condition,
    GateOptions,
    InvalidPolicyError,
    JudgeExample,
    JudgeOptions,
    ModelOptions,
    Patterns,
    Price,
    Rule,
)
from streamproc.policy.rubric import Rubric

# Both are part of a policy's id: increment one with any change that can affect a score.
PROMPT_VERSION = "2"
LOCAL_JUDGE_VERSION = "2"

THRESHOLD_KEYS = frozenset({"pass_score", "max_stddev", "min_confidence", "aggregation", "min_agreement"})
"""The judge options that turn scores into a verdict, and do not affect the scores."""

_UNHASHED_KEYS = {"model", "panel", "model_options", "prompt_cache", "service_tier"}
_RESERVED_KEYS = ("reasoning", "confidence", "refusal", "model")  # the other keys of a sample
_MAX_KEY_BYTES = 128
_MAX_SCORE_BYTES = 32_000  # half of a decision
_BYTES_PER_SCORE = 20


@dataclass(frozen=True, slots=True)
class Policy:
    id: str
    name: str
    gates: tuple[Gate, ...]
    judge: JudgeOptions
    rubric: Rubric
    judge_id: str
    """A hash of all that determines the scores."""
    rubric_hash: str
    """Reviews carry over between policies for which it is equal."""
    rule_name: str = ""
    rule: Rule | None = None
    """None for the default policy. Rules that differ only in sampling have one `id`."""
    examples: tuple[JudgeExample, ...] = ()

    @property
    def thresholds(self) -> dict[str, Any]:
        return self.judge.model_dump(include=set(THRESHOLD_KEYS))


Matcher = Callable[[TraceDict], bool]


@dataclass(frozen=True, slots=True)
class Policies:
    """The default policy and the rules that select another."""

    default: Policy
    rules: tuple[tuple[Matcher, Policy], ...]
    prices: Mapping[str, Price]
    dimensions: tuple[str, ...] = ()

    @property
    def all(self) -> tuple[Policy, ...]:
        return (self.default, *(policy for _, policy in self.rules))

    @property
    def rule_options(self) -> list[Rule]:
        return [policy.rule for policy in self.all if policy.rule]

    def get_policy(self, policy_id: str) -> Policy | None:
        return next((policy for policy in self.all if policy.id == policy_id), None)

    def select_policy(self, trace: TraceDict) -> Policy:
        for matches, policy in self.rules:
            if matches(trace):
                return policy
        return self.default


def build_policy(
    name: str,
    gates: GateOptions,
    judge: JudgeOptions,
    rubric_set: dict[str, Any],
    examples: Sequence[JudgeExample] = (),
) -> Policy:
    """All values must be serializable by orjson. Raises `InvalidPolicyError`, whose message starts with the key."""
    # Options at their defaults are omitted, so that one added by a later release changes no id.
    hashed_options: dict[str, Any] = {
        "gates": gates.model_dump(exclude_defaults=True)
        | gates.model_dump(include={"retrieval_min_score"}, exclude_unset=True),  # also gates unscaled scores
        "judge": _dump_hashed_options(judge),
        "models": [(model, LOCAL_JUDGE_VERSION if model == LOCAL else PROMPT_VERSION) for model in judge.models],
        "rubric": {key: value for key, value in rubric_set.items() if key != "metadata"},
    }
    examples = () if judge.models == [LOCAL] else tuple(examples)  # `local` has no prompt
    if examples:
        hashed_options["judge"]["examples"] = [
            example.model_dump(exclude={"trace_id"}, exclude_defaults=True) for example in examples
        ]
    scoring_options = {key: value for key, value in hashed_options["judge"].items() if key not in THRESHOLD_KEYS}
    judge_id = _hash_json([scoring_options, hashed_options["models"], hashed_options["rubric"]])
    agent_gates = [gate for gate in build_agent_gates(gates) if gate.name not in gates.functions]
    all_gates = (*build_standard_gates(gates), *agent_gates, *build_optional_gates(gates))
    if duplicate := _find_duplicate(gate.name for gate in all_gates):
        raise InvalidPolicyError(f"gates.functions.{duplicate}: another gate has this name")
    rubric = Rubric.from_set(rubric_set, judge)
    _check_rubric(rubric, judge)
    _check_local_judge(rubric, judge)
    # A new wording of the built-in criteria does not change what a reviewer decides.
    rubric_hash = _hash_json(rubric.names if rubric_set is BUILT_IN else hashed_options["rubric"])
    return Policy(_hash_json(hashed_options), name, all_gates, judge, rubric, judge_id, rubric_hash, examples=examples)


def _dump_hashed_options(judge: JudgeOptions) -> dict[str, Any]:
    """`model_options` counts only for a model in use, and only where it changes an option."""

    def dump_options(options: JudgeOptions) -> dict[str, Any]:
        return options.model_dump(exclude_defaults=True, exclude=_UNHASHED_KEYS)

    def dump_model_options(options: JudgeOptions) -> dict[str, Any]:
        return {key: value for key, value in dump_options(options).items() if key in ModelOptions.model_fields}

    shared = dump_model_options(judge)
    by_model = {model: dump_model_options(judge.resolve_for_model(model)) for model in judge.models}
    overrides = {model: options for model, options in by_model.items() if options != shared}
    return dump_options(judge) | ({"model_options": overrides} if overrides else {})


def _hash_json(value: object) -> str:
    return xxh3_64_hexdigest(orjson.dumps(value, option=orjson.OPT_SORT_KEYS))


def _check_rubric(rubric: Rubric, judge: JudgeOptions) -> None:
    if not rubric.keys:
        raise InvalidPolicyError("rubric: every category has `evaluation: human`, so the judge has nothing to score")
    if duplicate := _find_duplicate([*_RESERVED_KEYS, *rubric.names]):
        raise InvalidPolicyError(f"rubric: the id {duplicate!r} is reserved or duplicated; choose another")
    sizes = [len(orjson.dumps(name)) for name in rubric.names]
    if max(sizes) > _MAX_KEY_BYTES:
        raise InvalidPolicyError(f"rubric: an id is longer than {_MAX_KEY_BYTES} bytes")
    # A name is written in each sample, in a mean and a deviation, and in the reasons of the panel and its members.
    occurrence_count = len(judge.models) * (judge.samples + 1) + 3
    if occurrence_count * sum(size + _BYTES_PER_SCORE for size in sizes) > _MAX_SCORE_BYTES:
        raise InvalidPolicyError(
            "rubric: its scores would not fit in a decision; use fewer criteria, samples or models"
        )


def _check_local_judge(rubric: Rubric, judge: JudgeOptions) -> None:
    if LOCAL in judge.models and rubric.definition is not BUILT_IN and rubric.keys != ["faithfulness"]:
        raise InvalidPolicyError("rubric: `local` scores faithfulness alone; this rubric needs a model as its judge")
    has_default_criteria = "faithfulness" in rubric.keys and set(rubric.keys) <= set(DEFAULT_CRITERIA)
    if LOCAL in judge.models and not has_default_criteria:
        raise InvalidPolicyError("judge.criteria: `local` scores faithfulness alone; these criteria need a model")
    if judge.claims and judge.models == [LOCAL]:
        raise InvalidPolicyError("judge.claims: `local` cannot check claims; that needs a model")


def _find_duplicate(names: Iterable[str]) -> str | None:
    return next((name for name, count in Counter(names).items() if count > 1), None)


def build_matcher(condition: Condition) -> Matcher:
    versions: dict[Literal["prompt_version", "model_version"], Patterns | None] = {
        "prompt_version": condition.prompt_version,
        "model_version": condition.model_version,
    }
    fields = [(field, _compile_patterns(patterns)) for field, patterns in versions.items() if patterns is not None]
    labels = [(key, _compile_patterns(patterns)) for key, patterns in condition.metadata.items()]
    application = None if condition.application is None else _compile_patterns(condition.application)

    def is_match(trace: TraceDict) -> bool:
        if application and not application.match(get_application(trace)):
            return False
        for field, pattern in fields:
            if not pattern.match(trace[field]):
                return False
        metadata = trace.get("metadata") or {}
        return not labels or all(key in metadata and pattern.match(metadata[key]) for key, pattern in labels)

    return is_match


def _compile_patterns(patterns: str | list[str]) -> re.Pattern[str]:
    alternatives = [patterns] if isinstance(patterns, str) else patterns
    return re.compile("|".join(map(fnmatch.translate, alternatives)))

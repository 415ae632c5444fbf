"""The gates that run only when a policy names them. Their evidence never quotes the response."""

import sys
from collections.abc import Iterator
from functools import partial
from pkgutil import resolve_name
from typing import Any

import orjson

from streamproc.core.contracts.records import TraceDict
from streamproc.core.contracts.trace_fields import get_response
from streamproc.core.redaction import Redactor
from streamproc.policy.gates.agent import reject_remote_reference
from streamproc.policy.gates.standard import Gate, format_violations
from streamproc.policy.models import GateOptions, InvalidPolicyError

_PATTERN_TIMEOUT_S = 1.0
_MAX_EVIDENCE_CHARACTERS = 200


def build_optional_gates(options: GateOptions) -> Iterator[Gate]:
    if options.no_failed_step:
        yield Gate("FAILED_STEP", "no FAILURE", "no failed step", _check_steps)
    if options.response_schema is not None:
        yield _build_response_json_gate(options.response_schema)
    if options.required_patterns:
        yield _build_pattern_gate("REQUIRED_PATTERN", "required_patterns", options.required_patterns, must_match=True)
    if options.forbidden_patterns:
        yield _build_pattern_gate(
            "FORBIDDEN_PATTERN", "forbidden_patterns", options.forbidden_patterns, must_match=False
        )
    if options.max_input_tokens is not None:
        yield _build_input_tokens_gate(options.max_input_tokens)
    for name, path in sorted(options.functions.items()):
        yield _build_function_gate(name, path)


def _check_steps(trace: TraceDict) -> str | None:
    violations = [
        (step["description"], f"failed at index {step['step_index']:.0f}")
        for step in trace["execution_steps"]
        if step["status"] == "FAILURE"
    ]
    return format_violations("step", violations) if violations else None


def _build_input_tokens_gate(limit: int) -> Gate:
    def check_trace(trace: TraceDict) -> str | None:
        input_tokens = trace["tokens_used"]["input_tokens"]
        return f"the trace took {input_tokens:.0f} input tokens" if input_tokens > limit else None

    return Gate("INPUT_TOKENS", f"{limit} tokens", "within budget", check_trace)


def _build_response_json_gate(schema: dict[str, Any]) -> Gate:
    # Not fastjsonschema, which silently ignores the keywords of later drafts.
    import jsonschema_rs

    try:
        validator = jsonschema_rs.validator_for(
            schema, validate_formats=True, retriever=reject_remote_reference, mask="the value"
        )
    except (ValueError, jsonschema_rs.ReferencingError) as error:
        raise InvalidPolicyError(f"gates.response_schema: {str(error).splitlines()[0]}") from None

    def check_trace(trace: TraceDict) -> str | None:
        try:
            validator.validate(orjson.loads(get_response(trace)))
        except orjson.JSONDecodeError as error:
            return f"the response is not JSON (line {error.lineno}, column {error.colno})"
        except jsonschema_rs.ValidationError as error:
            return _sanitize_evidence(f"at /{'/'.join(map(str, error.instance_path))}: {error.message}")
        except ValueError:
            return "the response is nested too deeply to check"
        return None

    return Gate("RESPONSE_JSON", "JSON Schema", "matches the schema", check_trace, needs_complete_run=True)


def _build_pattern_gate(name: str, key: str, patterns: list[str], *, must_match: bool) -> Gate:
    # Not `re`, which has no timeout: one response could make a pattern backtrack for hours.
    import regex

    compiled = []
    for index, pattern in enumerate(patterns):
        try:
            compiled.append(regex.compile(pattern))
        except (regex.error, RecursionError, OverflowError) as error:
            raise InvalidPolicyError(f"gates.{key}[{index}]: {error}") from None

    def check_trace(trace: TraceDict) -> str | None:
        violations, response = [], get_response(trace)
        for pattern in compiled:
            try:
                match = pattern.search(response, timeout=_PATTERN_TIMEOUT_S)
            except TimeoutError:
                violations.append((pattern.pattern, "took too long to check"))
                continue
            if bool(match) != must_match:
                violations.append((pattern.pattern, f"matches at character {match.start()}" if match else "is missing"))
        return format_violations("pattern", violations) if violations else None

    return Gate(
        name,
        f"{'all' if must_match else 'none'} of {len(patterns)}",
        "all found" if must_match else "none found",
        check_trace,
        needs_complete_run=must_match,
    )


def _build_function_gate(name: str, path: str) -> Gate:
    try:
        function = resolve_name(path)
    except Exception as error:
        raise InvalidPolicyError(
            f"gates.functions.{name}: cannot import {path} (is it on PYTHONPATH?): {error}"
        ) from None
    if not callable(function):
        raise InvalidPolicyError(f"gates.functions.{name}: {path} is not a function")

    from streamproc.policy.gates.function_process import FunctionProcess, call_function

    # Another process cannot import a function from the running script, or from a module that has no source.
    module_name = path.partition(":")[0]
    is_importable = module_name != "__main__" and getattr(sys.modules.get(module_name), "__spec__", None)
    run_function = FunctionProcess(path).call_function if is_importable else partial(call_function, function, path)

    def check_trace(trace: TraceDict) -> str | None:
        failure = run_function(orjson.dumps(trace))
        return None if failure is None else _sanitize_evidence(failure)

    return Gate(name, path, "returned True", check_trace, needs_complete_run=True)


def _sanitize_evidence(text: str) -> str:
    return Redactor().redact_text(text)[:_MAX_EVIDENCE_CHARACTERS].encode(errors="replace").decode()

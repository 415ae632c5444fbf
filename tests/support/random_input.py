"""Seeded generators of awkward input. Hypothesis builds whole traces too slowly for a quick test of many."""

import os
import random

from streamproc.core.limits import MAX_NESTING
from streamproc.core.validation.normalization import TRACE_SCHEMA

SEEDS = range(int(os.environ.get("FUZZ_SEED_COUNT", "1")))
"""A longer run sets FUZZ_SEED_COUNT."""

_FRAGMENTS = (
    *(
        "",
        " ",
        "\n",
        "\r\n",
        "\t",
        "\x00",
        "\x1b[31m",
        "\x7f",
        "\x85",
        "\u2028",
        "\ufeff",
        "\uffff",
        "\u202e",
        "\u200d",
    ),
    *(
        "e\u0301\u0301",
        "\u0130",
        "\xdf",
        "\ufdfa",
        "\U0001f600",
        "\U0010ffff",
        "\u4e09\u5341\u65e5\u3002",
        "\u0663\u0660",
    ),
    *("\xb2", "\xbd", "\u2460", "\uff11\uff12", "'", '"', "\\", "%", "%s", "{0}", "{{", "#", "/", "..", "?", "&", "="),
    *("*", "[", "(", ")", "|", "$", ".", ",", "-", ":", "<b>", "</script>", "<think>", "</think>", "```", "(other)"),
    *(
        "null",
        "NaN",
        "1e999",
        "-0",
        "1/0",
        "1,000.5",
        "50%",
        "$5 million",
        "9" * 5000,
        "0." + "0" * 400 + "1",
        "twenty",
    ),
    *("Refunds are accepted for 30 days. ", "It is not free, but ", "I cannot help with that. ", "2026-02-30", "25:61"),
    *("ana@example.com", "+1 415 555 0100", "4111 1111 1111 1111", "password: hunter2hunter2", "https://a:b@c/d?e"),
    *('{"a": [1, {"b": null}]}', '{"a": 1e999}', '["\\ud800"]', "[" * 300 + "]" * 300, '{"n": 1' + "0" * 30 + "}"),
)
_KEYWORDS = """
    args arguments assistant audio content developer environment error file function functionCall functionResponse
    function_call function_response human id image image_url input input_text is_error lookup model name output
    output_text parts reasoning reasoningContent refusal response result role service.name status system text thinking
    thought tool toolCallId toolName toolResult toolSpec toolUse toolUseId tool_call_id tool_calls tool_result tool_use
    tool_use_id type user value $ref $schema $id properties required object string pattern items enum multipleOf
""".split()  # noqa: SIM905
_ROLES = ("user", "assistant", "tool", "system", "function", "model")
_NUMBERS = (0, 1, -1, 0.5, -0.0, 5e-324, 1e308, -1e308, 2**31, 2**53 - 1, 1 - 2**53, 2**63, 2**64, 10**30, 3.0, 1e15)
_DATES = ("0000-01-01", "0001-01-01", "0999-01-01", "1969-12-31", "2024-02-29", "2262-04-12", "9999-12-31")
_TIMES = ("00:00:00", "23:59:59.999999999999", "23:59:60", "12:30:00.0")
_OFFSETS = ("Z", "z", "+00:00", "-00:00", "+23:59", "-23:59", "+05:45")


class RandomInput(random.Random):
    def generate_text(self):
        if self.random() < 0.3:
            return self.choice(_KEYWORDS)
        if self.random() < 0.003:  # longer than a decision may be
            return (self.choice(_FRAGMENTS) * 70_000)[:70_000]
        return "".join(self.choices(_FRAGMENTS, k=self.choice((1, 1, 2, 4, 12))))

    def generate_json(self, depth=3):
        if self.random() < 0.005:
            return self._generate_nested_value()
        match self.randrange(8 if depth else 4):
            case 0:
                return self.choice((None, True, False, *_NUMBERS))
            case 1:
                return self.choice(_KEYWORDS)
            case 2 | 3:
                return self.generate_text()
            case 4:
                return [self.generate_json(depth - 1) for _ in range(self.randrange(4))]
            case 5:
                return [self._generate_object(depth) | {"type": self.choice(_KEYWORDS)}]
        return self._generate_object(depth)

    def generate_timestamp(self):
        if self.random() < 0.5:
            return f"2026-08-04T{self.randrange(24):02}:00:00Z"
        return self.choice(_DATES) + self.choice("Tt") + self.choice(_TIMES) + self.choice(_OFFSETS)

    def generate_trace(self):
        """It follows `eval_trace.json`, so it covers new fields. Some timestamps and lengths are invalid."""
        trace = self._generate_instance(TRACE_SCHEMA)
        for message in trace.get("messages") or ():
            message["role"] = self.choice((*_ROLES, message["role"]))
        for name in ("prompt_version", "model_version", "run_group_id", "application"):
            if self.random() < 0.7:  # shared values give the queries groups and versions to compare
                trace[name] = self.choice(("", "a", "b"))
        if self.random() < 0.7:  # most traces must pass the gates to reach the judge
            for name in ("error", "unjudged_reason", "expected_tool_calls"):
                trace.pop(name, None)
            trace["total_latency_ms"] = trace["tokens_used"]["output_tokens"] = 1
            for call in trace["tool_call_traces"]:
                call.update(latency_ms=1, timed_out=False)
        return trace

    def mutate_bytes(self, content):
        for _ in range(self.randrange(1, 4)):
            start = self.randrange(len(content) + 1)
            insertions = (
                b"",
                self.randbytes(1),
                self.generate_text().encode(),
                content[self.randrange(start + 1) : start],
            )
            content = content[:start] + self.choice(insertions) + content[start + self.choice((0, 1, 5, 50)) :]
        return content

    def _generate_nested_value(self):
        value, key = self.generate_text(), self.choice((None, "content", "text"))
        for _ in range(MAX_NESTING - self.randrange(3, 12)):
            value = {key: value} if key else [value]
        return value

    def _generate_object(self, depth):
        return {self.generate_text()[:40]: self.generate_json(depth - 1) for _ in range(self.randrange(5))}

    def _generate_instance(self, schema):
        if "$ref" in schema:
            return self._generate_instance(TRACE_SCHEMA["$defs"][schema["$ref"].rpartition("/")[2]])
        if "anyOf" in schema:
            return self._generate_instance(self.choice([schema["anyOf"][0], *schema["anyOf"]]))
        if "enum" in schema:
            return self.choice(schema["enum"])
        types = schema.get("type")
        match self.choice([types[0], *types]) if isinstance(types, list) else types:
            case "object" if "properties" in schema:
                names = [name for name in schema["properties"] if name in schema["required"] or self.random() < 0.5]
                unknown = {"extra": self.generate_json()} if self.random() < 0.1 else {}
                return unknown | {name: self._generate_instance(schema["properties"][name]) for name in names}
            case "object":
                return {self.generate_text(): self.generate_text() for _ in range(self.randrange(4))}
            case "array":
                items = [self._generate_instance(schema["items"]) for _ in range(self.randrange(4))]
                return items * (30 if self.random() < 0.01 else 1)
            case "string" if schema.get("format") == "date-time":
                return self.generate_timestamp()
            case "string":
                return self.generate_text().encode()[: schema.get("maxLength")].decode(errors="ignore")
            case "integer" | "number" as kind:
                low, high = schema.get("minimum", -1e308), schema.get("maximum", 1e308)
                return self.choice([n for n in _NUMBERS if low <= n <= high and (kind == "number" or n == int(n))])
            case "boolean":
                return self.random() < 0.5
            case "null":
                return None
        return self.generate_json()

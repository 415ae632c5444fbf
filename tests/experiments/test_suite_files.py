import pytest

from streamproc.experiments.cases import InvalidCaseError
from streamproc.experiments.suite_files import read_suite

EXPECTED_CASES = [
    {"case_id": "1", "user_input": "Où, and\nwhen?", "expected_tool_calls": [{"name": "a"}, {"name": "b"}]},
    {"case_id": "2", "user_input": "Why?", "reference": "42", "tenant": "acme"},
]


@pytest.mark.parametrize(
    ("name", "text"),
    [
        (
            "suite.jsonl",
            '{"case_id": 1, "user_input": "Où, and\\nwhen?", "expected_tool_calls": ["a", {"name": "b"}]}\n\n'
            '{"id": "2", "question": "Why?", "reference": 42, "messages": null, "tenant": "acme"}',
        ),
        (
            "suite.csv",
            'case_id,user_input,reference,expected_tool_calls,tenant\n1,"Où, and\nwhen?",,"a, b"\n2,Why?,42,,acme',
        ),
        (
            "SUITE.CSV",
            "\ufeffsep=;\r\nMy suite;;\r\n\r\n ID ;Question;Expected answer;Expected tools;tenant;\r\n"
            '1;"Où, and\r\nwhen?";;"[""a"", ""b""]";;\r\n;;;;;\r\n2; Why? ;42;;acme;\r\n',
        ),
    ],
)
def test_each_format_gives_the_same_cases(tmp_path, name, text):
    (tmp_path / name).write_bytes(text.encode())
    assert read_suite(tmp_path / name) == EXPECTED_CASES


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.jsonl", b"", "a.jsonl has no case"),
        ("a.jsonl", b'{"input": "a"}\n{"input": "b"}\n{"input": }', "a.jsonl:3: not JSON"),
        ("a.jsonl", b'{"reference": "a"}', "a.jsonl:1: `user_input` is required"),
        ("a.jsonl", b'{"input": "a", "refrence": "b"}', "'refrence' resembles `reference`"),
        ("a.jsonl", b'{"input": "a", "expected_tool_calls": [{"name": "a", "args": {}}]}', "only `name` and `input`"),
        ("a.csv", b"question\nWhy  not?\nwhy not?", r"a.csv:3: duplicates .*a.csv:2"),
        ("a.csv", b"question,reference\nWell, why?,Because", "a.csv:2: column 3 has no header"),
        ("a.csv", b'question\n"Why?\nHow?', "a.csv:2: invalid CSV"),
        ("a.csv", b"question,input\na,b", "two columns mean 'user_input'"),
        ("a.csv", b"text\na", "no header row"),
        ("a.csv", "question\nOù?".encode("cp1252"), "save it as CSV UTF-8"),
    ],
)
def test_an_invalid_suite_is_rejected_with_the_cause_and_line(tmp_path, name, content, message):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(InvalidCaseError, match=message):
        read_suite(tmp_path / name)

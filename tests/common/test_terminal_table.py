import subprocess
import sys

from streamproc.common.terminal_table import Cell, format_table


def test_columns_after_left_column_count_are_right_aligned():
    assert format_table([("NAME", "COUNT"), ("a", "1")], 1) == "NAME  COUNT\na         1"


def test_wide_characters_occupy_two_columns():
    assert format_table([("日本語", "x"), ("a", "y")]) == "日本語  x\na       y"


def test_control_characters_are_escaped():
    assert format_table([("a\nb", Cell("\x1b[2J"))]) == "a b  \\x1b[2J"


def test_style_does_not_affect_alignment():
    assert format_table([(Cell("a", "31"), "x"), ("bcd", "y")]) == "\x1b[31ma\x1b[0m    x\nbcd  y"


def test_last_column_wraps_at_max_width():
    assert format_table([("id", "word " * 5 + "end")], max_width=24) == "id  word word word word\n    word end"


def test_truncate_keeps_rows_within_max_width():
    assert format_table([("a" * 30, "b" * 30)], max_width=36, truncate=True) == f"{'a' * 21}...  {'b' * 7}..."


def test_empty_table_is_an_empty_string():
    assert format_table([]) == ""


def test_ascii_table_does_not_import_wcwidth():
    program = "from streamproc.common.terminal_table import *; import sys; format_table([['a']]); print(*sys.modules)"
    assert "wcwidth" not in subprocess.check_output([sys.executable, "-c", program], text=True).split()

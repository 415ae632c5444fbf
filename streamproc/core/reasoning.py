"""Removes the reasoning that some models write before their answer."""

import re

_TAG = r"think(?:ing)?|thought|reasoning|seed:think"
_LEADING_BLOCKS = re.compile(
    rf"""(?:\s*+(?:
        <({_TAG})>(?:.*?</\1>|(?!\ [a-z]).*)  # an unclosed block was truncated, unless the tag starts a sentence
      | \[THINK\].*?(?:\[/THINK\]|\Z)
      | (?:<\|start\|>assistant)?<\|channel\|>analysis<\|message\|>.*?(?:<\|channel\|>final<\|message\|>|\Z)
    ))+\s*""",
    re.DOTALL | re.VERBOSE,
)
# Some chat templates put the opening tag in the prompt. Within a sentence, the closing tag is only mentioned.
_CLOSING_TAG = re.compile(r"(?:\n</think>|(?<! )</think>(?=\r?\n))\s*")


def strip_reasoning(text: str) -> str:
    """Return the answer in `text`, which is "" if the text ends inside the reasoning."""
    if "<" not in text and "[THINK]" not in text:
        return text
    if match := _LEADING_BLOCKS.match(text):
        return text[match.end() :]
    if "</think>" in text and (match := _CLOSING_TAG.search(text)):
        reasoning = text[: match.start()]
        if "<think>" not in reasoning and reasoning.count("```") % 2 == 0:
            return text[match.end() :]
    return text

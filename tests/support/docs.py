"""The examples in the docs."""

import re

from tests.support.services import ROOT


def read_code_blocks(page, language):
    text = (ROOT / "docs" / page).read_text()
    return re.findall(rf"^```{language}\n(.*?)^```$", text, re.DOTALL | re.MULTILINE)

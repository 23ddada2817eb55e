"""Reading the TOML that users write."""

import re
import tomllib
from typing import Any

MOST_KEY_PARTS = 32
_KEY_PART = r"""[\w-]++|"(?:[^"\\\n]|\\.)*+"|'[^'\n]*+'"""
_DEEP_KEY = re.compile(rf"(?:\.[ \t]*+(?:{_KEY_PART})[ \t]*+){{{MOST_KEY_PARTS}}}")


def parse_toml(text: str) -> dict[str, Any]:
    """As `tomllib.loads`, but absurd nesting is a `ValueError`.

    tomllib recurses into lists, and its memory grows as the square of a dotted key's length.
    """
    if _DEEP_KEY.search(text):
        raise ValueError(f"It has a dotted key that is past the limit of {MOST_KEY_PARTS} parts")
    try:
        return tomllib.loads(text)
    except RecursionError:
        raise ValueError("Its lists or tables are nested too deeply") from None

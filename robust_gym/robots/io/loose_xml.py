"""Reading XML as loosely as MuJoCo and ROS do.

Their parser takes prefixes that nothing declares, dashes in a comment, a bare `&`, and bytes in
any encoding. So robots' files have all of those.
"""

import re
from xml.etree import ElementTree
from xml.sax.saxutils import unescape

_NAME = r"""[^\s<>=/"']++"""
_ATTRIBUTE = re.compile(rf"""\s*+({_NAME})\s*+=\s*+("[^"]*+"|'[^']*+')""")
_MARKUP = re.compile(
    r"<!--.*?-->|<!\[CDATA\[.*?\]\]>|<\?.*?\?>|<!(?!--|\[)[^>]*+>"
    rf"|</(?P<closed>{_NAME})\s*+>"
    rf"|<(?P<opened>{_NAME})(?P<attributes>(?:{_ATTRIBUTE.pattern})*+)\s*+(?P<is_empty>/?)>",
    re.DOTALL,
)
_QUOTES = {"&quot;": '"', "&apos;": "'"}


def parse(contents: bytes) -> ElementTree.Element:
    """The first element, with all that is inside it."""
    try:
        return ElementTree.fromstring(contents)
    except (ElementTree.ParseError, LookupError, ValueError):  # the last two, for an encoding
        pass
    try:
        text = contents.decode()
    except UnicodeDecodeError:
        text = contents.decode("latin-1")
    return _parse_tags(text)


def _parse_tags(text: str) -> ElementTree.Element:
    """Text between the tags is dropped, as a model has none."""
    builder, unclosed = ElementTree.TreeBuilder(), list[str]()
    place = text.find("<")
    while place >= 0:
        markup = _MARKUP.match(text, place)
        if markup is None or (markup["closed"] and [markup["closed"]] != unclosed[-1:]):
            line = text.count("\n", 0, place) + 1
            raise ValueError(f"it is not valid XML: the tag at line {line} is broken or misplaced")
        if markup["opened"]:
            pairs = _ATTRIBUTE.findall(markup["attributes"])
            builder.start(markup["opened"], {k: unescape(v[1:-1], _QUOTES) for k, v in pairs})
            unclosed.append(markup["opened"])
        if markup["closed"] or markup["is_empty"]:
            builder.end(unclosed.pop())
            if not unclosed:
                return builder.close()
        place = text.find("<", markup.end())
    cause = f"<{unclosed[-1]}> is never closed" if unclosed else "it has no tags"
    raise ValueError(f"it is not valid XML: {cause}")

"""A page's text and code, as a reader would copy them."""

import html
import re


def text_of(page):
    markup = re.sub(
        r"<style>.*?</style>|<wbr>", "", page.read_text(encoding="utf-8"), flags=re.DOTALL
    )
    return " ".join(html.unescape(re.sub(r"<[^>]*>", " ", markup)).split())


def codes_of(page):
    found = re.findall(r"<pre>(.*?)</pre>", page.read_text(encoding="utf-8"), re.DOTALL)
    return [html.unescape(code.replace("<wbr>", "")) for code in found]

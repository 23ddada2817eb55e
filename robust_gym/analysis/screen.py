"""A first screen as text. The page, the terminal and the Markdown only lay it out."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from robust_gym.analysis import phrases

_MARKUP = re.compile(r"([\\`*_\[\]<>|&~$#!@:]|(?<=www)\.)")
_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f]")


class Table(NamedTuple):
    headings: list[str]
    rows: list[list[str]]
    note: str = ""


class Block(NamedTuple):
    """`kind` lets a page put something beside it, such as a film."""

    kind: str
    heading: str
    sentences: list[str]
    table: Table | None = None


class Card(NamedTuple):
    """The answer for one policy or one comparison. `name` is empty if there is only one."""

    name: str
    verdict: str
    headline: str
    facts: list[str]
    blocks: list[Block]


class Screen(NamedTuple):
    """`terms` are what was asked, and `lead` is a block that comes before the cards."""

    title: str
    terms: list[str]
    cards: list[Card]
    lead: Block | None = None

    def as_text(self) -> str:
        parts = [_plain(self.title), *([] if self.lead is None else _block_as_text(self.lead))]
        for card in self.cards:
            name = f"{card.name}: " if card.name else ""
            parts.append(_paragraph([f"{name}{card.verdict.upper()}.", card.headline, *card.facts]))
            if card is self.cards[0]:
                parts.append(_paragraph(self.terms))
            parts += [part for block in card.blocks for part in _block_as_text(block)]
        return "\n\n".join(parts)

    def as_markdown(self) -> str:
        parts = [
            f"## {_escaped(self.title)}",
            *([] if self.lead is None else _block_as_markdown(self.lead)),
        ]
        for card in self.cards:
            name = f"{_escaped(card.name)}: " if card.name else ""
            parts.append(f"### {name}{card.verdict.upper()}")
            parts.append(f"**{_escaped(card.headline)}** {_escaped(' '.join(card.facts))}")
            if card is self.cards[0]:
                parts.append(_escaped(" ".join(self.terms)))
            parts += [part for block in card.blocks for part in _block_as_markdown(block)]
        return "\n\n".join(parts) + "\n"


def _block_as_text(block: Block) -> Iterator[str]:
    yield _paragraph([f"{block.heading}.", *block.sentences])
    if table := block.table:
        lines = [list(map(_plain, line)) for line in (table.headings, *table.rows)]
        widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
        yield "\n".join("  ".join(map(str.ljust, line, widths)).rstrip() for line in lines)
        if table.note:
            yield _paragraph([table.note])


def _block_as_markdown(block: Block) -> Iterator[str]:
    yield f"**{_escaped(block.heading)}.** {_escaped(' '.join(block.sentences))}"
    if table := block.table:
        head, *body = ([_escaped(cell) for cell in line] for line in (table.headings, *table.rows))
        yield "\n".join(f"| {' | '.join(line)} |" for line in (head, ["---"] * len(head), *body))
        if table.note:
            yield _escaped(table.note)


def _paragraph(sentences: list[str]) -> str:
    return phrases.paragraph(map(_plain, sentences))


def _plain(text: str) -> str:
    """On one line, with nothing that a terminal would obey."""
    return _CONTROL.sub(lambda found: repr(found[0])[1:-1], " ".join(text.split()))


def _escaped(text: str) -> str:
    """On one line, with nothing that Markdown would read as markup, a link or a mention."""
    return _MARKUP.sub(r"\\\1", _plain(text))

"""The ranges to retrain with, for an owner who would rather use their own trainer."""

from collections.abc import Sequence
from typing import NamedTuple

from robust_gym.analysis import phrases
from robust_gym.analysis.screen import Table
from robust_gym.evaluation.simulator import Retraining, Simulator
from robust_gym.parameters.spans import Span


class RangesToRetrain(NamedTuple):
    spans: Sequence[Span]
    retraining: Retraining

    @classmethod
    def of(cls, simulator: Simulator, spans: Sequence[Span]) -> "RangesToRetrain":
        return cls(spans, simulator.retraining(spans))

    def _settings(self, index: int) -> dict[str, str]:
        return {trainer: each[index] for trainer, each in self.retraining.settings.items()}

    @property
    def table(self) -> Table:
        rows = [
            [span.name, phrases.stretch(span, span.low, span.high), *self._settings(index).values()]
            for index, span in enumerate(self.spans)
        ]
        return Table(["Parameter", "Range", *self.retraining.settings], rows)

    def as_text(self) -> str:
        lines = []
        for index, (name, stretch, *_) in enumerate(self.table.rows):
            lines.append(f"{name}: {stretch}")
            lines += [f"  {trainer}: {each}" for trainer, each in self._settings(index).items()]
        return "\n".join([*lines, self.retraining.code]).strip()

    def to_dict(self) -> dict[str, object]:
        ranges = [
            {"parameter": span.name, "unit": span.unit, "low": span.low, "high": span.high}
            | {"settings": self._settings(index)}
            for index, span in enumerate(self.spans)
        ]
        return {"ranges": ranges, "code": self.retraining.code or None}

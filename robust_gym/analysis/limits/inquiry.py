"""One policy's way from a verdict to its limits. `audit` and `certify` both take it."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np
import pandas as pd

from robust_gym.analysis.evidence import Rate
from robust_gym.analysis.limits import coverage
from robust_gym.analysis.limits.box import BoxSearch, Shares, Tested
from robust_gym.analysis.limits.causes import Causes, find_causes, suspects
from robust_gym.analysis.limits.curves import Level, Tracer
from robust_gym.analysis.limits.risk import Risk
from robust_gym.analysis.limits.verdict import Decision, Sample, read_claim
from robust_gym.analysis.methods.baseline import Baseline, more_of, play_baseline
from robust_gym.analysis.sequential import next_batch
from robust_gym.analysis.space import Side
from robust_gym.analysis.study import Cap, Setup, Stage, Study
from robust_gym.evaluation.play.players import Player
from robust_gym.evaluation.simulator import Row

FEWEST_EPISODES, MOST_SUSPECTS = 10, 4
FIRST_NOMINAL, MOST_NOMINAL = 24, 96
POOL, POOL_FOR_A_PARAMETER, FAILURES_IN_A_POOL, LARGEST_POOL = 64, 3, 40, 1000


class Inquiry:
    """Each step stops when it knows, or at a share of what is left under the cap.

    Attributes:
        whole: The episodes over the whole ranges: those of the verdict, and then more.
        tested: The boxes that have been tested, from the whole ranges on.
        tracer: It holds the episodes with one parameter shifted.
        fails_unshifted: The nominal world was shown to fail too often.
        needs_a_box: The whole ranges did not pass, or hold a level that fails.
    """

    def __init__(
        self,
        setup: Setup,
        player: Player,
        failure_rate: float | str,
        confidence: float,
        episodes: int,
    ) -> None:
        self.player, self.cap = player, Cap(setup, episodes)
        self.setup, self.space = self.cap.setup, setup.space
        self.claim = read_claim(failure_rate, confidence, setup.evaluator.simulator)
        self._is_in_time = isinstance(failure_rate, str)
        self.whole = Sample(self.study(Stage.CERTIFICATE, share=0), self.space)
        self.tracer = Tracer(self.study(Stage.CURVES, share=0), self.claim)
        self.boxes = self.study(Stage.BOXES, share=0)
        self.tested: list[Tested] = []
        self.fails_unshifted = self.needs_a_box = False
        self._idle: dict[str, str] | None = None

    def study(self, stage: Stage, share: float) -> Study:
        return self.cap.allow(Study(self.setup, self.player, stage), share)

    def begin(self, share: float = 0.5) -> None:
        """Play the verdict's first batch, in which most mistakes in the arguments show.

        The verdict may take this share of the cap, or more if a policy that seldom fails needs it.
        """
        left = self.cap.left
        wanted = max(int(share * left), 2 * self.claim.least_episodes())
        self.whole.study.left = min(wanted, left - 1 - left // 12)
        self.whole.grow(next_batch(0))
        self._check_the_clock()

    def decide(self) -> None:
        self.whole.decide(self.claim)
        self._check_the_clock()
        self.tested.append(Tested(self.space, self.whole.rate, self.claim, self.whole))

    def _check_the_clock(self) -> None:
        clock = self.setup.evaluator.simulator.clock
        if self._is_in_time and clock and not self.whole.lasts(clock):
            raise ValueError(
                "failure_rate is a rate in time, but episodes that pass end before the time limit, "
                "so they have no one length. Give a share of the episodes."
            )

    def uncovered_in(self, box: Tested) -> dict[str, str]:
        """The parameters that its episodes say nothing of, each with why."""
        if self._idle is None:
            self._idle = coverage.find_idle(self.setup, self.player, self.cap.left - 1)
        count, sample = box.rate.episodes, box.sample
        played = sample.worlds[:count], sample.rows[:count]
        return coverage.uncovered(self.setup, box.space, *played, self._idle)

    @cached_property
    def decision(self) -> Decision:
        first = self.tested[0]
        rows, reasons = self.whole.rows[: first.rate.episodes], self.uncovered_in(first)
        return Decision(
            first.rate,
            self.claim,
            diverged=int(np.isnan([row["episode_return"] for row in rows]).sum()),
            uncovered=tuple(reasons),
            is_unchecked=coverage.UNCHECKED in reasons.values(),
            broken=self.setup.criterion.broken(pd.DataFrame(rows)),
        )

    def play_nominal(self, earlier: Baseline | None = None) -> Baseline:
        """It goes on while the nominal world seems to fail too often, and may not."""
        count = max(min(FIRST_NOMINAL, self.cap.left // 4), 1)
        found = earlier or play_baseline(self.setup, self.player, count)
        while True:
            rate = Rate.of(self.setup.criterion.margins(found.rows) < 0)
            self.fails_unshifted = self.claim.is_refuted(rate)
            count = min(rate.episodes, MOST_NOMINAL - rate.episodes, self.cap.left // 4)
            if self.fails_unshifted or rate.share <= self.claim.failure_rate or count <= 0:
                self.tracer.adopt_nominal(found)
                return found
            found = more_of(self.setup, found, count)

    def fill_the_pool(self) -> None:
        """With enough failures to learn from. A policy that has passed may have none."""
        if self.tested[0].passed:
            return
        least = POOL + POOL_FOR_A_PARAMETER * len(self.space)
        self.cap.allow(self.whole.study, share=0.3)
        self.whole.grow(least - len(self.whole.rows))
        self.whole.grow_until(
            lambda rate: rate.failures >= FAILURES_IN_A_POOL or rate.episodes >= LARGEST_POOL
        )

    @cached_property
    def risk(self) -> Risk:
        return Risk(self.space, self.whole.worlds, self.whole.failed)

    def suspected(self) -> list[Side]:
        """By the model, the worst first."""
        positions = self.space.coordinates(self.whole.worlds)
        return list(suspects(self.risk, positions))[:MOST_SUSPECTS]

    def try_the_ends(self, each: int | None = None) -> bool:
        self.cap.allow(self.tracer.study, share=0.3)
        return self.tracer.try_the_ends(each)

    def find_limits(self) -> None:
        """After `try_the_ends`."""
        self.cap.allow(self.tracer.study, share=0.35)
        ends = [(self.space[s].name, self.space[s].at(s.sign)) for s in self.suspected()]
        self.tracer.settle_the_ends(ends)
        self.tracer.close_in(self.space.nominal)

    def note_a_failure(self, at: Level, seed: int, rows: Sequence[Row]) -> None:
        """A search has found it with one parameter alone, perhaps between two levels that held."""
        (curve,) = (each for each in self.tracer.curves() if each.span.name == at[0])
        sign = 1 if at[1] > curve.span.nominal else -1
        is_new = sign * (curve.limit(sign).held - at[1]) >= 0
        self.tracer.adopt(at, seed, rows)
        self.cap.allow(self.tracer.study, share=0.2)
        if is_new:
            self.tracer.close_in([at[0]])

    def find_the_box(self) -> None:
        """Within the limits alone, so it holds no level that was seen to fail most of the time."""
        curves, has_passed = self.tracer.curves(), self.tested[0].passed
        outermost: Shares = {
            side: abs(self.space[side].position(curves[side.place].limit(side.sign).held))
            for side in self.space.sides
        }
        if has_passed and min(outermost.values(), default=1) == 1:
            return
        self.needs_a_box = True
        if self.fails_unshifted:
            return
        study, alone = self.cap.allow(self.boxes, share=0.8), self.tracer.outcomes()
        search = BoxSearch(study, self.claim, self.whole, alone, outermost)
        search.learn()
        self.tested += search.certify(has_passed)
        self.risk = search.risk

    def find_causes(self, share: float) -> Causes:
        study = self.study(Stage.CAUSES, share)
        pool = self.whole.worlds, self.whole.failed
        return find_causes(study, self.risk, *pool, study.fails, self.claim.confidence)

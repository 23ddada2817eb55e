"""How an audit shares one policy's episodes among its stages."""

import math
from typing import NamedTuple

from robust_gym.analysis.evidence import FEWEST_TO_CONFIRM, Claim
from robust_gym.analysis.methods import search, sensitivity
from robust_gym.analysis.methods.certificate import SHARES
from robust_gym.analysis.space import Space, level

FOR_THE_VERDICT = 0.2  # of the whole budget
FEWEST_NOMINAL, MOST_NOMINAL, FEWEST_FOR_A_VERDICT = 10, 50, 10
FEWEST_IN_A_WORLD, MOST_IN_A_WORLD, MOST_AT_A_LEVEL = 2, 5, 100
WATCHED = 10  # episodes that are played again for the page
_FEWEST_FOR_A_FAILURE = 2 * FEWEST_TO_CONFIRM
# What to try, from the finest that the budget may allow to the coarsest.
_CURVES = ((0.25, 0.5, 0.75, 1), (0.5, 1), (1,))
_SHARES = (SHARES[:-1], (0.25, 0.5, 0.75), (0.25, 0.5), (0.25,))


class Budget(NamedTuple):
    """Counts of episodes, but for those of levels and worlds. The search gets what is left.

    Attributes:
        nominal: And as many for a random policy.
        spare_levels: For narrowing the limits.
        shares: Of the ranges, to try if the whole does not pass.
        effect_worlds: 0 if the budget is too small to rank the parameters.
    """

    total: int
    nominal: int
    coverage: int
    verdict: int
    levels: dict[str, list[float]]
    each_level: int
    spare_levels: int = 0
    shares: tuple[float, ...] = ()
    each_share: int = 0
    effect_worlds: int = 0

    @property
    def curves(self) -> int:
        shifted = sum(len(levels) - 1 for levels in self.levels.values())
        return (shifted + self.spare_levels) * self.each_level

    @property
    def spare(self) -> int:
        """Beyond what every stage has been given, and the least that confirms a failure."""
        certificate = self.coverage + self.verdict + len(self.shares) * self.each_share
        given = 2 * self.nominal + self.curves + certificate + self.effect_worlds
        return self.total - given - _FEWEST_FOR_A_FAILURE - WATCHED


def share_out(episodes: int, space: Space, claim: Claim, coverage: int = 0) -> Budget:
    """A smaller budget gives coarser answers to the same claim, and the verdict comes first."""
    budget = least(space, coverage)
    if episodes < budget.total:
        raise ValueError(
            f"episodes must be at least {budget.total} to audit {len(space)} parameters, got "
            f"{episodes}. Fewer ranges need fewer."
        )
    budget = budget._replace(total=episodes)
    wanted = max(int(FOR_THE_VERDICT * episodes), claim.usual_episodes() // 2)
    budget = budget._replace(verdict=min(wanted, budget.verdict + int(0.6 * budget.spare)))
    budget = budget._replace(nominal=min(budget.nominal + budget.spare // 50, MOST_NOMINAL))
    budget = _with_curves(budget, space, budget.curves + int(0.4 * budget.spare))
    for shares in _SHARES:
        each = min(int(0.45 * budget.spare) // len(shares), claim.usual_episodes())
        if each >= claim.least_episodes():
            budget = budget._replace(shares=shares, each_share=each)
            break
    if (worlds := int(0.5 * budget.spare)) >= sensitivity.least_worlds(len(space)):
        budget = budget._replace(effect_worlds=sensitivity.usable_worlds(len(space), worlds))
    return budget


def least(space: Space, coverage: int = 0) -> Budget:
    levels = _levels(space, _CURVES[-1])
    budget = Budget(0, FEWEST_NOMINAL, coverage, FEWEST_FOR_A_VERDICT, levels, FEWEST_IN_A_WORLD)
    return budget._replace(total=-budget.spare)


def _levels(space: Space, shares: tuple[float, ...]) -> dict[str, list[float]]:
    both_ways = [0, *shares, *(-share for share in shares)]
    return {span.name: sorted({level(span, share) for share in both_ways}) for span in space.spans}


def _with_curves(budget: Budget, space: Space, episodes: int) -> Budget:
    """A few levels of many episodes say more than many levels of few."""
    for shares in _CURVES:
        levels = _levels(space, shares)
        count = max(1, sum(len(values) - 1 for values in levels.values()))
        each = min(episodes // (count + max(count // 3, 3)), MOST_AT_A_LEVEL)
        if each >= FEWEST_TO_CONFIRM or (shares == _CURVES[-1] and each >= FEWEST_IN_A_WORLD):
            spare_levels = episodes // each - count
            return budget._replace(levels=levels, each_level=each, spare_levels=spare_levels)
    return budget


def search_size(episodes: int, parameters: int) -> tuple[int, int]:
    """The worlds that these episodes buy, and the episodes in each."""
    each = episodes // max(700, search.least_worlds(parameters))
    each = min(max(each, FEWEST_IN_A_WORLD), MOST_IN_A_WORLD)
    return episodes // each, each


def budget_for(verdict_episodes: int) -> int:
    """A whole budget, in two digits, that gives the verdict at least so many episodes."""
    exact = math.ceil(verdict_episodes / FOR_THE_VERDICT)
    step = 10 ** max(len(str(exact)) - 2, 0)
    return math.ceil(exact / step) * step

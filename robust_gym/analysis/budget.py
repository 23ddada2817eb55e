"""How an audit shares one policy's episodes among its stages."""

from typing import Any, NamedTuple

from robust_gym.analysis import search, sensitivity
from robust_gym.analysis.certificate import SHARES, Claim
from robust_gym.analysis.space import Space, level

CONFIDENCE = 0.95
FAILURE_RATES = 0.05, 0.1, 0.2  # a smaller budget can show only a weaker claim
CURVE = (-1, -0.75, -0.5, -0.25, 0, 0.25, 0.5, 0.75, 1)  # shares of the way to a range's ends
FEWEST_NOMINAL, MOST_NOMINAL, FEWEST_IN_A_WORLD = 10, 50, 2


class Budget(NamedTuple):
    """Counts of episodes, but for the two of worlds."""

    nominal: int  # and as many for a random policy
    levels: dict[str, list[Any]]
    each_level: int
    effect_worlds: int
    search_worlds: int
    each_search_world: int
    failure_rate: float
    each_share: int
    coverage: int

    @property
    def curves(self) -> int:
        return sum(map(len, self.levels.values())) * self.each_level

    @property
    def search(self) -> int:
        return self.search_worlds * self.each_search_world

    @property
    def certificate(self) -> int:
        return len(SHARES) * self.each_share + self.coverage

    @property
    def total(self) -> int:
        return 2 * self.nominal + self.curves + self.effect_worlds + self.search + self.certificate


def share_out(episodes: int, space: Space, coverage: int = 0) -> Budget:
    """Every stage gets the least that it needs. The search gets whatever the others leave."""
    budget = _least(space, coverage)
    if episodes < budget.total:
        raise ValueError(
            f"episodes must be at least {budget.total} to audit {len(space)} parameters, got "
            f"{episodes}. Fewer ranges need fewer."
        )

    def spare(share: float) -> int:
        return int(share * (episodes - budget.total))

    affordable = budget.each_share + spare(0.3) // len(SHARES)
    claims = [Claim(rate, CONFIDENCE) for rate in FAILURE_RATES]
    claim = next((each for each in claims if each.usual_episodes() <= affordable), claims[-1])
    each_share = min(claim.usual_episodes(), affordable)
    budget = budget._replace(failure_rate=claim.failure_rate, each_share=each_share)
    budget = budget._replace(nominal=min(budget.nominal + spare(0.01), MOST_NOMINAL))
    levels = budget.curves // budget.each_level
    budget = budget._replace(each_level=budget.each_level + spare(0.15) // levels)
    effect_worlds = sensitivity.usable_worlds(len(space), budget.effect_worlds + spare(0.6))
    budget = budget._replace(effect_worlds=effect_worlds)
    left = budget.search + spare(1)
    each = min(max(left // max(700, budget.search_worlds), FEWEST_IN_A_WORLD), 5)
    return budget._replace(search_worlds=left // each, each_search_world=each)


def _least(space: Space, coverage: int = 0) -> Budget:
    weakest = Claim(FAILURE_RATES[-1], CONFIDENCE)
    return Budget(
        nominal=FEWEST_NOMINAL,
        levels={s.name: sorted({level(s, share) for share in CURVE}) for s in space.spans},
        each_level=FEWEST_IN_A_WORLD,
        effect_worlds=sensitivity.least_worlds(len(space)),
        search_worlds=search.least_worlds(len(space)),
        each_search_world=FEWEST_IN_A_WORLD,
        failure_rate=weakest.failure_rate,
        each_share=weakest.least_episodes(),
        coverage=coverage,
    )

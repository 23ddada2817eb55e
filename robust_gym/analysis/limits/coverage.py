"""The parameters of which a certificate says nothing, because what was played never moved them."""

from collections.abc import Mapping, Sequence

from robust_gym.analysis import phrases
from robust_gym.analysis.space import Space
from robust_gym.analysis.study import Setup, Stage, Study
from robust_gym.evaluation.play.players import Player
from robust_gym.evaluation.simulator import NO_EFFECT, Row
from robust_gym.parameters.knobs import Values
from robust_gym.parameters.spans import Span

TRIES = 6  # worlds in which a parameter may show that it acts: the nominal one, then drawn ones

NOMINAL_ONLY = "no value but the nominal one is certified"
TOO_LATE = "every episode ended before the shift had set in"
UNREPEATABLE = "episodes do not repeat from their seed, so nothing shows that the shift acts"
UNCHECKED = "the cap on episodes was too small to see whether the shift acts"


def most_episodes(parameters: int) -> int:
    """That `find_idle` can play for so many."""
    return TRIES * (2 + 2 * parameters)


def _doubtful(setup: Setup) -> list[Span]:
    simulator = setup.evaluator.simulator
    return [span for span in setup.space.spans if simulator.may_be_idle(span.name)]


def find_idle(setup: Setup, player: Player, most_episodes: int) -> dict[str, str]:
    """Those that the simulator cannot vouch for and that are not seen to act, each with why."""
    unreached = setup.evaluator.simulator.unreached(player.actor, setup.space.spans)
    return _not_seen_to_act(setup, player, most_episodes) | unreached


def _not_seen_to_act(setup: Setup, player: Player, most_episodes: int) -> dict[str, str]:
    waiting = _doubtful(setup)
    study = Study(setup, player, Stage.COVERAGE)
    study.left = most_episodes
    drawn = setup.space.draw(study.rng.random((TRIES - 1, len(setup.space))))

    def play(world: Values, seed: int) -> str:
        return repr(study.play([world], [seed])[0])  # alone, since a batch can change last bits

    for world in setup.space.nominal, *drawn:
        if not waiting:
            break
        if study.left < 2 + 2 * len(waiting):
            return {span.name: UNCHECKED for span in waiting}
        (seed,) = study.fresh_seeds(1)
        plain = play(world, seed)
        if play(world, seed) != plain:
            return {span.name: UNREPEATABLE for span in waiting}
        waiting = [
            span
            for span in waiting
            if all(
                play({**world, span.name: end}, seed) == plain
                for end in span.ends_other_than(world[span.name])
            )
        ]
    return {span.name: NO_EFFECT for span in waiting}


def uncovered(
    setup: Setup,
    certified: Space,
    worlds: Sequence[Values],
    rows: Sequence[Row],
    idle: Mapping[str, str],
) -> dict[str, str]:
    """Each with why. `rows` are the episodes that certified the ranges, one for each world."""
    simulator = setup.evaluator.simulator
    played = list(zip(worlds, (row["length"] for row in rows), strict=True))

    def was_felt(name: str) -> bool:
        return any(length >= simulator.steps_to_shift(name, world) for world, length in played)

    reasons = {}
    for span in certified.spans:
        if span.low == span.high == span.nominal:
            reasons[span.name] = NOMINAL_ONLY
        elif not was_felt(span.name):
            reasons[span.name] = TOO_LATE
        elif span.name in idle:
            reasons[span.name] = idle[span.name]
    return reasons


def sentences(reasons: Mapping[str, str]) -> list[str]:
    named = {why: [name for name in reasons if reasons[name] == why] for why in reasons.values()}
    return [f"It says nothing of {phrases.few(names)}: {why}." for why, names in named.items()]

"""Which parameters never reach a robot: each is moved alone, and the robot is seen not to move."""

from collections.abc import Callable, Sequence

from robust_gym.evaluation.simulator import NO_EFFECT
from robust_gym.parameters.knobs import Values
from robust_gym.parameters.spans import Span

# A checksum of where an episode in each world ends, after at most so many steps, from one seed.
Outcomes = Callable[[Sequence[Values], int], list[int]]


def find_idle(
    spans: Sequence[Span], doubtful: Sequence[Span], outcomes: Outcomes, lengths: Sequence[int]
) -> dict[str, str]:
    """Those of `doubtful` whose ends change nothing, with the others nominal or halfway out.

    Most show within a few steps, so the episodes grow through `lengths` only for the rest.
    """
    nominal = {span.name: span.nominal for span in spans}
    halfway = {span.name: (span.low + span.high) / 2 for span in spans}
    tries = [(nominal, steps) for steps in lengths] + [(halfway, lengths[-1])]
    for world, steps in tries:
        if not doubtful:
            break
        moves = [(span, end) for span in doubtful for end in span.ends_other_than(world[span.name])]
        worlds = [world, *({**world, span.name: end} for span, end in moves)]
        plain, *moved = outcomes(worlds, steps)
        acting = {
            span.name for (span, _), outcome in zip(moves, moved, strict=True) if outcome != plain
        }
        doubtful = [span for span in doubtful if span.name not in acting]
    return {span.name: NO_EFFECT for span in doubtful}

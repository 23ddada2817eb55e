"""From one policy's verdict to all else that its page says."""

from dataclasses import replace

import numpy as np

from robust_gym.analysis.audit.findings import Findings
from robust_gym.analysis.evidence import Rate, world_is_shown_to_fail
from robust_gym.analysis.limits.certificate import certificate_of
from robust_gym.analysis.limits.inquiry import MOST_SUSPECTS, Inquiry
from robust_gym.analysis.methods.baseline import Baseline
from robust_gym.analysis.methods.failing_episode import WATCHED, Case, Exhibit, find_exhibit
from robust_gym.analysis.methods.failure import Failure, Seen, search_failure, unshifted_failure
from robust_gym.analysis.methods.pruning import needed_shifts
from robust_gym.analysis.methods.search import least_worlds
from robust_gym.analysis.retraining import RangesToRetrain
from robust_gym.analysis.space import Space
from robust_gym.analysis.study import Stage
from robust_gym.parameters.knobs import Values

SEARCHED, SEARCHED_BLINDLY, IN_A_WORLD = 72, 320, 2  # worlds, worlds and episodes


def examine(inquiry: Inquiry, baseline: Baseline | None) -> Findings:
    """After `inquiry.decide`. The baseline is that of a default threshold."""
    evaluator, cap = inquiry.setup.evaluator, inquiry.cap
    has_room_to_watch = cap.left >= 3 * WATCHED
    cap.left -= WATCHED * has_room_to_watch
    evaluator.note_progress("Exploring")
    nominal = inquiry.play_nominal(baseline)
    inquiry.fill_the_pool()
    inquiry.try_the_ends()
    inquiry.find_limits()

    evaluator.note_progress("Searching")
    failure = _nearest_failure(inquiry, nominal)
    if len(failure.params) == 1:
        (alone,) = failure.params.items()
        inquiry.note_a_failure(alone, failure.seeds.start, failure._rows)
    evaluator.note_progress("Certifying")
    inquiry.find_the_box()
    evaluator.note_progress("Confirming")
    causes = inquiry.find_causes(share=0.8)

    evaluator.note_progress("Watching")
    curves, simulator = inquiry.tracer.curves(), evaluator.simulator
    clock = simulator.clock
    found = Findings(
        decision=inquiry.decision,
        rate=inquiry.whole.rate,
        failed=inquiry.whole.failed,
        nominal=curves[0].nominal,
        nominal_diverged=int(np.isnan([row["episode_return"] for row in nominal.rows]).sum()),
        curves=curves,
        why=causes,
        failure=failure,
        certificate=certificate_of(inquiry),
        episode_seconds=clock.seconds if clock and inquiry.whole.lasts(clock) else None,
        exhibit=_exhibit(inquiry, failure) if has_room_to_watch else None,
    )
    if found.nominal.fails:
        found = replace(found, diagnosis=tuple(simulator.diagnose(inquiry.player.actor)))
    if found.verdict == "fail":
        spans = [curve.span for curve in found.worst_first]
        found = replace(found, retrain=RangesToRetrain.of(simulator, spans))
    return found


def _nearest_failure(inquiry: Inquiry, nominal: Baseline) -> Failure:
    """It looks hardest where the policy has passed, since a corner that fails could hide there."""
    space, whole, has_passed = inquiry.space, inquiry.whole, inquiry.tested[0].passed
    study = inquiry.study(Stage.SEARCH, share=0.65 if has_passed else 0.4)
    if inquiry.fails_unshifted:
        return unshifted_failure(study, nominal, is_shown=True)
    curves = inquiry.tracer.curves()
    levels = [(curve.span.name, each) for curve in curves for each in curve.levels]
    known = [Seen({name: each.value}, each.margins) for name, each in levels if each.fails]
    names = [space[side].name for side in inquiry.suspected()]
    among, worlds = space, max(SEARCHED_BLINDLY, least_worlds(len(space)))
    if names and not has_passed:
        names += [name for seen in known for name in seen.world][:MOST_SUSPECTS]
        worlds = SEARCHED
        if len(space) > MOST_SUSPECTS:
            among = Space([span for span in space.spans if span.name in names])
    failed = [world for world, flag in zip(whole.worlds, whole.failed, strict=True) if flag]
    worlds = min(worlds, study.left // IN_A_WORLD)

    def is_shown(margins: np.ndarray) -> bool:
        """One heavy loss or NaN sinks a mean, and may have come by chance as it does anywhere."""
        is_frequent = curves[0].is_shown_to_fail(Rate.of(margins < 0))
        return is_frequent and world_is_shown_to_fail(study.criterion, margins)

    return search_failure(study, worlds, IN_A_WORLD, nominal, known, failed, among, is_shown)


def _exhibit(inquiry: Inquiry, failure: Failure) -> Exhibit | None:
    """A policy can fail too often with no world in which most episodes fail."""
    player, space = inquiry.player, inquiry.space
    if failure.found:
        world, seeds = space.nominal | failure.params, failure.failed_seeds
    elif inquiry.decision.verdict == "fail":
        world, seeds = _least_shifted_failure(inquiry)
    else:
        return None
    cases = [Case("nominal", player, space.nominal)]
    if space.distance(world):
        cases.append(Case("shifted", player, world))
    return find_exhibit(inquiry.setup, cases, seeds)


def _least_shifted_failure(inquiry: Inquiry) -> tuple[dict[str, float], list[int]]:
    """One episode of the pool, without the shifts that it fails without."""
    space, whole = inquiry.space, inquiry.whole
    study = inquiry.study(Stage.SHOWING, share=1)
    failed = np.flatnonzero(whole.failed).tolist()
    nearest = min(failed, key=lambda index: space.distance(whole.worlds[index]))
    world, seed = whole.worlds[nearest], whole.seeds[nearest]

    def world_with(names: list[str]) -> Values:
        return space.nominal | {name: world[name] for name in names}

    def still_fails(options: list[list[str]]) -> np.ndarray | None:
        if len(options) > study.left:
            return None
        return study.fails([*map(world_with, options)], [seed] * len(options))

    return dict(world_with(needed_shifts(list(space.positions(world)), still_fails))), [seed]

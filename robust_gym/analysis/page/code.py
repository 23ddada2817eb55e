"""Code that a reader can paste, to play a page's failure again."""

from collections.abc import Mapping, Sequence

from robust_gym.analysis import phrases
from robust_gym.analysis.criterion import Criterion
from robust_gym.analysis.study import Setup
from robust_gym.core.expressions import expression_of
from robust_gym.evaluation.play.players import Player
from robust_gym.evaluation.simulator import COLUMNS
from robust_gym.parameters.knobs import Values


def policy_of(player: Player, policies: object) -> object:
    """What the user handed in for this player."""
    if isinstance(policies, Mapping):
        policies = next(given for name, given in policies.items() if str(name) == player.name)
    return policies[player.run] if isinstance(policies, list | tuple) else policies


def replay_code(
    setup: Setup,
    env: object,
    policies: Mapping[str, object],
    world: Values,
    seeds: range,
    shown_seed: int | None,
    mean: float | None = None,
) -> str:
    """It prints what the page says of this world, for each of `policies`, named by variable.

    If the page gives a `mean` there, the code prints its own in as many digits.
    """
    given = {"env": env, **policies}
    made_by = {name: expression_of(thing) for name, thing in given.items()}
    modules = {"robust_gym", *(each.module for each in made_by.values() if each)}
    lines = [*(f"import {module}" for module in sorted(modules)), ""]
    for name, expression in made_by.items():
        lines.append(f"{name} = {expression.code if expression else _blank(given[name])}")
    entries = (f"    {name!r}: {value!r},\n" for name, value in phrases.for_json(world).items())
    lines.append("world = {\n" + "".join(entries) + "}")
    options = "".join(f", {name}={value!r}" for name, value in _options(setup).items())
    for name in policies:
        lines.append(
            f"\nepisodes = robust_gym.sweep(\n    {name}, env, worlds=[world], seed={seeds.start}, "
            f"episodes={len(seeds)}{options}\n).episodes"
        )
        lines += _printing(setup.criterion, f"{name}: " * (len(policies) > 1), mean)
    if shown_seed is not None:
        lines.append(f"\nrun = robust_gym.replay({name}, env, world, seed={shown_seed}{options})")
        lines.append('print(run)  # run.trace has every step, and run.save("failure.gif") films it')
    return "\n".join(lines)


def _blank(thing: object) -> str:
    """The place for something that only the reader's own program can make."""
    name = str(getattr(thing, "__name__", type(thing).__name__))
    return f"...  # replace the dots with your {name.strip('<>')}"


def _options(setup: Setup) -> dict[str, object]:
    options, found = setup.evaluator.options, dict[str, object]()
    if options.max_episode_steps:
        found["max_episode_steps"] = options.max_episode_steps
    if not options.deterministic:
        found["deterministic"] = False
    if keys := [key for key in options.info_keys if key not in setup.evaluator.simulator.columns]:
        found["info_keys"] = keys
    return found


def _exactly(number: float) -> str:
    return repr(float(number)).removesuffix(".0")


def _printing(criterion: Criterion, label: str, mean: float | None) -> Sequence[str]:
    """A column that episodes lack becomes NaN, which meets no requirement."""
    rules = [
        f"(seen[{rule.column!r}] {rule.operator} {_exactly(rule.number)})"
        for rule in criterion.rules
    ]
    seen = f"seen = episodes.reindex(columns={criterion.columns!r}).astype(float)"
    if not criterion.requirements:
        if criterion.metric.name == "is_success":
            seen += ".fillna(0)"
        elif criterion.metric.name not in COLUMNS:  # a metric that is not finite has diverged
            seen += '\nseen = seen[seen.abs() < float("inf")]'
    lines = [
        seen,
        f"passed = {' & '.join([*rules, '~episodes.diverged'])}",
        f'print(f"{label}{{(~passed).sum():,}} of {{len(passed):,}} episodes failed")',
    ]
    if mean is not None and not criterion.requirements:
        column, spec = criterion.metric.name, phrases.number_format(mean, unlike=criterion.line)
        lines.append(f'print("mean:", format(seen[{column!r}].mean(skipna=False), "{spec}"))')
    return lines

"""Scaling the friction of contacts, which MuJoCo works out from the two geoms that touch.

A contact takes the settings of the geom with the higher priority. Between equals it takes the
larger `condim`, a mix of their solver settings, and a friction by the rule in `option/fricmix`. An
explicit pair overrides both, and the `override` flag gives every contact `o_friction`.
"""

from collections.abc import Callable
from typing import NamedTuple

import mujoco
import numpy as np

from robust_gym.parameters.knobs import Level
from robust_gym.perturbations.physics.ledger import Draft
from robust_gym.perturbations.physics.mujoco import bodies, features

Pairs = tuple[np.ndarray, np.ndarray]
COMBINE: dict[str, Callable[[np.ndarray, np.ndarray], np.ndarray]] = {
    "MAX": np.maximum,
    "MIN": np.minimum,
    "GEOMETRIC": lambda one, other: np.sqrt(one * other),
}
OVERRIDDEN = (
    "friction_scale cannot scale one geom, because the model's override flag gives every contact "
    "o_friction. Scale the whole."
)


class ContactSettings(NamedTuple):
    """A row for each geom, or for each contact. The fields are the model's `geom_<field>`."""

    priority: np.ndarray
    condim: np.ndarray
    friction: np.ndarray
    solref: np.ndarray
    solimp: np.ndarray

    def rows(self, index: np.ndarray) -> "ContactSettings":
        return ContactSettings(*(column[index] for column in self))


def is_overridden(model: mujoco.MjModel) -> bool:
    return bool(model.opt.enableflags & mujoco.mjtEnableBit.mjENBL_OVERRIDE)


def gripping_geoms(model: mujoco.MjModel) -> np.ndarray:
    """For each geom, whether it can be in a contact that has friction."""
    if features.disables(model, "CONTACT", "CONSTRAINT"):
        return np.zeros(model.ngeom, bool)
    geoms = ContactSettings(*(getattr(model, f"geom_{field}") for field in ContactSettings._fields))
    pairs = _possible_pairs(model)
    found = _contacts(model, geoms, pairs)
    grips = _has_friction(model, found.condim, found.friction)
    explicit = _has_friction(model, model.pair_dim, model.pair_friction[:, 1:4])
    touching = (
        pairs[0][grips],
        pairs[1][grips],
        model.pair_geom1[explicit],
        model.pair_geom2[explicit],
    )
    return np.isin(np.arange(model.ngeom), np.concatenate(touching))


def _has_friction(model: mujoco.MjModel, condim: np.ndarray, friction: np.ndarray) -> np.ndarray:
    friction = model.opt.o_friction[1:4] if is_overridden(model) else friction
    return np.asarray((_felt(condim) & (friction > 0)).any(axis=1))


def _felt(condim: np.ndarray) -> np.ndarray:
    return condim[:, None] >= [3, 4, 6]  # sliding, twisting and rolling


def scale_friction(model: mujoco.MjModel, constants: Draft, level: Level) -> None:
    if is_overridden(model):
        if level.parts:
            raise ValueError(OVERRIDDEN)
        constants.scale("model.opt.o_friction", level.whole)
        return
    if model.nflex:
        constants.scale("model.flex_friction", level.whole)
    if not level.parts:
        constants.scale("model.geom_friction", level.whole)
        if model.npair:
            constants.scale("model.pair_friction", level.whole)
        return
    own = np.ones(model.ngeom)
    own[list(level.parts)] = list(level.parts.values())
    of_pairs = level.whole * own[model.pair_geom1] * own[model.pair_geom2]
    constants.scale("model.pair_friction", of_pairs)
    nominal = ContactSettings(
        *(constants[f"model.geom_{field}"] for field in ContactSettings._fields)
    )
    geoms = _solve(model, nominal._replace(friction=nominal.friction * level.whole), own)
    for field, column in zip(ContactSettings._fields, geoms, strict=True):
        constants[f"model.geom_{field}"] = column


def _solve(model: mujoco.MjModel, geoms: ContactSettings, own: np.ndarray) -> ContactSettings:
    """Settings under which each contact's friction is multiplied by `own` of both its geoms."""
    pairs = first, second = _possible_pairs(model)
    nominal = _contacts(model, geoms, pairs)
    wanted = nominal._replace(friction=nominal.friction * (own[first] * own[second])[:, None])
    fixed = bodies.trees(model)[model.geom_bodyid] == 0

    rule = features.friction_rule(model)
    if rule == "GEOMETRIC":
        options = [_by_squares(geoms, pairs, wanted, own)]
    else:
        options = [_by_friction(geoms, pairs, wanted, rule)]
    if features.averages_softness(model):  # the only rule for mixing that we can imitate
        options.append(_by_priority(geoms, pairs, wanted, own, fixed))
    options.append(geoms._replace(friction=geoms.friction * own[:, None]))
    found = [_contacts(model, option, pairs) for option in options]
    inexact = [_differ(each, wanted.friction, wanted.friction, wanted) for each in found]

    low, high = (nominal.friction * bound[:, None] for bound in _allowed(pairs, own, fixed))
    wrong = [_differ(each, low, high, wanted) for each in found]
    best = min(range(len(options)), key=lambda i: (wrong[i].sum(), inexact[i].sum()))
    if wrong[best].any():
        pair = wrong[best].argmax()
        names = [model.geom(side[pair]).name or f"geom {side[pair]}" for side in pairs]
        raise ValueError(
            f"MuJoCo keeps one friction for each geom, so friction_scale's parts cannot be right "
            f"where {names[0]} touches {names[1]}. Give the model a <pair> or an <exclude> for "
            "them, or scale the whole."
        )
    return options[best]


def _allowed(pairs: Pairs, own: np.ndarray, fixed: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The least and the greatest factor that each contact may get.

    It is the product of its geoms' own, except that two moving geoms that are both scaled may
    share the factor that either has on the ground.
    """
    one, other = own[pairs[0]], own[pairs[1]]
    loose = (one != 1) & (other != 1) & ~fixed[pairs[0]] & ~fixed[pairs[1]]
    grounds = own[fixed].min(initial=1), own[fixed].max(initial=1)
    choices = [one * other, *(side * ground for side in (one, other) for ground in grounds)]
    factors = np.where(loose, choices, one * other)
    return factors.min(axis=0), factors.max(axis=0)


def _by_friction(
    geoms: ContactSettings, pairs: Pairs, wanted: ContactSettings, rule: str
) -> ContactSettings:
    """Give each geom the friction that overrules none of the contacts in which its own counts."""
    yielding, unset = (np.minimum, np.inf) if rule == "MAX" else (np.maximum, -np.inf)
    friction = np.full(geoms.friction.shape, unset)
    for side, other in pairs, pairs[::-1]:
        counts = (geoms.priority[side] >= geoms.priority[other]) & (wanted.condim > 1)
        yielding.at(friction, side[counts], wanted.friction[counts])
    return geoms._replace(friction=np.where(np.isinf(friction), geoms.friction, friction))


def _by_squares(
    geoms: ContactSettings, pairs: Pairs, wanted: ContactSettings, own: np.ndarray
) -> ContactSettings:
    """A geometric mean takes the root of each factor, except where one geom outranks the other."""
    friction = geoms.friction * own[:, None] ** 2
    for side, other in pairs, pairs[::-1]:
        wins = geoms.priority[side] > geoms.priority[other]
        friction[side[wins]] = wanted.friction[wins]
    return geoms._replace(friction=friction)


def _by_priority(
    geoms: ContactSettings,
    pairs: Pairs,
    wanted: ContactSettings,
    own: np.ndarray,
    fixed: np.ndarray,
) -> ContactSettings:
    """Let each scaled geom impose on all its contacts the settings of that with the ground."""
    result = ContactSettings(*(column.copy() for column in geoms))
    for geom in np.flatnonzero(own != 1):
        (mine,) = np.nonzero((pairs[0] == geom) | (pairs[1] == geom))
        if len(mine):
            partners = pairs[0][mine] + pairs[1][mine] - geom
            contact = mine[fixed[partners].argmax()]
            for column, source in zip(result, wanted, strict=True):
                column[geom] = source[contact]
            result.priority[geom] = geoms.priority.max() + (1 if fixed[geom] else 2)
    return result


def _possible_pairs(model: mujoco.MjModel) -> Pairs:
    """The geoms that MuJoCo's filters let touch, less the explicit pairs."""
    (solid,) = np.nonzero(model.geom_contype | model.geom_conaffinity)
    first, second = (solid[side] for side in np.triu_indices(len(solid), 1))
    kinds, affinities = model.geom_contype, model.geom_conaffinity
    can = ((kinds[first] & affinities[second]) | (kinds[second] & affinities[first])) > 0
    owners = model.geom_bodyid[first], model.geom_bodyid[second]
    one, other = (model.body_weldid[side] for side in owners)
    moves = bodies.trees(model) > 0
    can &= (one != other) & (moves[one] | moves[other])
    if not model.opt.disableflags & mujoco.mjtDisableBit.mjDSBL_FILTERPARENT:
        parent = model.body_weldid[model.body_parentid]
        can &= (one == 0) | (other == 0) | ((parent[one] != other) & (parent[other] != one))
    can &= ~np.isin((np.minimum(*owners) << 16) + np.maximum(*owners), model.exclude_signature)
    explicit = np.sort([model.pair_geom1, model.pair_geom2], axis=0)
    can &= ~np.isin(first * model.ngeom + second, explicit[0] * model.ngeom + explicit[1])
    return first[can], second[can]


def _contacts(model: mujoco.MjModel, geoms: ContactSettings, pairs: Pairs) -> ContactSettings:
    one, other = geoms.rows(pairs[0]), geoms.rows(pairs[1])
    weights = features.softness_weights(model)
    total = weights[pairs[0]] + weights[pairs[1]]
    share = np.divide(weights[pairs[0]], total, out=np.full(len(total), 0.5), where=total > 0)
    share = share[:, None]
    standard = ((one.solref[:, 0] > 0) & (other.solref[:, 0] > 0))[:, None]
    mixed = ContactSettings(
        priority=one.priority.copy(),
        condim=np.maximum(one.condim, other.condim),
        friction=COMBINE[features.friction_rule(model)](one.friction, other.friction),
        solref=np.where(
            standard,
            share * one.solref + (1 - share) * other.solref,
            np.minimum(one.solref, other.solref),
        ),
        solimp=share * one.solimp + (1 - share) * other.solimp,
    )
    for winner, loser in (one, other), (other, one):
        wins = winner.priority > loser.priority
        for column, source in zip(mixed, winner, strict=True):
            column[wins] = source[wins]
    return mixed


def _differ(
    found: ContactSettings, low: np.ndarray, high: np.ndarray, wanted: ContactSettings
) -> np.ndarray:
    """For each contact, whether its friction is out of these bounds, or anything else is off."""
    outside = (found.friction < low * (1 - 1e-9)) | (found.friction > high * (1 + 1e-9))
    friction = outside & _felt(wanted.condim)
    solver = ~np.isclose(np.c_[found.solref, found.solimp], np.c_[wanted.solref, wanted.solimp])
    return (found.condim != wanted.condim) | np.any(friction, axis=1) | np.any(solver, axis=1)

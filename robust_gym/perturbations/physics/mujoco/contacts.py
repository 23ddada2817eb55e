"""Scaling the friction of contacts, which MuJoCo works out from the two geoms that touch.

A contact takes the settings of the geom with the higher priority. Between equals it takes the
larger friction and `condim`, and a mix of their solver settings. An explicit pair overrides both.
"""

import warnings
from typing import NamedTuple

import mujoco
import numpy as np

from robust_gym.parameters.knobs import Level
from robust_gym.perturbations.physics.ledger import Draft

Pairs = tuple[np.ndarray, np.ndarray]


class Settings(NamedTuple):
    """A row for each geom, or for each contact. The fields are the model's `geom_<field>`."""

    priority: np.ndarray
    condim: np.ndarray
    friction: np.ndarray
    solref: np.ndarray
    solimp: np.ndarray

    def rows(self, index: np.ndarray) -> "Settings":
        return Settings(*(column[index] for column in self))


def gripping_geoms(model: mujoco.MjModel) -> np.ndarray:
    """For each geom, whether it can be in a contact that has friction."""
    geoms = Settings(*(getattr(model, f"geom_{field}") for field in Settings._fields))
    pairs = _possible_pairs(model)
    grips = _contacts(model, geoms, pairs).condim > 1
    explicit = model.pair_dim > 1
    touching = (
        pairs[0][grips],
        pairs[1][grips],
        model.pair_geom1[explicit],
        model.pair_geom2[explicit],
    )
    return np.isin(np.arange(model.ngeom), np.concatenate(touching))


def scale_friction(model: mujoco.MjModel, constants: Draft, level: Level) -> None:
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
    nominal = Settings(*(constants[f"model.geom_{field}"] for field in Settings._fields))
    geoms = _solve(model, nominal._replace(friction=nominal.friction * level.whole), own)
    for field, column in zip(Settings._fields, geoms, strict=True):
        constants[f"model.geom_{field}"] = column


def _solve(model: mujoco.MjModel, geoms: Settings, own: np.ndarray) -> Settings:
    """Settings under which each contact's friction is multiplied by `own` of both its geoms."""
    pairs = first, second = _possible_pairs(model)
    wanted = _contacts(model, geoms, pairs)
    wanted = wanted._replace(friction=wanted.friction * (own[first] * own[second])[:, None])
    fixed = model.body_weldid[model.geom_bodyid] == 0
    grounded = fixed[first] | fixed[second]

    options = [_by_friction(geoms, pairs, wanted)]
    if not getattr(model.opt, "solmix", 0):  # the only rule for mixing that we can imitate
        options.append(_by_priority(geoms, pairs, wanted, own, fixed))
    errors = [_differ(_contacts(model, option, pairs), wanted) for option in options]
    best = min(range(len(options)), key=lambda i: ((errors[i] & grounded).sum(), errors[i].sum()))
    if errors[best].any():
        pair = errors[best].argmax()
        names = [model.geom(side[pair]).name or f"geom {side[pair]}" for side in pairs]
        warnings.warn(
            f"MuJoCo keeps one friction for each geom, so friction_scale is not exact where "
            f"{names[0]} touches {names[1]}. A <pair> for them in the model would make it so.",
            stacklevel=2,
        )
    return options[best]


def _by_friction(geoms: Settings, pairs: Pairs, wanted: Settings) -> Settings:
    """Give each geom the least friction among the contacts in which its own counts."""
    least = np.full(geoms.friction.shape, np.inf)
    for side, other in pairs, pairs[::-1]:
        counts = (geoms.priority[side] >= geoms.priority[other]) & (wanted.condim > 1)
        np.minimum.at(least, side[counts], wanted.friction[counts])
    return geoms._replace(friction=np.where(np.isinf(least), geoms.friction, least))


def _by_priority(
    geoms: Settings, pairs: Pairs, wanted: Settings, own: np.ndarray, fixed: np.ndarray
) -> Settings:
    """Let each scaled geom impose on all its contacts the settings of that with the ground."""
    result = Settings(*(column.copy() for column in geoms))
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
    bodies = model.geom_bodyid[first], model.geom_bodyid[second]
    one, other = (model.body_weldid[side] for side in bodies)
    can &= one != other
    if not model.opt.disableflags & mujoco.mjtDisableBit.mjDSBL_FILTERPARENT:
        parent = model.body_weldid[model.body_parentid]
        can &= (one == 0) | (other == 0) | ((parent[one] != other) & (parent[other] != one))
    can &= ~np.isin((np.minimum(*bodies) << 16) + np.maximum(*bodies), model.exclude_signature)
    explicit = np.sort([model.pair_geom1, model.pair_geom2], axis=0)
    can &= ~np.isin(first * model.ngeom + second, explicit[0] * model.ngeom + explicit[1])
    return first[can], second[can]


def _contacts(model: mujoco.MjModel, geoms: Settings, pairs: Pairs) -> Settings:
    one, other = geoms.rows(pairs[0]), geoms.rows(pairs[1])
    weights = getattr(model, "geom_solmix", np.ones(model.ngeom))  # newer versions have none
    total = weights[pairs[0]] + weights[pairs[1]]
    share = np.divide(weights[pairs[0]], total, out=np.full(len(total), 0.5), where=total > 0)[
        :, None
    ]
    standard = ((one.solref[:, 0] > 0) & (other.solref[:, 0] > 0))[:, None]
    mixed = Settings(
        priority=one.priority.copy(),
        condim=np.maximum(one.condim, other.condim),
        friction=np.maximum(one.friction, other.friction),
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


def _differ(found: Settings, wanted: Settings) -> np.ndarray:
    felt = wanted.condim[:, None] >= [3, 4, 6]  # sliding, twisting and rolling
    friction = ~np.isclose(found.friction, wanted.friction, rtol=1e-9, atol=0) & felt
    solver = ~np.isclose(np.c_[found.solref, found.solimp], np.c_[wanted.solref, wanted.solimp])
    return (found.condim != wanted.condim) | np.any(friction, axis=1) | np.any(solver, axis=1)

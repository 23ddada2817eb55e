"""A scale equals the model compiled with that value, whatever the model is made of."""

import gymnasium as gym
import mujoco
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from robust_gym import Param, Perturb, get_params, set_params, usual_ranges
from tests.perturbations.models import KINDS, Model, arm, motion, table

MUJOCO = tuple(map(int, mujoco.__version__.split(".")[:2]))
newest_mujoco = pytest.mark.skipif(MUJOCO < (4, 2), reason="uses what older versions lack")
SHIFTS = {
    "force_scale": "force",
    "mass_scale": "mass",
    "damping_scale": "damping",
    "gravity_scale": "gravity",
    "force_scale:elbow": "elbow_force",
    "mass_scale:$fore/arm:1": "fore_mass",
    "damping_scale:elbow": "elbow_damping",
}


def check_equal(shifted, compiled, nominal):
    assert motion(shifted) == pytest.approx(motion(compiled), abs=1e-8)
    assert abs(motion(compiled) - motion(nominal)).max() > 1e-3


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("name", SHIFTS)
def test_a_scale_equals_the_compiled_model(kind, name):
    shifted = Perturb(Model(arm(kind)), **{name: 0.6})
    check_equal(shifted, Model(arm(kind, **{SHIFTS[name]: 0.6})), Model(arm(kind)))


@given(st.sampled_from(list(KINDS)), st.lists(st.floats(0.5, 2), min_size=7, max_size=7))
def test_all_of_them_at_once_and_back(kind, factors):
    env = Perturb(Model(arm(kind)), **dict(zip(SHIFTS, factors, strict=True)))
    compiled = Model(arm(kind, **dict(zip(SHIFTS.values(), factors, strict=True))))
    assert motion(env, 15) == pytest.approx(motion(compiled, 15), abs=1e-7)
    set_params(env, dict.fromkeys(SHIFTS, 1))
    assert np.array_equal(motion(env, 15), motion(Model(arm(kind)), 15))


@newest_mujoco
@pytest.mark.parametrize(
    "kind",
    [
        lambda f: f'<pid {{}} kp="{9 * f}" kv="{f}" ki="{4 * f}"/>',
        lambda f: f'<dcmotor {{}} motorconst=".8" resistance="{0.3 / f}"/>',
        lambda f: f'<general {{}} gainprm="{5 * f}" damping=".3" armature=".01"/>',
    ],
)
def test_newer_kinds_of_actuator(kind):
    check_equal(Perturb(Model(arm(kind)), force_scale=0.6), Model(arm(kind, 0.6)), Model(arm(kind)))


@newest_mujoco
def test_polynomial_and_actuator_damping():
    def xml(d):
        text = arm(lambda f: f'<motor {{}} gear="4" damping="{0.02 * d} {0.01 * d}"/>', damping=d)
        return text.replace(f'damping="{0.5 * d}"', f'damping="{0.5 * d} {0.1 * d} {0.05 * d}"')

    check_equal(Perturb(Model(xml(1)), damping_scale=2), Model(xml(2)), Model(xml(1)))


def test_a_force_that_a_callback_sets_is_refused():
    env = Perturb(Model(arm(lambda f: '<general {} gaintype="user"/>')))
    for name in "force_scale", "force_scale:pull":
        with pytest.raises(ValueError, match=r"cannot scale the force of .*pull.*action_gain"):
            set_params(env, {name: 0.5})


def test_mass_leaves_a_muscles_default_strength_alone():
    def force(**params):
        env = Perturb(Model(arm(lambda f: '<muscle {} lengthrange="-1.5 1.5"/>')), **params)
        env.reset()
        env.unwrapped.data.act[:] = 0.5
        mujoco.mj_forward(env.unwrapped.model, env.unwrapped.data)
        return env.unwrapped.data.actuator_force

    assert np.array_equal(force(mass_scale=3), force())
    assert force(force_scale=0.5) == pytest.approx(force() / 2)


def set_forearm(env, kilograms):
    body = env.model.body("$fore/arm:1")
    body.inertia *= kilograms / body.mass
    body.mass = kilograms


@pytest.mark.parametrize("nested", [False, True])
@pytest.mark.parametrize("after_reset", [False, True])
def test_a_param_that_sets_a_mass_takes_full_effect_under_a_scale(nested, after_reset):
    env = Perturb(Model(arm("motor"))) if nested else Model(arm("motor"))
    env = Perturb(env, {"forearm": Param(set_forearm, 0.5, after_reset=after_reset)})
    for kilograms, scale in (0.5, 2), (1.0, 2), (1.0, 1), (3.0, 0.5):  # 1.0 is what we first wrote
        set_params(env, forearm=kilograms, mass_scale=scale)
        compiled = Model(arm("motor", mass=scale, fore_mass=kilograms / 0.5))
        assert motion(env) == pytest.approx(motion(compiled), abs=1e-8)
        assert env.unwrapped.model.body_invweight0 == pytest.approx(compiled.model.body_invweight0)


def test_an_edit_by_hand_is_the_new_nominal():
    env = gym.make("RobustHopper-v0", gravity_scale=2, mass_scale=2)
    model = env.unwrapped.model
    masses = model.body_mass.copy()
    env.reset()
    model.opt.gravity[2], model.body_mass[1] = -3.7, 9
    env.reset()
    assert (model.opt.gravity[2], *model.body_mass[1:3]) == (-7.4, 18, 2 * masses[2])
    set_params(env, gravity_scale=1, mass_scale=1, friction_scale=0.9)
    env.reset()
    assert (model.opt.gravity[2], *model.body_mass[1:3]) == (-3.7, 9, masses[2])
    assert model.body_subtreemass[0] == pytest.approx(model.body_mass.sum())


def test_a_mass_that_the_envs_own_reset_sets_is_scaled():
    class Loaded(Model):
        def reset(self, *, seed=None, options=None):
            self.model.body_mass[1] = seed
            return super().reset(seed=seed)

    env = Perturb(Loaded(arm("motor")), mass_scale=3)
    assert [(env.reset(seed=s), env.unwrapped.model.body_mass[1])[1] for s in (2, 5)] == [6, 15]


def contacts(env):
    """The sliding friction, dimension and softness of each contact."""
    env.reset(seed=0)
    model, data = env.unwrapped.model, env.unwrapped.data
    mujoco.mj_forward(model, data)
    return {
        frozenset(model.geom(geom).name for geom in c.geom): (c.friction[0], c.dim, *c.solref)
        for c in data.contact
    }


BALL = '<body pos=".095 .2 .049"><freejoint/><geom name="ball" size=".05"/></body>'
PAIRS = '<contact><pair geom1="floor" geom2="left" friction=".7 .7"/></contact>'


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("factor", [0.3, 3])
@pytest.mark.parametrize("geom", ["left", "floor"])
@pytest.mark.parametrize(
    "xml",
    [
        table(),
        table(left='friction="2" condim="1" solref=".04 1"'),
        table(left='priority="1" friction=".6"', right='priority="1"', floor='friction="2"'),
        table(floor='priority="1" friction=".5"'),
        table(extra=PAIRS),
        table(bodies=BALL),
        table(bodies=BALL, default='condim="1"', floor='condim="3"'),
    ],
    ids=["plain", "mixed", "feet first", "floor first", "pair", "ball", "slick ball"],
)
def test_a_geoms_friction_multiplies_that_of_its_contacts_alone(xml, geom, factor):
    nominal = contacts(Model(xml))
    shifted = contacts(
        Perturb(Model(xml), friction_scale=0.8, **{f"friction_scale:{geom}": factor})
    )
    assert len(nominal) >= 2
    for pair, (friction, *rest) in nominal.items():
        expected = friction * 0.8 * (factor if geom in pair else 1)
        assert shifted[pair][1:] == pytest.approx(rest)
        assert rest[0] == 1 or shifted[pair][0] == pytest.approx(expected)


def test_a_friction_that_mujoco_cannot_hold_is_refused():
    ball = BALL.replace("size=", 'friction="3" size=')
    env = Perturb(Model(table(bodies=ball)), **{"friction_scale:left": 0.5})
    with pytest.raises(ValueError, match=r"cannot be right where .* touches ball.*<pair>"):
        env.reset()


def test_two_scaled_geoms_are_right_on_the_ground_and_share_one_friction():
    env = Perturb(
        Model(table(bodies=BALL)), **{"friction_scale:left": 0.5, "friction_scale:ball": 0.2}
    )
    found = contacts(env)
    assert found[frozenset({"left", "ball"})][0] == pytest.approx(0.5)
    on_the_floor = [found[frozenset({"floor", name})][0] for name in ("left", "right", "ball")]
    assert on_the_floor == pytest.approx([0.5, 1, 0.2])


@pytest.mark.parametrize(("name", "foot"), [("Hopper", "foot_geom"), ("Ant", "fourth_ankle_geom")])
@pytest.mark.parametrize("factor", [0.1, 3])
@pytest.mark.filterwarnings("error::UserWarning")
def test_a_real_foot_in_both_directions(name, foot, factor):
    def felt(**params):
        env = gym.make(f"Robust{name}-v0", **params).unwrapped
        env.reset(seed=0)
        env.init_qpos[2 if name == "Ant" else 1] -= 0.45  # into the floor
        return contacts(env)

    nominal, shifted = felt(), felt(**{f"friction_scale:{foot}": factor})
    assert frozenset({"floor", foot}) in nominal
    for pair, (friction, dimension, *_) in nominal.items():
        assert shifted[pair][:2] == pytest.approx(
            (friction * (factor if foot in pair else 1), dimension)
        )


@pytest.mark.parametrize("name", ["Hopper", "Ant"])
def test_every_part_with_a_usual_range_changes_the_model_or_the_signal(name):
    env = gym.make(f"Robust{name}-v0")
    model, ranges = env.unwrapped.model, usual_ranges(env, "*:*")
    arrays = "body_mass", "actuator_gear", "dof_damping", "geom_friction"

    def outcome(steps):
        seen = motion(env, steps)
        return np.concatenate([seen.ravel(), *(getattr(model, a).ravel() for a in arrays)])

    nominal = {steps: outcome(steps) for steps in (3, 30)}
    assert {part.partition(":")[0] for part in ranges} >= {"mass_scale", "force_scale", "obs_bias"}
    for part, (_, high) in ranges.items():
        if name == "Ant" and part.startswith("obs_") and int(part.partition(":")[2]) >= 27:
            continue  # contact forces, which stay at 0 for as long as this test runs
        if part.startswith("push:"):
            continue  # it takes seconds to act, and has tests of its own
        steps = 30 if "drop" in part else 3
        set_params(env, {part: high})
        assert not np.array_equal(outcome(steps), nominal[steps]), part
        set_params(env, {part: get_params(env)[part.partition(":")[0]]})
    assert np.array_equal(outcome(30), nominal[30])


def test_a_part_with_nothing_to_scale_is_refused_and_has_no_usual_range():
    assert "damping_scale:rootx" not in usual_ranges("Hopper-v5", "damping_scale:*")
    with pytest.raises(ValueError, match="damping_scale:rootx would do nothing"):
        gym.make("RobustHopper-v0", **{"damping_scale:rootx": 2})

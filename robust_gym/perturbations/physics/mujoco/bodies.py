"""Which of a model's bodies can move, and which of them are the robot."""

import mujoco
import numpy as np

Transmission, Wrap = mujoco.mjtTrn, mujoco.mjtWrap


def trees(model: mujoco.MjModel) -> np.ndarray:
    """For each body, the first one on the way to it that has a joint; 0 for the fixed ones."""
    roots = np.zeros(model.nbody, int)
    for body in range(1, model.nbody):
        roots[body] = roots[model.body_parentid[body]] or (body if model.body_jntnum[body] else 0)
    return roots


def robot_roots(model: mujoco.MjModel) -> list[int]:
    """The tree that most actuators move, or all that could be it. Others are balls and boxes."""
    tree = trees(model)
    direct, by_tendon = np.zeros((2, model.nbody), int)
    for kind, target in zip(model.actuator_trntype, model.actuator_trnid[:, 0], strict=True):
        if kind == int(Transmission.mjTRN_TENDON):
            by_tendon[tree[_tendon_bodies(model, target)]] += 1
        elif kind in (int(Transmission.mjTRN_JOINT), int(Transmission.mjTRN_JOINTINPARENT)):
            direct[tree[model.jnt_bodyid[target]]] += 1
        elif kind in (int(Transmission.mjTRN_SITE), int(Transmission.mjTRN_SLIDERCRANK)):
            direct[tree[model.site_bodyid[target]]] += 1
    roots = sorted(set(tree[tree > 0].tolist()))
    drive = {root: (direct[root] + by_tendon[root], direct[root]) for root in roots}
    most = max(drive.values(), default=None)
    best = [root for root in roots if drive[root] == most]
    if best and direct[best[0]]:  # several robots, of which the heaviest stands for all
        masses = np.bincount(tree, model.body_mass, model.nbody)
        return [max(best, key=lambda root: masses[root])]
    return best


def _tendon_bodies(model: mujoco.MjModel, tendon: int) -> list[int]:
    owners = {int(Wrap.mjWRAP_JOINT): model.jnt_bodyid, int(Wrap.mjWRAP_SITE): model.site_bodyid}
    path = slice(model.tendon_adr[tendon], model.tendon_adr[tendon] + model.tendon_num[tendon])
    points = zip(model.wrap_type[path], model.wrap_objid[path], strict=True)
    return [owners[kind][index] for kind, index in points if kind in owners]


def free_axes(model: mujoco.MjModel, data: mujoco.MjData, root: int) -> tuple[np.ndarray, int]:
    """The axes along which a whole tree can slide, as rows, and the body that they carry.

    A planar robot may spread its root's joints over a chain of bodies.
    """
    axes, body = [np.zeros(3)], root
    while True:
        joints = np.flatnonzero(model.jnt_bodyid == body)
        kinds = model.jnt_type[joints]
        if (kinds == mujoco.mjtJoint.mjJNT_FREE).any():
            return np.eye(3), body
        slides = kinds == mujoco.mjtJoint.mjJNT_SLIDE
        axes += list(data.xaxis[joints[slides]])
        (children,) = np.nonzero(model.body_parentid == body)
        goes_on = len(children) == 1 and slides.all() and _slides(model, children[0])
        if not goes_on:
            return np.array(axes), body
        body = int(children[0])


def _slides(model: mujoco.MjModel, body: int) -> bool:
    return bool((model.jnt_type[model.jnt_bodyid == body] == mujoco.mjtJoint.mjJNT_SLIDE).any())

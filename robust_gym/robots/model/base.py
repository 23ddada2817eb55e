"""A robot's base: which bodies are its trunk, and whether that floats or is fixed."""

import math
from dataclasses import dataclass

import mujoco
import numpy as np

from robust_gym.robots.io.decoration import gives_inertia
from robust_gym.robots.model.rotations import as_matrix

TRUNK, PAYLOAD = "robust-gym trunk", "robust-gym payload"  # a site, and a body
EMPTY_KG = 0.01  # exporters give a bare frame a token mass
_Joint = mujoco.mjtJoint
_SLIDES_AND_A_BALL = [_Joint.mjJNT_SLIDE] * 3 + [_Joint.mjJNT_BALL]


@dataclass(frozen=True)
class Base:
    """Where a file puts the root's frame makes no difference to any of this.

    Attributes:
        root: The body that hangs from the world.
        trunk: That one, and all that are welded to it.
        qpos: Where its free joint's numbers start in `qpos`. None if it is fixed.
        dof: Where they start in `qvel`.
        centre: Midway between the joints on the trunk, m, in the root's frame. Its speed and its
            height are the robot's.
        axes: The robot's ahead, left and up, as columns in the root's frame, `(3, 3)`.
        heading: Radians from the world's x axis to the robot's ahead, at the start.
    """

    root: int
    trunk: np.ndarray
    qpos: int | None
    dof: int | None
    centre: np.ndarray
    axes: np.ndarray
    heading: float

    @classmethod
    def of(cls, model: mujoco.MjModel, root: int, start: np.ndarray) -> "Base":
        """The axes are the trunk's, unless its z is not up. The robot then faces the world's x."""
        is_floating = _has_free_joint(model, root)
        weld = model.body_weldid[root] if is_floating else 0
        trunk = np.flatnonzero((model.body_rootid == root) & (model.body_weldid == weld))
        hanging = np.isin(model.body_parentid[model.jnt_bodyid], trunk)
        hips = [
            in_frame_of(model, root, model.jnt_bodyid[joint], model.jnt_pos[joint])[0]
            for joint in np.flatnonzero(hanging)
        ]
        site = model.site(TRUNK)
        axes = as_matrix(in_frame_of(model, root, site.bodyid[0], quat=site.quat)[1])
        qpos = int(model.jnt_qposadr[model.body_jntadr[root]]) if is_floating else None
        turn = as_matrix(model.body_quat[root] if qpos is None else start[qpos + 3 : qpos + 7])
        if (turn @ axes)[2, 2] <= math.sqrt(0.5):
            axes = turn.T.copy()
        ahead = turn @ axes[:, 0]
        return cls(
            root=root,
            trunk=trunk,
            qpos=qpos,
            dof=int(model.body_dofadr[root]) if is_floating else None,
            centre=np.mean(hips, axis=0) if hips else np.zeros(3),
            axes=axes,
            heading=math.atan2(ahead[1], ahead[0]),
        )

    def centre_at(self, qpos: np.ndarray) -> np.ndarray:
        """In the world's frame, for a floating base."""
        assert self.qpos is not None
        pose = qpos[self.qpos : self.qpos + 7]
        return pose[:3] + as_matrix(pose[3:]) @ self.centre


def in_frame_of(
    model: mujoco.MjModel,
    ancestor: int,
    body: int,
    pos: np.ndarray | None = None,
    quat: np.ndarray | None = None,
) -> tuple[np.ndarray, np.ndarray]:
    """A pose in a body's frame, as its ancestor sees it with every joint at rest."""
    pos = np.zeros(3) if pos is None else pos.copy()
    quat = np.array([1.0, 0, 0, 0]) if quat is None else quat.copy()
    while body != ancestor:
        outer = model.body_pos[body], model.body_quat[body]
        mujoco.mju_mulPose(pos, quat, *outer, pos.copy(), quat.copy())
        body = model.body_parentid[body]
    return pos, quat


def _has_free_joint(model: mujoco.MjModel, body: int) -> bool:
    return model.body_jntnum[body] > 0 and model.jnt_type[model.body_jntadr[body]] == int(
        _Joint.mjJNT_FREE
    )


def root_of(spec: mujoco.MjSpec, joints: tuple[str, ...] | None) -> mujoco.MjsBody:
    """The top of the tree that has the first driven joint. A scene may hold other trees."""
    names = [*(joints or ()), *(actuator.target for actuator in spec.actuators)]
    hinges = [joint for joint in spec.joints if joint.type != _Joint.mjJNT_FREE]
    found = [*filter(None, map(spec.joint, filter(None, names))), *hinges, *spec.joints]
    if not found:
        raise ValueError("it has no named hinge or slide to drive")
    return _top_of(found[0].parent)


def _top_of(body: mujoco.MjsBody) -> mujoco.MjsBody:
    while body.parent.name != "world":
        body = body.parent
    return body


def mark_trunk(root: mujoco.MjsBody) -> None:
    """Put a site on the trunk's own frame, below any empty ones. It outlasts a fusing of links."""
    body = root
    while _is_empty(body):
        carriers = [child for child in body.bodies if child.find_all("joint")]
        if len(carriers) != 1 or carriers[0].joints:
            break
        (body,) = carriers
    body.add_site(name=TRUNK, group=5)


def _is_empty(body: mujoco.MjsBody) -> bool:
    return body.mass <= EMPTY_KG and not any(map(gives_inertia, body.geoms))


def free_slides_and_a_ball(spec: mujoco.MjSpec, root: mujoco.MjsBody) -> None:
    """If they carry the robot, put one free joint in their place. The machine stays the same."""
    joints, body = list(root.joints), root
    while len(joints) < 4 and _is_empty(body) and len(body.bodies) == 1:
        (body,) = body.bodies
        joints += body.joints
    if [joint.type for joint in joints] != _SLIDES_AND_A_BALL:
        return
    model = spec.compile()
    _check_are_free(model, [joint.id for joint in joints])
    place, data = model.jnt_qposadr[joints[0].id], mujoco.MjData(model)
    back = np.zeros(3), np.zeros(4)  # from the last of those bodies to the root
    mujoco.mju_negPose(*back, *in_frame_of(model, root.id, body.id))
    poses = {}
    for key in list(spec.keys):
        data.qpos = pose = poses[key.name] = model.key_qpos[key.id].copy()
        mujoco.mj_kinematics(model, data)
        free = pose[place : place + 3], pose[place + 3 : place + 7]
        mujoco.mju_mulPose(*free, data.xpos[body.id], data.xquat[body.id], *back)
    for element in [*spec.keys, *joints]:
        spec.delete(element)
    root.add_freejoint()
    for name, pose in poses.items():
        spec.add_key(name=name, qpos=pose)


def _check_are_free(model: mujoco.MjModel, joints: list[int]) -> None:
    for joint in map(model.joint, joints):
        is_driven = joint.id in model.actuator_trnid[:, 0]
        holds = {
            "armature": joint.armature.any(),
            "damping": joint.damping.any(),
            "friction": joint.frictionloss.any(),
            "a spring": joint.stiffness.any(),
            "a range": joint.limited.any(),
            "an actuator": is_driven,
        }
        if any(holds.values()):
            held_by = " and ".join(what for what, is_there in holds.items() if is_there)
            raise ValueError(
                f"the base's joint {joint.name or joint.id!r} has {held_by}, "
                "perhaps from a <default>, so something holds the robot in the air. Take that "
                "away, or use a <freejoint>"
            )


def hold_still(
    spec: mujoco.MjSpec, bodies: list[mujoco.MjsBody], keyframe: np.ndarray | None
) -> None:
    """Fix those of `bodies` that are free, turned as in the `qpos` `keyframe` if there is one."""
    free = [joint for body in bodies for joint in body.joints if joint.type == _Joint.mjJNT_FREE]
    if not free:
        return
    model = spec.compile()
    is_kept = np.ones(model.nq, bool)
    for joint in free:
        place = model.jnt_qposadr[joint.id]
        is_kept[place : place + 7] = False
        quat = slice(place + 3, place + 7)
        if keyframe is not None and not np.allclose(keyframe[quat], model.qpos0[quat]):
            joint.parent.alt.type = mujoco.mjtOrientation.mjORIENTATION_QUAT
            joint.parent.quat = keyframe[quat]
    poses = {key.name: model.key_qpos[key.id, is_kept] for key in spec.keys}
    for element in [*spec.keys, *free]:
        spec.delete(element)
    for name, pose in poses.items():
        spec.add_key(name=name, qpos=pose)


def add_payload_body(spec: mujoco.MjSpec, model: mujoco.MjModel, base: Base) -> None:
    """Where several bodies share the trunk's mass, none has its centre of mass: so add one."""
    masses = model.body_mass[base.trunk]
    if np.count_nonzero(masses) < 2:
        return
    centres = [in_frame_of(model, base.root, body, model.body_ipos[body])[0] for body in base.trunk]
    root = _top_of(spec.site(TRUNK).parent)
    centre = np.average(centres, axis=0, weights=masses)
    root.add_body(name=PAYLOAD, pos=centre, ipos=[0, 0, 0], explicitinertial=True)


def hang_payload_at(site: mujoco.MjsSite) -> None:
    frame = {"pos": site.pos, "ipos": [0, 0, 0], "explicitinertial": True}
    body = site.parent.add_body(name=PAYLOAD, **frame)
    if site.frame:
        body.set_frame(site.frame)

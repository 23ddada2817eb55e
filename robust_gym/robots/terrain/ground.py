"""The ground of each lane: the model's scene, tilted to a slope, with bumps or stairs on it."""

import mujoco
import numpy as np
from mujoco.batch import Batch

from robust_gym.robots.model.base import Base, in_frame_of
from robust_gym.robots.model.rotations import UP, about, as_matrix
from robust_gym.robots.terrain import bumps, stairs
from robust_gym.robots.terrain.scene import GROUND_GROUP, Terrain, is_static
from robust_gym.robots.terrain.stairs import STAIRS, Stairs

_RAY_LIFT = 0.3  # of the starting height, so that a ray finds the ground over a sunken knee too
_SCAN_LIFT_M, _SCAN_DEPTH_M = 2.0, 10.0  # above a point, and below it where there is no ground
_MOST_LEAN_M = 0.006  # of a tilted bump's top from its foot, beyond which a scan casts rays


class Tilt:
    """A turn of the whole scene about the floor under the start, so that it rises ahead."""

    def __init__(self, terrain: Terrain, heading: float, slope: float) -> None:
        self.quat = about(np.array([np.sin(heading), -np.cos(heading), 0]), slope)
        self.matrix = as_matrix(self.quat)
        self._shift = terrain.origin - self.matrix @ terrain.origin

    def carry(self, pos: np.ndarray, quat: np.ndarray) -> None:
        """Move a pose in the world's frame along with the scene, in place."""
        mujoco.mju_mulPose(pos, quat, self._shift, self.quat, pos.copy(), quat.copy())

    def carry_on(self, model: mujoco.MjModel, body: int, pos: np.ndarray, quat: np.ndarray) -> None:
        """The same for a pose in the frame of a static body, which itself stays."""
        outer, back = in_frame_of(model, 0, body), (np.zeros(3), np.zeros(4))
        mujoco.mju_negPose(*back, *outer)
        in_world = in_frame_of(model, 0, body, pos, quat)
        self.carry(*in_world)
        mujoco.mju_mulPose(pos, quat, *back, *in_world)

    def carry_scenery(self, model: mujoco.MjModel, pos: np.ndarray, quat: np.ndarray) -> None:
        """`pos` and `quat` are those of all geoms. Bumps and stairs move as bodies instead."""
        for geom in np.flatnonzero(is_static(model, np.arange(model.ngeom))):
            body = model.geom_bodyid[geom]
            if model.body(body).name not in (bumps.BUMPS, STAIRS):
                self.carry_on(model, body, pos[geom], quat[geom])


class Ground:
    """Gravity always points down. `lanes` are indices, and points are in the world's frame.

    Attributes:
        axes: Of each lane's floor, as columns, `(count, 3, 3)`. The last is its normal.
    """

    def __init__(self, batch: Batch, terrain: Terrain, base: Base) -> None:
        self._batch, self._terrain, self._heading = batch, terrain, base.heading
        model, count = batch.model, batch.nsim
        self.axes = np.tile(np.eye(3), (count, 1, 1))
        self._slopes = np.zeros(count)
        self._bumps_m, self._bumps_at = np.zeros(count), np.zeros((count, 2))
        self._stairs = np.zeros((count, len(Stairs._fields)))
        self._has_stairs = mujoco.mj_name2id(model, mujoco.mjtObj.mjOBJ_BODY, STAIRS) >= 0
        self._to_ahead = as_matrix(about(UP, base.heading))[:2, :2]
        self._pairs = is_static(model, model.pair_geom1) | is_static(model, model.pair_geom2)
        is_free = model.jnt_type == int(mujoco.mjtJoint.mjJNT_FREE)
        self._free_joints = model.jnt_qposadr[is_free]
        is_on_scenery = model.body_dofnum[model.body_weldid[model.body_parentid]] == 0
        self._hinged = [b for b in np.unique(model.jnt_bodyid[~is_free]) if is_on_scenery[b]]
        if terrain.has_level_floor:
            self._patch = model.geom(bumps.BUMPS).id
            self._mocap = model.body(bumps.BUMPS).mocapid[0]
            self._field = model.hfield(bumps.bumps_field(model, 0)).data.astype(float)

    def install(
        self, lane: int, friction: float | None, slope: float, bumps_m: float, flight: Stairs
    ) -> None:
        """Change the lane's model. `batch.set_const` must follow."""
        batch, model = self._batch, self._batch.model
        # With one coefficient on both sides of a contact, every rule for mixing them gives it.
        geoms, pairs = model.geom_friction.copy(), model.pair_friction.copy()
        overriding = model.opt.o_friction.copy()
        if friction is not None:
            geoms[:, 0] = pairs[self._pairs, :2] = overriding[:2] = friction
        batch.expand("geom_friction")[lane] = geoms
        batch.expand("opt.o_friction")[lane] = overriding
        if model.npair:
            batch.expand("pair_friction")[lane] = pairs
        if self._terrain.has_level_floor:
            field = bumps.bumps_field(model, bumps_m)
            batch.expand("geom_dataid")[lane, self._patch] = field
            self._bumps_m[lane] = model.hfield_size[field, 2] if bumps_m else 0.0
        if slope or self._slopes[lane]:
            self._install_slope(lane, slope)
        self._stairs[lane] = flight
        if flight.rise and not self._has_stairs:
            raise ValueError("A world has stairs, and the lanes have none. Put stairs_m in ranges.")
        if flight.rise:
            flight.shape(model, lambda name: batch.expand(name)[lane])

    def _install_slope(self, lane: int, slope: float) -> None:
        batch, model = self._batch, self._batch.model
        tilt = Tilt(self._terrain, self._heading, slope)
        self._slopes[lane], self.axes[lane] = slope, tilt.matrix
        pos, quat = batch.expand("geom_pos")[lane], batch.expand("geom_quat")[lane]
        pos[:], quat[:] = model.geom_pos, model.geom_quat
        if slope:
            tilt.carry_scenery(model, pos, quat)
        for body in self._hinged:  # such as a door or a seesaw
            pos, quat = batch.expand("body_pos")[lane, body], batch.expand("body_quat")[lane, body]
            pos[:], quat[:] = model.body_pos[body], model.body_quat[body]
            if slope:
                tilt.carry_on(model, model.body_parentid[body], pos, quat)

    def settle(self, lane: int, base: Base, rng: np.random.Generator) -> None:
        """Move a state that was made for the model's own floor onto the lane's, after a reset."""
        assert base.qpos is not None
        assert base.dof is not None
        qpos, qvel = self._batch.qpos[lane], self._batch.qvel[lane]
        flight = Stairs(*self._stairs[lane])
        qpos[base.qpos + 2] += self._bumps_m[lane] + flight.top_of_platform
        self._bumps_at[lane] = rng.uniform(0, bumps.TILE_M, 2)
        tilt = Tilt(self._terrain, self._heading, self._slopes[lane])
        if self._slopes[lane]:
            for place in self._free_joints:
                tilt.carry(qpos[place : place + 3], qpos[place + 3 : place + 7])
            qvel[base.dof : base.dof + 3] = tilt.matrix @ qvel[base.dof : base.dof + 3]
        if self._terrain.has_level_floor:
            self._batch.mocap_quat[lane, self._mocap] = tilt.quat
            self._batch.mocap_pos[lane, self._mocap, 2] = bumps.OUT_OF_REACH_M
            self.keep_bumps_under(np.array([lane]), base.centre_at(qpos)[None])
        if flight.rise:
            mocap = self._batch.model.body(STAIRS).mocapid[0]
            self._batch.mocap_pos[lane, mocap] = self._terrain.origin
            facing = about(UP, self._heading)
            mujoco.mju_mulQuat(self._batch.mocap_quat[lane, mocap], tilt.quat, facing)

    def keep_bumps_under(self, lanes: np.ndarray, points: np.ndarray) -> None:
        """They move by whole tiles, which no foot can feel. `points` is `(lanes, 3)`."""
        is_bumpy = self._bumps_m[lanes] > 0
        if not is_bumpy.any():
            return
        lanes = lanes[is_bumpy]
        places = self._on_the_floor(lanes, points[is_bumpy, None])[:, 0, :2]
        self._bumps_at[lanes] += bumps.TILE_M * np.round(
            (places - self._bumps_at[lanes]) / bumps.TILE_M
        )
        along = (self.axes[lanes, :, :2] @ self._bumps_at[lanes, :, None])[..., 0]
        self._batch.mocap_pos[lanes, self._mocap] = self._terrain.origin + along

    def _on_the_floor(self, lanes: np.ndarray, points: np.ndarray) -> np.ndarray:
        """The points in the frame of each lane's floor."""
        origins = np.tile(self._terrain.origin, points.shape[1])  # rows of 3 subtract slowly
        moved = points.reshape(len(points), -1) - origins
        return moved.reshape(points.shape) @ self.axes[lanes]

    def clearance(self, lanes: np.ndarray, points: np.ndarray) -> np.ndarray:
        """How high `points`, `(lanes, n, 3)`, are over the ground, along the floor's normal."""
        if not self._terrain.is_flat:
            up, lift = self.axes[lanes, None, :, 2], _RAY_LIFT * self._terrain.start_height
            origins = np.nan_to_num(points + lift * up)
            distances = self._batch.ray(origins, -up, GROUND_GROUP, ids=lanes)[0]
            return np.where(distances < 0, np.inf, distances - lift)
        places = self._on_the_floor(lanes, points)
        return places[..., 2] - self._relief(lanes, places[..., :2])

    def _relief(self, lanes: np.ndarray, places: np.ndarray) -> np.ndarray:
        """The height of the bumps or stairs at `places`, `(lanes, n, 2)`, in the floor's frame."""
        heights, is_bumpy = np.zeros(places.shape[:2]), self._bumps_m[lanes] > 0
        if is_bumpy.any():
            bumpy = lanes[is_bumpy]
            shares = bumps.relief(self._field, places[is_bumpy] - self._bumps_at[bumpy, None])
            heights[is_bumpy] = self._bumps_m[bumpy, None] * shares
        if self._has_stairs:
            is_stepped = self._stairs[lanes, 0] != 0
            flights, facing = self._stairs[lanes[is_stepped]], places[is_stepped] @ self._to_ahead
            heights[is_stepped] = stairs.heights(flights, facing)
        return heights

    def depths(self, lanes: np.ndarray, points: np.ndarray) -> np.ndarray:
        """How far the ground is straight below `points`, `(lanes, n, 3)`.

        Rays cost many times more, so they are cast only where arithmetic would be a millimetre off.
        """
        depths, needs_rays = np.zeros(points.shape[:2]), np.ones(len(lanes), bool)
        if self._terrain.is_flat:
            up = self.axes[lanes, None, 2]  # in the floor's frame
            places = self._on_the_floor(lanes, points)
            feet = np.empty((*points.shape[:2], 2))  # where plumb lines meet the floor
            for axis in 0, 1:
                feet[..., axis] = places[..., axis] - places[..., 2] * (up[..., axis] / up[..., 2])
            depths = (places[..., 2] - self._relief(lanes, feet)) / up[..., 2]
            tallest = self._bumps_m[lanes] + stairs.STEPS * abs(self._stairs[lanes, 0])
            needs_rays = tallest * abs(np.tan(self._slopes[lanes])) > _MOST_LEAN_M
        if needs_rays.any():
            origins = np.nan_to_num(points[needs_rays] + _SCAN_LIFT_M * UP)
            distances = self._batch.ray(origins, -UP, GROUND_GROUP, ids=lanes[needs_rays])[0]
            depths[needs_rays] = np.where(distances < 0, np.inf, distances - _SCAN_LIFT_M)
        return np.minimum(depths, _SCAN_DEPTH_M)

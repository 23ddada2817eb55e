"""A mesh collides as its convex hull, so a large one needs only the hull's corners.

A humanoid's meshes take over 100 MB in each copy of its model, and seconds to compile.
"""

from functools import lru_cache
from pathlib import Path

import mujoco
import numpy as np
from scipy.spatial import ConvexHull, QhullError

from robust_gym.robots.io.decoration import gives_inertia, is_fixed, sensed

LARGE_BYTES = 100_000
_MESH = mujoco.mjtGeom.mjGEOM_MESH


def shrink_meshes(spec: mujoco.MjSpec) -> None:
    """Those that do more than collide stay whole, as do the scene's, which rays may scan."""
    whole = sensed(spec, mujoco.mjtObj.mjOBJ_MESH) | {site.meshname for site in spec.sites}
    read = sensed(spec, mujoco.mjtObj.mjOBJ_GEOM)
    for geom in spec.geoms:
        if geom.type != _MESH or geom.name in read or is_fixed(geom.parent) or gives_inertia(geom):
            whole.add(geom.meshname)
    for mesh in spec.meshes:
        file = Path(spec.modelfiledir, mesh.compiler.meshdir, mesh.file)
        if mesh.name not in whole and file.is_file() and file.stat().st_size > LARGE_BYTES:
            corners = _corners(file.resolve(), file.stat().st_mtime_ns, mesh.content_type)
            mesh.file, mesh.content_type, mesh.uservert = "", "", corners.ravel()
            mesh.inertia = mujoco.mjtMeshInertia.mjMESH_INERTIA_CONVEX


@lru_cache(maxsize=256)
def _corners(file: Path, changed_ns: int, content_type: str) -> np.ndarray:
    """`(corners, 3)`, in the file's own frame and units. `changed_ns` keeps the cache fresh."""
    spec = mujoco.MjSpec()
    mesh = spec.add_mesh(name="mesh", file=str(file), content_type=content_type)
    mesh.inertia = mujoco.mjtMeshInertia.mjMESH_INERTIA_SHELL  # which any mesh has
    model = spec.compile()
    mujoco.mj_clearCache(mujoco.mj_getCache())  # or it would keep the whole mesh
    turn = np.zeros((3, 3))
    mujoco.mju_quat2Mat(turn.reshape(9), model.mesh_quat[0])
    try:
        corners = model.mesh_vert[ConvexHull(model.mesh_vert).vertices]
    except QhullError as error:
        raise ValueError(f"the mesh {file} is flat, so it cannot collide") from error
    return corners @ turn.T + model.mesh_pos[0]

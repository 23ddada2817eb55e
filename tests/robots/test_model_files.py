"""Reading MJCF and URDF: what is dropped, what is added, and what is refused."""

import mujoco
import numpy as np
import pytest

from robust_gym.robots.io.description import Description
from robust_gym.robots.io.model_files import read_model, read_spec
from robust_gym.robots.robot import Robot
from tests.robots.biped import started
from tests.robots.files import edited, write

FACES = "f 1 3 2\nf 1 2 4\nf 1 4 3\nf 2 3 4\n"
DECORATION = 'contype="0" conaffinity="0" density="0"'
INERTIAL = '<inertial><mass value="{}"/><inertia ixx=".01" iyy=".01" izz=".01" ixy="0" ixz="0" iyz="0"/></inertial>'  # noqa: E501
URDF = f"""<?xml version="1.0" encoding="utf-8"?>
<robot name="stool">
  <link name="base"/>
  <joint name="mount" type="fixed"><parent link="base"/><child link="trunk"/></joint>
  <link name="trunk">{INERTIAL.format(2)}
    <visual><geometry><mesh filename="package://stool/visual/shell.dae"/></geometry></visual>
    <collision><geometry><mesh filename="package://stool/meshes/shell.obj"/></geometry></collision>
  </link>
  <joint name="roll" type="revolute"><parent link="trunk"/><child link="gimbal"/>
    <axis xyz="1 0 0"/><limit lower="-1" upper="1" effort="7" velocity="9"/></joint>
  <link name="gimbal"/>
  <joint name="pitch" type="revolute"><parent link="gimbal"/><child link="leg"/>
    <axis xyz="0 1 0"/><limit lower="-1" upper="1" effort="11" velocity="9"/></joint>
  <link name="leg">{INERTIAL.format(1)}</link>
  <joint name="ankle" type="fixed"><parent link="leg"/><child link="foot"/>
    <origin xyz="0 0 -0.2"/></joint>
  <link name="foot"><collision><geometry><box size="0.4 0.4 0.02"/></geometry></collision></link>
</robot>"""


def write_mesh(path, size=0.1):
    return write(path, f"v 0 0 0\nv {size} 0 0\nv 0 {size} 0\nv 0 0 {size}\n{FACES}")


def mjcf(folder, shell=DECORATION, foot="", world="", more="", inertial=""):
    text = f"""
    <mujoco>
      <compiler meshdir="assets"/>
      <asset><mesh file="shell.obj"/></asset>
      <worldbody>{world}
        <body name="trunk" pos="0 0 1"><freejoint/>{inertial}
          <geom name="foot" size="0.1" mass="1" group="3" {foot}/>
          <geom name="shell" type="mesh" mesh="shell" {shell}/>
        </body>
      </worldbody>{more}
    </mujoco>"""
    return write(folder / "robot.xml", text)


def resting_height(model):
    data = mujoco.MjData(model)
    mujoco.mj_step(model, data, 1000)
    return data.qpos[2]


def reach(model):
    """How far the mesh reaches in each of many directions."""
    data = mujoco.MjData(model)
    mujoco.mj_kinematics(model, data)
    points = model.mesh_vert @ data.geom("shell").xmat.reshape(3, 3).T + data.geom("shell").xpos
    return (points @ np.random.default_rng(0).normal(size=(3, 50))).max(axis=0)


def stool(folder, text=URDF):
    write_mesh(folder / "stool" / "meshes" / "shell.obj")
    return write(folder / "stool" / "urdf" / "stool.urdf", text)


def test_decoration_is_only_read_for_films(tmp_path):
    write_mesh(tmp_path / "assets" / "shell.obj")
    lean, shown = (read_model(mjcf(tmp_path), visuals).compile() for visuals in (False, True))
    assert (lean.nmesh, shown.nmesh) == (0, 1)
    assert resting_height(lean) == resting_height(shown)


@pytest.mark.parametrize(
    "needs",
    [
        {"shell": 'density="0"'},
        {"shell": 'contype="0" conaffinity="0"'},
        {"more": '<contact><pair geom1="floor" geom2="shell"/></contact>'},
        {"more": '<sensor><framepos objtype="geom" objname="shell"/></sensor>'},
    ],
    ids=["collides", "has mass", "is paired", "is sensed"],
)
def test_a_mesh_that_the_physics_needs_is_kept_or_named(tmp_path, needs):
    path = mjcf(tmp_path, **needs)
    with pytest.raises(ValueError, match=r"^[^\n]*shell\.obj[^\n]*physics needs that file[^\n]*$"):
        read_model(path)
    write_mesh(tmp_path / "assets" / "shell.obj")
    assert read_model(path).compile().nmesh == 1


def test_a_large_mesh_that_only_collides_shrinks_to_the_same_hull(tmp_path):
    inside = np.random.default_rng(0).uniform(0.01, 0.09, (3000, 3))
    text = "v 0 0 0\nv .3 0 0\nv 0 .4 0\nv 0 0 .5\n" + FACES
    text += "".join(f"v {x} {y} {z}\n" for x, y, z in inside)
    text += "".join(f"f {i} {i + 1} {i + 2}\n" for i in range(5, 3005, 3))
    write(tmp_path / "assets" / "shell.obj", text)
    path = mjcf(tmp_path, shell='density="0" pos="0.1 0 0" euler="10 20 30"')
    placed = 'scale="1 -2 3" refpos="0.1 0 0.2" refquat="1 2 3 4" file='
    write(path, edited(path.read_text(), "file=", placed))
    lean, whole = (read_model(path, visuals).compile() for visuals in (False, True))
    assert (lean.nmeshvert, whole.nmeshvert) == (4, 3004)
    assert reach(lean) == pytest.approx(reach(whole), abs=1e-6)
    assert read_model(mjcf(tmp_path, shell="")).compile().nmeshvert == 3004  # it has mass


def test_a_mesh_gives_no_mass_to_a_body_that_states_its_own(tmp_path):
    inertial = '<inertial pos="0 0 0" mass="4" diaginertia="1 1 1"/>'
    path = mjcf(tmp_path, shell='contype="0" conaffinity="0"', inertial=inertial)
    assert read_model(path).compile().body("trunk").mass == 4


@pytest.mark.parametrize("contents", [None, "version https://git-lfs.github.com/spec/v1"])
def test_collision_shapes_stand_in_for_a_visual_mesh_that_cannot_be_read(tmp_path, contents):
    if contents:
        write(tmp_path / "assets" / "shell.obj", contents)
    assert read_model(mjcf(tmp_path)).compile().nmesh == 0
    assert read_model(mjcf(tmp_path), visuals=True).compile().geom("foot").group < 3


def test_a_robot_with_no_shapes_is_filmed_as_a_stick_figure(tmp_path):
    link = '<inertial pos="0 0 0" mass="1" diaginertia="1 1 1"/>'
    shin = f'<body pos="0 0 -0.3"><joint/>{link}</body>'
    path = mjcf(tmp_path, inertial=f'<body pos="0 0 -0.2"><joint/>{link}{shin}</body>')
    lean, shown = (read_model(path, visuals).compile() for visuals in (False, True))
    assert shown.ngeom == lean.ngeom + 2
    assert resting_height(shown) == resting_height(lean)


def test_a_missing_texture_leaves_the_meshes(tmp_path):
    write_mesh(tmp_path / "assets" / "shell.obj")
    paint = '<asset><texture type="2d" file="t.png"/><material name="m" texture="t"/></asset>'
    path = mjcf(tmp_path, shell=f'{DECORATION} material="m"', more=paint)
    assert [read_model(path, visuals).compile().nmesh for visuals in (False, True)] == [0, 1]


@pytest.mark.parametrize(
    ("parts", "height"),
    [
        ({}, 0.1),
        ({"foot": 'contype="4" conaffinity="0"'}, 0.1),
        ({"foot": 'contype="0" conaffinity="2"'}, 0.1),
        ({"foot": DECORATION}, 0.1),
        ({"foot": DECORATION, "more": '<contact><pair geom1="soil" geom2="foot"/></contact>'}, 0.1),
        ({"more": '<default><geom contype="0" conaffinity="0" pos="0 0 -0.2"/></default>'}, 0.3),
        ({"world": '<geom name="floor" type="box" size="1 1 1" pos="5 0 0"/>'}, 0.1),
        ({"world": '<geom type="plane" size="0 0 1" pos="0 0 -0.5"/>'}, -0.4),
        ({"world": '<geom type="box" size="9 9 0.1" pos="0 0 -0.6"/>'}, -0.4),
    ],
)
def test_a_robot_lands_on_its_own_floor_or_on_ours(tmp_path, parts, height):
    model = read_model(mjcf(tmp_path, **parts)).compile()
    assert resting_height(model) == pytest.approx(height, abs=0.005)


def test_a_urdf_stands_with_its_own_masses_and_efforts(tmp_path):
    described = {
        "model": stool(tmp_path),
        "control_dt": 0.02,
        "action": {"scale": 1, "kp": 30, "kd": 1},
        "observation": {"terms": ["joint_pos"]},
    }
    robot = Robot(Description.model_validate(described))
    assert robot.compiled.servos.torque_range.tolist() == [[-7, 7], [-11, 11]]
    assert robot.compiled.model.body_mass[robot.compiled.bodies] == pytest.approx(
        [2, 0, 1], abs=1e-3
    )
    sim = started(robot)
    for _ in range(25):
        sim.step(np.zeros((1, 2)))
    assert sim.physics.batch.qpos[0, 2] == pytest.approx(0.21, abs=0.005)
    assert read_model(described["model"], visuals=True).compile().nq == 9


def test_reading_alone_adds_no_floor_and_no_free_joint(tmp_path):
    model = read_spec(stool(tmp_path)).compile()
    assert (model.nq, model.ngeom) == (2, 2)


@pytest.mark.parametrize(
    "name",
    ["../meshes/shell.obj", "package://renamed/meshes/shell.obj", "../meshes/shell.dae"],
)
def test_a_urdfs_mesh_is_found(tmp_path, name):
    path = stool(tmp_path, edited(URDF, "package://stool/meshes/shell.obj", name))
    assert read_model(path).compile().nmesh == 1


def test_a_visual_mesh_does_not_replace_a_colliding_one_of_the_same_name(tmp_path):
    write_mesh(tmp_path / "stool" / "visual" / "shell.obj", size=5)
    path = stool(tmp_path, edited(URDF, "shell.dae", "shell.obj"))
    assert np.abs(read_model(path).compile().mesh_vert).max() < 0.2


def test_a_urdf_that_floats_already_gets_no_second_joint(tmp_path):
    floating = '<link name="world"/><joint name="free" type="floating">'
    floating += '<parent link="world"/><child link="base"/></joint></robot>'
    assert read_model(stool(tmp_path, edited(URDF, "</robot>", floating))).compile().nq == 9


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("meshes/shell.obj", "meshes/gone.obj", r"gone\.obj"),
        (INERTIAL.format(1), "", "'leg' moves and has no mass"),
        ("</robot>", "", "not valid XML"),
        ("</link>", "</joint>", "not valid XML: the tag at line 8"),
        ('lower="-1" upper="1"', 'lower="1"', "'roll' has no room .* 1, and its upper, 0"),
        ('lower="-1"', 'lower="1"', "'roll' has no room"),
        ('lower="-1"', 'lower="nan"', "'roll' has lower='nan'"),
        ('ixx=".01"', 'ixx="-.01"', "'trunk' has a mass or a moment of inertia that is negative"),
        ('value="2"', 'value="1e308"', "'trunk' has a mass .* absurd"),
        ('<parent link="base"/>', '<parent link="leg"/>', "is in a loop"),
        pytest.param(
            "</robot>", "<a>" * 5000 + "</a>" * 5000 + "</robot>", "too deeply", id="deep"
        ),
    ],
)
def test_a_urdf_that_cannot_be_simulated_is_refused(tmp_path, old, new, cause):
    with pytest.raises(ValueError, match=rf"^[^\n]*stool\.urdf[^\n]*{cause}[^\n]*$"):
        read_model(stool(tmp_path, edited(URDF, old, new)))


@pytest.mark.parametrize(
    ("old", "new"),
    [
        (b"<link", b"<!-- -- <link name='no'/> --- --><link"),
        (b"<link", b'<gazebo><sensor:camera a:b="1 < 2"/></gazebo><link'),
        (b"<link", b"<gazebo>R&D&nbsp;<![CDATA[<a>]]></gazebo><link"),
        (b"<link", b"<!-- Gr\xf6\xdfe \x01 --><link"),
        (b"<?xml", b"\n  <?xml"),
        (b"utf-8", b"gb2312"),
        (b'"stool">', b"'stool'xmlns='http://drake.mit.edu'>"),
        (b"</robot>", b"</robot><!-- --- --><more/>"),
        (b"</visual>", b'<material name="a"/><material name="b"/></visual>'),
    ],
)
def test_a_loosely_written_urdf_is_the_same_robot(tmp_path, old, new):
    path = stool(tmp_path)
    strict = read_model(path).to_xml()
    path.write_bytes(edited(path.read_bytes(), old, new))
    assert read_model(path).to_xml() == strict


@pytest.mark.parametrize(
    ("limit", "ends"),
    [
        ('lower="-1" effort="7" velocity="9"', [-1, 0]),
        ('upper="1" effort="7" velocity="9"', [0, 1]),
        ('effort="7" velocity="9"', None),
        ('lower="0" upper="0" effort="0" velocity="0"', None),
    ],
)
def test_a_urdf_limits_missing_end_is_zero(tmp_path, limit, ends):
    text = edited(URDF, 'lower="-1" upper="1" effort="7" velocity="9"', limit)
    joint = read_spec(stool(tmp_path, text)).compile().joint("roll")
    assert (joint.range.tolist() if joint.limited else None) == ends


@pytest.mark.parametrize(
    ("old", "new", "moment"),
    [('ixy="0"', 'ixy=".01"', 0.01), ('ixy="0"', 'ixy="5"', 0.01), ('".01"', '"0"', 1e-8)],
    ids=["singular", "indefinite", "a point"],
)
def test_an_inertia_that_no_solid_has_keeps_its_diagonal(tmp_path, old, new, moment):
    text = edited(URDF, INERTIAL.format(1), INERTIAL.format(1).replace(old, new))
    leg = read_spec(stool(tmp_path, text)).compile().body("leg")
    assert (leg.mass, leg.inertia) == (1, pytest.approx([moment] * 3))


def test_an_old_models_flag_for_sensor_noise_is_dropped_from_any_file(tmp_path):
    old = '<option timestep="0.003"><flag sensornoise="enable" gravity="disable"/></option>'
    write_mesh(tmp_path / "assets" / "shell.obj")
    write(tmp_path / "a" / "all.xml", '<mujoco><include file="part.xml"/></mujoco>')
    write(tmp_path / "a" / "part.xml", f"<mujoco>{old}</mujoco>")
    write(tmp_path / "b" / "air.xml", '<mujoco><option density="2"/></mujoco>')
    for more in old, '<include file="a/all.xml"/>':
        path = mjcf(tmp_path, shell="", more=f'{more}<include file="b/air.xml"/>')
        option = read_model(path).compile().opt
        assert (option.timestep, option.density) == (0.003, 2)
        assert option.disableflags == mujoco.mjtDisableBit.mjDSBL_GRAVITY


@pytest.mark.parametrize("timestep", ["0", "1e-320", "1e308"])
def test_a_models_absurd_timestep_is_refused(tmp_path, timestep):
    with pytest.raises(ValueError, match="its timestep, in seconds, must be"):
        read_model(mjcf(tmp_path, more=f'<option timestep="{timestep}"/>'))

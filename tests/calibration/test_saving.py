"""The fitted model is the user's own, with new values."""

from dataclasses import replace

import mujoco
import numpy as np
import pytest

from robust_gym import calibrate
from robust_gym.calibration.fixed_base import FixedBaseModel
from robust_gym.calibration.report.fitted_model import fitted_xml
from tests.calibration.arm import GAINS, WORN, Arm
from tests.robots.files import edited, write

TETRAHEDRON = "v 0 0 0\nv .1 0 0\nv 0 .1 0\nv 0 0 .1\nf 1 3 2\nf 1 2 4\nf 1 4 3\nf 2 3 4\n"
LATE = replace(WORN, latency_ms=10)
DRAKES = """<robot xmlns="https://drake.mit.edu" name="pendulum">
  <link name="base"/>
  <link name="rod"><inertial><origin xyz="0 0 -0.5"/><mass value="0.5"/>
    <inertia ixx="0.01" iyy="0.01" izz="0.001" ixy="0" ixz="0" iyz="0"/></inertial>
    <collision><geometry><mesh filename="rod.obj"/></geometry></collision></link>
  <joint name="weld" type="fixed"><parent link="world"/><child link="base"/></joint>
  <joint name="pivot" type="continuous"><parent link="base"/><child link="rod"/>
    <axis xyz="0 1 0"/></joint></robot>"""


@pytest.fixture(scope="module")
def fit(tmp_path_factory):
    """The arm hangs from a free base that lies in a floor."""
    folder = tmp_path_factory.mktemp("own")
    write(folder / "parts" / "shell.obj", TETRAHEDRON)
    text = edited(Arm().xml(), 'angle="radian"', 'angle="radian" meshdir="parts"')
    base = """<asset><mesh file="shell.obj"/></asset>
      <keyframe><key name="home" qpos="0 0 1 1 0 0 0 0.5 -0.9"/></keyframe>
      <worldbody><geom type="plane" size="1 1 1" pos="0 0 0.8"/>
      <body name="base"><freejoint/><geom type="mesh" mesh="shell"/>"""
    text = edited(edited(text, "<worldbody>", base), "</worldbody>", "</body></worldbody>")
    text = edited(text, 'pos="0 0 -0.3">', 'pos="0 0 -0.3"><geom size="0.05"/>')
    return calibrate(write(folder / "arm.xml", text), LATE.log(), **GAINS)


def test_it_keeps_the_base_meshes_and_keyframes_in_another_folder(fit, tmp_path):
    path = tmp_path / "deep" / "fitted.xml"
    fit.save(path)
    saved, own = (mujoco.MjModel.from_xml_path(str(file)) for file in (path, fit.stand.path))
    assert (saved.nq, saved.ngeom, saved.nmesh, saved.nu) == (9, 3, 1, 2)
    assert np.array_equal(saved.key("home").qpos, own.key("home").qpos)
    assert saved.opt.disableflags == own.opt.disableflags
    assert np.array_equal(saved.actuator_biastype, own.actuator_biastype)
    assert saved.body_mass == pytest.approx(fit.params["mass_scale"] * own.body_mass, rel=1e-5)
    assert saved.dof_frictionloss[6:] == pytest.approx(WORN.friction, rel=0.03)


def test_the_saved_model_follows_the_log_but_for_its_latency(fit, tmp_path):
    assert list(fit.unsaved) == ["latency_ms"]
    assert "neither the servos' gains nor a latency" in str(fit)
    fit.save(tmp_path / "fitted.xml")
    again = calibrate(tmp_path / "fitted.xml", LATE.log(), **GAINS, fit=["latency_ms"])
    assert again.error_after == pytest.approx(fit.error_after, rel=0.02)


def test_it_overwrites_only_when_asked(fit, tmp_path):
    path = write(tmp_path / "fitted.xml", "mine")
    with pytest.raises(FileExistsError):
        fit.save(path)
    assert path.read_text() == "mine"
    fit.save(path, overwrite=True)
    assert [file.read_text()[:7] for file in tmp_path.iterdir()] == ["<mujoco"]
    with pytest.raises(ValueError, match=r"must end in \.xml"):
        fit.save(tmp_path / "fitted.urdf")


@pytest.mark.parametrize("has_mesh", [True, False])
def test_a_urdf_becomes_mjcf_and_says_what_it_lost(tmp_path, has_mesh):
    if has_mesh:
        write(tmp_path / "rod.obj", TETRAHEDRON)
    machine = FixedBaseModel(write(tmp_path / "pendulum.urdf", DRAKES))
    text = fitted_xml(machine, {"mass_scale": 1.2, "armature_kgm2": 0.01}, tmp_path / "out")
    saved = mujoco.MjModel.from_xml_path(str(write(tmp_path / "out" / "fitted.xml", text)))
    assert (saved.body("rod").mass[0], saved.dof_armature[0]) == pytest.approx((0.6, 0.01))
    assert saved.nmesh == has_mesh
    assert ("are left out" in text) != has_mesh


@pytest.mark.parametrize(
    "rule", ['inertiafromgeom="true"', 'settotalmass="3"', 'fusestatic="true"']
)
def test_no_rule_of_the_compiler_undoes_the_mass(tmp_path, rule):
    text = f"""<mujoco><compiler {rule}/><worldbody><body><freejoint/><geom size="0.1"/>
      <body><joint name="hinge"/><geom size="0.05" pos="0.2 0 0"/>
      <body pos="0.3 0 0"><geom size="0.02"/></body></body></body></worldbody></mujoco>"""
    machine = FixedBaseModel(write(tmp_path / "a.xml", text))
    saved = mujoco.MjModel.from_xml_string(fitted_xml(machine, {"mass_scale": 1.5}, tmp_path))
    assert saved.dof_M0 == pytest.approx(1.5 * mujoco.MjModel.from_xml_string(text).dof_M0, 1e-4)

"""Small MuJoCo models whose numbers can be set in their XML, to compare a scale against."""

import gymnasium as gym
import mujoco
import numpy as np

ARM = """
<mujoco><option timestep="0.002" gravity="0 0 {gravity}"/>
<worldbody><site name="anchor" pos="0.1 0 0.3"/>
  <body name="upper arm"><joint name="shoulder" axis="0 1 0" damping="{shoulder}" armature="0.01"
      range="-2 2" actuatorfrcrange="-{cap} {cap}"/>
    <geom type="capsule" fromto="0 0 0 .3 0 0" size=".03" mass="{upper}" contype="0"/>
    <body name="$fore/arm:1" pos=".3 0 0"><joint name="elbow" axis="0 1 0" damping="{elbow}"/>
      <geom type="capsule" fromto="0 0 0 .3 0 0" size=".03" mass="{fore}" contype="0"/>
      <site name="wrist" pos=".25 0 0"/>
</body></body></worldbody>
<tendon><spatial name="cord" damping="{cord}"><site site="anchor"/><site site="wrist"/></spatial>
</tendon>
<actuator>{actuators}</actuator></mujoco>"""

# Each kind at the strength `f`, with limits that the test's commands do reach.
KINDS = {
    "motor": lambda f: f'<motor {{}} gear="{8 * f}" forcerange="-.7 .7"/>',
    "position": lambda f: f'<position {{}} kp="{20 * f}" kv="{f}" forcerange="-{6 * f} {6 * f}"/>',
    "velocity": lambda f: f'<velocity {{}} kv="{3 * f}"/>',
    "intvelocity": lambda f: f'<intvelocity {{}} kp="{20 * f}" actrange="-1 1"/>',
    "muscle": lambda f: f'<muscle {{}} force="{30 * f}" lengthrange="-1.5 1.5"/>',
    "cylinder": lambda f: f'<cylinder {{}} area="{5 * f}" bias="{f} -{2 * f} 0" timeconst=".1"/>',
}


def arm(kind, force=1, mass=1, damping=1, gravity=1, elbow_force=1, fore_mass=1, elbow_damping=1):
    make = KINDS.get(kind, kind)
    actuators = [
        make(force).format('joint="shoulder"'),
        make(force * elbow_force).format('joint="elbow"'),
        make(force).format('tendon="cord" name="pull"'),
    ]
    return ARM.format(
        gravity=-9.81 * gravity,
        shoulder=0.5 * damping,
        elbow=0.2 * damping * elbow_damping,
        cord=2 * damping,
        cap=5 * force,
        upper=1.0 * mass,
        fore=0.5 * mass * fore_mass,
        actuators="".join(actuators),
    )


def table(left="", right="", floor="", extra="", bodies="", default=""):
    """A free body on two feet, which can touch the floor and a loose ball."""
    return f"""
<mujoco><default><geom {default}/></default><worldbody>
  <geom name="floor" type="plane" size="9 9 1" {floor}/>
  <body name="top" pos="0 0 .049"><freejoint/><site name="thrust"/>
    <geom name="left" size=".05" pos="0 .2 0" {left}/>
    <geom name="right" size=".05" pos="0 -.2 0" {right}/>
  </body>{bodies}
</worldbody>{extra}<actuator><motor site="thrust" gear="1 0 0 0 0 0"/></actuator></mujoco>"""


class Model(gym.Env):
    """Any model, in an env that does not extend Gymnasium's."""

    def __init__(self, xml):
        self.model = mujoco.MjModel.from_xml_string(xml)
        self.data = mujoco.MjData(self.model)
        self.action_space = gym.spaces.Box(-1, 1, (self.model.nu,), np.float64)
        self.observation_space = gym.spaces.Box(-np.inf, np.inf, self.observe().shape, np.float64)

    def observe(self):
        return np.r_[self.data.qpos, self.data.qvel]

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        mujoco.mj_resetData(self.model, self.data)
        return self.observe(), {}

    def step(self, action):
        self.data.ctrl[:] = action
        mujoco.mj_step(self.model, self.data, 10)
        return self.observe(), 0.0, False, False, {}


def motion(env, steps=40):
    env.reset(seed=0)
    actions = np.random.default_rng(0).uniform(-1, 1, (steps, *env.action_space.shape))
    return np.array([env.step(action)[0] for action in actions])

<mujoco model="quadruped">
  <compiler angle="radian"/>
  <option timestep="0.004" integrator="implicitfast"/>
  <default>
    <joint axis="0 1 0" damping="0.2" armature="0.005"/>
    <geom type="capsule" size="0.018" mass="0.2" conaffinity="0" rgba="0.35 0.4 0.45 1"/>
    <position kp="25" kv="0.5" forcerange="-10 10" ctrlrange="-2.5 2.5"/>
    <default class="thigh"><geom fromto="0 0 0 0 0 -0.16"/></default>
    <default class="shin"><geom fromto="0 0 0 0 0 -0.16" size="0.014" mass="0.1"/></default>
  </default>
  <asset>
    <texture name="tiles" type="2d" builtin="checker" rgb1="1 1 1" rgb2=".88 .9 .92" width="64" height="64"/>
    <texture type="skybox" builtin="flat" rgb1="1 1 1" rgb2="1 1 1" width="8" height="8"/>
    <material name="tiles" texture="tiles" texrepeat="10 10"/>
  </asset>
  <worldbody>
    <light pos="0 -1 3" castshadow="false"/>
    <geom name="floor" type="plane" size="4 4 1" conaffinity="1" material="tiles" rgba="1 1 1 1"/>
    <body name="torso" pos="0 0 0.28">
      <freejoint/>
      <geom name="torso" type="box" size="0.22 0.1 0.04" mass="4" rgba="0 0.45 0.7 1"/>
      <body name="front_left_thigh" pos="0.18 0.12 0">
        <joint name="front_left_hip"/><geom class="thigh" rgba="0.84 0.37 0 1"/>
        <body name="front_left_shin" pos="0 0 -0.16">
          <joint name="front_left_knee"/><geom name="front_left_foot" class="shin" rgba="0.84 0.37 0 1"/>
        </body>
      </body>
      <body name="front_right_thigh" pos="0.18 -0.12 0">
        <joint name="front_right_hip"/><geom class="thigh"/>
        <body name="front_right_shin" pos="0 0 -0.16">
          <joint name="front_right_knee"/><geom name="front_right_foot" class="shin"/>
        </body>
      </body>
      <body name="hind_left_thigh" pos="-0.18 0.12 0">
        <joint name="hind_left_hip"/><geom class="thigh"/>
        <body name="hind_left_shin" pos="0 0 -0.16">
          <joint name="hind_left_knee"/><geom name="hind_left_foot" class="shin"/>
        </body>
      </body>
      <body name="hind_right_thigh" pos="-0.18 -0.12 0">
        <joint name="hind_right_hip"/><geom class="thigh"/>
        <body name="hind_right_shin" pos="0 0 -0.16">
          <joint name="hind_right_knee"/><geom name="hind_right_foot" class="shin"/>
        </body>
      </body>
    </body>
  </worldbody>
  <actuator>
    <position joint="front_left_hip"/><position joint="front_left_knee"/>
    <position joint="front_right_hip"/><position joint="front_right_knee"/>
    <position joint="hind_left_hip"/><position joint="hind_left_knee"/>
    <position joint="hind_right_hip"/><position joint="hind_right_knee"/>
  </actuator>
  <keyframe>
    <key name="stance" qpos="0 0 0.28 1 0 0 0  0.6 -1.2 0.6 -1.2 -0.6 1.2 -0.6 1.2"
         ctrl="0.6 -1.2 0.6 -1.2 -0.6 1.2 -0.6 1.2"/>
  </keyframe>
</mujoco>

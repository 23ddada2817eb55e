<!-- A dog-sized robot of 10 kg. Only its feet and trunk collide, so that it simulates quickly. -->
<mujoco model="quadruped">
  <compiler angle="radian"/>
  <option timestep="0.005" integrator="implicitfast"/>

  <visual>
    <headlight ambient="0.45 0.45 0.45" diffuse="0.35 0.35 0.35" specular="0 0 0"/>
  </visual>

  <default>
    <joint axis="0 1 0" armature="0.01" damping="0.05" frictionloss="0.1"/>
    <geom type="capsule" contype="0" conaffinity="0" rgba="0.25 0.27 0.3 1"/>
    <position kp="25" kv="0.6" forcerange="-20 20"/>
    <default class="hip">
      <joint axis="1 0 0" range="-0.8 0.8"/>
      <geom type="cylinder" size="0.04" mass="0.5"/>
    </default>
    <default class="thigh">
      <joint range="-0.6 2.4"/>
      <geom fromto="0 0 0 0 0 -0.19" size="0.02" mass="0.6" rgba="0.9 0.5 0.15 1"/>
    </default>
    <default class="calf">
      <joint range="-2.6 -0.5"/>
      <geom fromto="0 0 0 0 0 -0.19" size="0.012" mass="0.12"/>
    </default>
    <default class="foot">
      <geom type="sphere" pos="0 0 -0.19" size="0.022" mass="0.03" conaffinity="1" friction="0.8"/>
    </default>
  </default>

  <asset>
    <texture type="skybox" builtin="flat" rgb1="0.93 0.95 0.98" rgb2="0.93 0.95 0.98" width="8" height="48"/>
    <texture name="tiles" type="2d" builtin="checker" rgb1="0.82 0.84 0.86" rgb2="0.7 0.73 0.76" width="64" height="64"/>
    <material name="tiles" texture="tiles" texuniform="true" texrepeat="2 2"/>
  </asset>

  <worldbody>
    <geom name="floor" type="plane" size="0 0 0.05" contype="1" friction="0.8" material="tiles" rgba="1 1 1 1"/>
    <body name="trunk" pos="0 0 0.4">
      <freejoint/>
      <light mode="trackcom" pos="0.5 -1 3" dir="-0.5 1 -3" diffuse="0.4 0.4 0.4"/>
      <geom name="trunk" type="box" size="0.2 0.07 0.05" mass="5" conaffinity="1" friction="0.8" rgba="0.9 0.5 0.15 1"/>
      <geom name="head" type="box" pos="0.22 0 0.015" size="0.025 0.05 0.03" mass="0"/>
      <site name="imu"/>
      <body name="FL_hip" pos="0.17 0.05 0">
        <joint name="FL_hip_joint" class="hip"/>
        <geom class="hip" fromto="0 0.02 0 0 0.05 0"/>
        <body name="FL_thigh" pos="0 0.07 0">
          <joint name="FL_thigh_joint" class="thigh"/>
          <geom class="thigh"/>
          <body name="FL_calf" pos="0 0 -0.19">
            <joint name="FL_calf_joint" class="calf"/>
            <geom class="calf"/>
            <geom name="FL_foot" class="foot"/>
          </body>
        </body>
      </body>
      <body name="FR_hip" pos="0.17 -0.05 0">
        <joint name="FR_hip_joint" class="hip"/>
        <geom class="hip" fromto="0 -0.02 0 0 -0.05 0"/>
        <body name="FR_thigh" pos="0 -0.07 0">
          <joint name="FR_thigh_joint" class="thigh"/>
          <geom class="thigh"/>
          <body name="FR_calf" pos="0 0 -0.19">
            <joint name="FR_calf_joint" class="calf"/>
            <geom class="calf"/>
            <geom name="FR_foot" class="foot"/>
          </body>
        </body>
      </body>
      <body name="RL_hip" pos="-0.17 0.05 0">
        <joint name="RL_hip_joint" class="hip"/>
        <geom class="hip" fromto="0 0.02 0 0 0.05 0"/>
        <body name="RL_thigh" pos="0 0.07 0">
          <joint name="RL_thigh_joint" class="thigh"/>
          <geom class="thigh"/>
          <body name="RL_calf" pos="0 0 -0.19">
            <joint name="RL_calf_joint" class="calf"/>
            <geom class="calf"/>
            <geom name="RL_foot" class="foot"/>
          </body>
        </body>
      </body>
      <body name="RR_hip" pos="-0.17 -0.05 0">
        <joint name="RR_hip_joint" class="hip"/>
        <geom class="hip" fromto="0 -0.02 0 0 -0.05 0"/>
        <body name="RR_thigh" pos="0 -0.07 0">
          <joint name="RR_thigh_joint" class="thigh"/>
          <geom class="thigh"/>
          <body name="RR_calf" pos="0 0 -0.19">
            <joint name="RR_calf_joint" class="calf"/>
            <geom class="calf"/>
            <geom name="RR_foot" class="foot"/>
          </body>
        </body>
      </body>
    </body>
  </worldbody>

  <actuator>
    <position name="FL_hip" joint="FL_hip_joint"/>
    <position name="FL_thigh" joint="FL_thigh_joint"/>
    <position name="FL_calf" joint="FL_calf_joint"/>
    <position name="FR_hip" joint="FR_hip_joint"/>
    <position name="FR_thigh" joint="FR_thigh_joint"/>
    <position name="FR_calf" joint="FR_calf_joint"/>
    <position name="RL_hip" joint="RL_hip_joint"/>
    <position name="RL_thigh" joint="RL_thigh_joint"/>
    <position name="RL_calf" joint="RL_calf_joint"/>
    <position name="RR_hip" joint="RR_hip_joint"/>
    <position name="RR_thigh" joint="RR_thigh_joint"/>
    <position name="RR_calf" joint="RR_calf_joint"/>
  </actuator>

  <keyframe>
    <key name="home" qpos="0 0 0.287 1 0 0 0  0 0.8 -1.6  0 0.8 -1.6  0 0.8 -1.6  0 0.8 -1.6"/>
  </keyframe>
</mujoco>

<!-- A desk arm of 2 kg with four joints. Nothing collides, so that it simulates quickly. -->
<mujoco model="arm">
  <compiler angle="radian"/>
  <option timestep="0.005" integrator="implicitfast"/>

  <default>
    <joint axis="0 1 0" armature="0.02" damping="0.05" frictionloss="0.03"/>
    <geom type="capsule" contype="0" conaffinity="0" rgba="0.9 0.5 0.15 1"/>
    <position kp="30" kv="2" forcerange="-10 10"/>
  </default>

  <worldbody>
    <geom name="floor" type="plane" size="0 0 0.05"/>
    <body name="base">
      <geom type="cylinder" pos="0 0 0.03" size="0.06 0.03" mass="0.5" rgba="0.25 0.27 0.3 1"/>
      <body name="turret" pos="0 0 0.06">
        <joint name="waist" axis="0 0 1" range="-2 2"/>
        <geom fromto="0 0 0.02 0 0 0.08" size="0.035" mass="0.4" rgba="0.25 0.27 0.3 1"/>
        <body name="upper_arm" pos="0 0 0.08">
          <joint name="shoulder" range="-1.2 1.7"/>
          <geom fromto="0 0 0 0 0 0.25" size="0.024" mass="0.6"/>
          <body name="forearm" pos="0 0 0.25">
            <joint name="elbow" range="0 2.7"/>
            <geom fromto="0 0 0 0 0 0.22" size="0.019" mass="0.35"/>
            <body name="hand" pos="0 0 0.22">
              <joint name="wrist" range="-1.6 1.6"/>
              <geom fromto="0 0 0 0 0 0.09" size="0.013" mass="0.15" rgba="0.25 0.27 0.3 1"/>
              <site name="tip" pos="0 0 0.1"/>
            </body>
          </body>
        </body>
      </body>
    </body>
  </worldbody>

  <actuator>
    <position name="waist" joint="waist"/>
    <position name="shoulder" joint="shoulder"/>
    <position name="elbow" joint="elbow"/>
    <position name="wrist" joint="wrist" kp="10" kv="0.6" forcerange="-3 3"/>
  </actuator>

  <keyframe>
    <key name="home" qpos="0 0.25 1.5 0.3"/>
  </keyframe>
</mujoco>

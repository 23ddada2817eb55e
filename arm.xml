<mujoco><option timestep="0.005"/><worldbody><body name="arm">
  <joint name="shoulder" axis="0 -1 0" armature="0.01"/>
  <geom type="capsule" fromto="0 0 0 0.4 0 0" size="0.02" mass="0.5"/>
  <site name="tip" pos="0.4 0 0"/>
</body></worldbody></mujoco>
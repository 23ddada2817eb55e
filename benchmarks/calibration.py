"""Calibrating our quadruped from a log, and from one that is ten times as long."""

import time
from functools import partial

import robust_gym
from benchmarks.timing import allocated, interleave, show
from robust_gym import robots
from tests.calibration.hanging import hanging_log

SHORT, LONG = 17, 170  # s; both have windows of a second, and a fit takes 48 of the long one's

robot = robots.load("quadruped")
fit = ["joint_friction_nm:*_calf_joint", "mass_scale", "latency_ms"]
cases = {n: partial(robust_gym.calibrate, robot, hanging_log(n), fit=fit) for n in (SHORT, LONG)}
memory = {length: allocated(case) for length, case in cases.items()}
seconds = interleave(cases, warm_up=False, clock=time.process_time)
show(f"three parameters from {SHORT} s of log", seconds[SHORT], "s")
show("time at ten times the length", seconds[LONG] / seconds[SHORT])
show(f"memory at ten times the length ({memory[LONG]:.0f} MB)", memory[LONG] / memory[SHORT])

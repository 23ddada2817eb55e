"""Make the usual wiring mistakes one at a time, and count those that `robots.check` repairs.

    python -m benchmarks.wiring
    python -m benchmarks.wiring go1.toml
    python -m benchmarks.wiring deploy.yaml --policy policy.onnx --model scene.xml

The robot must be wired rightly. A sweep of its task, and not the check, judges each repair.
"""

import argparse
import itertools
import time

import numpy as np
import pandas as pd

import robust_gym
from robust_gym import robots
from robust_gym.evaluation.requirements import met_in, parse
from robust_gym.evaluation.simulator import Options
from robust_gym.robots.diagnosis.orders import all_orders
from robust_gym.robots.io.description import Description

EPISODES = 8
ORDERS = (
    *("the model's order", "the actuators' order", "Isaac Lab's breadth-first order"),
    "alphabetical order by kind",
    "the given order, but with left and right swapped",
    "the given order, but with front and rear swapped",
)
GAINS = ("kp", "kd")
FOR_EACH_JOINT = (*GAINS, "torque_limit", "default", "offset", "scale")


def edited(description, action=(), observation=(), **top):
    data = description.model_dump() | top
    data["action"].update(action)
    data["observation"].update(observation)
    return Description(**data)


def listed_as(robot, order, keys):
    places = [robot.compiled.joints.index(joint) for joint in order]
    values = robot.description.action.model_dump(include=set(keys))
    lists = {key: each for key, each in values.items() if np.size(each) == len(order)}
    return {key: [each[place] for place in places] for key, each in lists.items()}


def mistakes(robot):
    right = robot.description
    orders = {name: arrange(robot.compiled.joints) for name, arrange in all_orders(robot.compiled)}
    for name in ORDERS:
        joints = orders[name]
        yield f"joints in {name}", edited(right, joints=joints)
        along = listed_as(robot, joints, FOR_EACH_JOINT)
        yield f"joints and their values in {name}", edited(right, along, joints=joints)
    actuators = orders["the actuators' order"]
    yield "gains in the actuators' order", edited(right, listed_as(robot, actuators, GAINS))

    terms, scales = list(right.observation.terms), right.observation.scale
    for one, other in itertools.combinations(terms, 2):
        swapped = [{one: other, other: one}.get(term, term) for term in terms]
        yield f"{one} and {other} swapped", edited(right, observation={"terms": swapped})
    for place in range(len(terms)):
        moved = [term for term in terms if term != "command"]
        moved.insert(place, "command")
        yield f"command in place {place}", edited(right, observation={"terms": moved})
    options = {"base_ang_vel": (1, 0.2, 0.25), "joint_vel": (1, 0.05), "command": (1, (2, 2, 0.25))}
    for term, values in options.items():
        for scale in values:
            wrong = {"scale": scales | {term: scale}}
            yield f"{term} scaled by {scale}", edited(right, observation=wrong)
    for scale in 0.25, 0.5, 1:
        yield f"action scale {scale}", edited(right, {"scale": scale})
    for layout, newest_first in itertools.product(("term", "step"), (False, True)):
        history = {"layout": layout, "newest_first": newest_first}
        yield f"history {history}", edited(right, observation=history)
    for period in 0.01, 0.02, 0.04:
        sim_dt = robot.compiled.model.opt.timestep
        sim_dt = sim_dt if round(period / sim_dt, 6).is_integer() else 0.002
        yield f"control period {period}", edited(right, control_dt=period, sim_dt=sim_dt)


def wiring_of(robot):
    """Equal for two descriptions that say the same in other words."""
    compiled, wiring, seen = robot.compiled, robot.wiring, robot.description.observation
    widths = [len(term.labels) for term in wiring.terms]
    inputs = [
        (seen.terms[at], age, *np.broadcast_to(seen.scale.get(seen.terms[at], 1), widths[at]))
        for at, age in wiring.inputs
    ]
    targets = wiring.targets(np.outer([0, 1], np.ones(len(compiled.driven)))).tolist()
    return (
        compiled.joints,
        compiled.control_dt,
        inputs,
        targets,
        [*compiled.servos.kp, *compiled.servos.kd],
    )


def failures(robot, policy):
    """How many episodes of its task miss the default requirement."""
    rows = robust_gym.sweep(policy, robot, worlds=[{}], episodes=EPISODES, progress=False).episodes
    required = parse(robot.simulator(Options()).requirements)
    return int((~met_in(rows, required).all(axis=1)).sum())


def measure(right):
    policy, seen = right.policy, [wiring_of(right)]
    usual = failures(right, policy)
    started = time.process_time()
    print(f"As it is: ok={robots.check(right).ok}, in {time.process_time() - started:.1f} s of CPU")
    for name, description in mistakes(right):
        wrong = right.with_description(description)
        if wiring_of(wrong) in seen:
            continue
        seen.append(wiring_of(wrong))
        started = time.process_time()
        found = robots.check(wrong, policy)
        cpu_s, fixed = time.process_time() - started, found.fixed
        is_true = fixed is not None and wiring_of(fixed) == seen[0]
        row = {
            "fails": failures(wrong, policy) > usual,
            "flagged": not found.ok,
            "repaired": is_true or (fixed is not None and failures(fixed, policy) <= usual),
            "true": is_true,
            "cpu_s": round(cpu_s, 1),
        }
        instead = f" ({found.change})" if fixed and not is_true else ""
        print(f"{name}: {row}{instead}", flush=True)
        yield row


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("robot", nargs="?", default="quadruped")
    parser.add_argument("--model")
    parser.add_argument("--policy")
    args = parser.parse_args()
    rows = pd.DataFrame(measure(robots.load(args.robot, model=args.model, policy=args.policy)))
    harmful = rows[rows["fails"] | rows["flagged"]]
    print(
        f"\nOf {len(rows)} mistakes, {len(harmful)} fail the task or the check. The check flags "
        f"{harmful['flagged'].sum()} and repairs {harmful['repaired'].sum()}, "
        f"{harmful['true'].sum()} of them to the true wiring. A check takes a median of "
        f"{rows['cpu_s'].median():.1f} s of CPU, and at most {rows['cpu_s'].max():.1f} s."
    )


if __name__ == "__main__":
    main()

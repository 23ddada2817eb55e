"""One learner in a process of its own, which trains whenever `timing.Trainer` asks.

It imports only what that learner needs, so that SBX can live in another environment.
"""

import json
import os
import pkgutil
import sys

from benchmarks.timing import peak_memory

if hasattr(os, "sched_setaffinity"):  # JAX has no switch for one thread, so all get one core
    os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})

agent, settings = pkgutil.resolve_name(sys.argv[1]), json.loads(sys.argv[2])
model = agent("MlpPolicy", seed=0, **settings).learn(1_100)
print("ready", flush=True)
for line in sys.stdin:
    model.learn(int(line), reset_num_timesteps=False)
    print(peak_memory(), flush=True)

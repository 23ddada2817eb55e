"""One experiment with two jobs, beside the same with one. Each command starts from nothing."""

import resource
import subprocess
import sys
import tempfile

from benchmarks.timing import interleave, peak_memory, show

EXPERIMENT = "benchmarks/experiment.toml"


def run(jobs):
    def command():
        with tempfile.TemporaryDirectory() as folder:
            options = [EXPERIMENT, "--output", folder, "--jobs", str(jobs)]
            command = [sys.executable, "-m", "robust_agents.cli", "run", *options]
            subprocess.run(command, check=True, capture_output=True)

    return command


seconds = interleave({jobs: run(jobs) for jobs in (1, 2)}, warm_up=False)
show("one job", seconds[1], "s")
show("speed of two jobs over one", seconds[1] / seconds[2])
print(f"peak {peak_memory(resource.RUSAGE_CHILDREN):.0f} MB")

import os

# Before numpy and torch load: test processes run side by side, and their children inherit these.
os.environ["OMP_NUM_THREADS"] = os.environ["OPENBLAS_NUM_THREADS"] = "1"
os.environ["SDL_VIDEODRIVER"] = os.environ["SDL_AUDIODRIVER"] = "dummy"

from hypothesis import settings

import robust_gym  # noqa: F401  (registers the ids)

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=30, database=None)
settings.load_profile("seeded")


def pytest_addoption(parser):
    parser.addoption("--studies", action="store_true", help="run the studies, and nothing else")


def pytest_collection_modifyitems(config, items):
    wanted, others = [], []
    for item in items:
        is_study = item.get_closest_marker("study") is not None
        (wanted if is_study == config.getoption("studies") else others).append(item)
    config.hook.pytest_deselected(items=others)
    items[:] = wanted

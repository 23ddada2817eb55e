from graphlib import TopologicalSorter

import grimp
import pytest

import robust_agents
import robust_gym
from tests.helpers import python


@pytest.mark.parametrize("package", ["robust_gym", "robust_agents"])
def test_import_registers_the_ids_and_stays_light(package):
    code = f"""
import sys, gymnasium, {package}
gymnasium.make("RobustCartPole-v0").reset()
print(*sys.modules)
"""
    heavy = {"torch", "stable_baselines3", "numba", "pandas", "matplotlib", "Box2D", "mujoco"}
    assert not heavy & set(python("-c", code).stdout.split())


@pytest.mark.parametrize("package", [robust_gym, robust_agents])
def test_every_public_name_exists_and_is_documented(package):
    assert all(getattr(package, name).__doc__ for name in package.__all__)
    with pytest.raises(AttributeError, match="no attribute 'Missing'"):
        package.Missing  # noqa: B018


@pytest.mark.slow
def test_the_public_subpackages_need_no_import_of_their_own():
    code = "import robust_gym as g; print(g.robots.load.__name__, g.tabular.solve.__name__)"
    assert python("-c", code).stdout.split() == ["load", "solve"]


def test_no_modules_import_each_other():
    """Imports inside functions, and those for type checking, count too."""
    graph = grimp.build_graph("robust_gym", "robust_agents", cache_dir=None)
    graph.remove_import(
        importer="robust_gym.evaluation.report.storage", imported="robust_gym"
    )  # version
    needs = {module: graph.find_modules_directly_imported_by(module) for module in graph.modules}
    order = list(TopologicalSorter(needs).static_order())  # raises with the circle, if there is one
    assert order.index("robust_gym.tabular.labels") < order.index("robust_gym.tabular.plan")

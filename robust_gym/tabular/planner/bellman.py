"""Dynamic programming on one MDP: by backups against an adversary, or by linear solves with none.

The work of a linear solve does not grow as the discount nears 1.
"""

import itertools
import math
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor

import numpy as np
from scipy import sparse
from scipy.sparse import linalg

from robust_gym.tabular.model.mdp import TabularMDP
from robust_gym.tabular.model.outcomes import Outcomes
from robust_gym.tabular.planner.backup import Adversary, BackupPass
from robust_gym.tabular.planner.within_any_set import WithinAnySet
from robust_gym.tabular.planner.within_ball import WithinBall
from robust_gym.tabular.planner.within_intervals import WithinIntervals
from robust_gym.tabular.planner.within_shared_ball import WithinSharedBall
from robust_gym.uncertainty.intervals import Intervals
from robust_gym.uncertainty.sets import Uncertainty

PRECISION = 1e-11  # of an infinite-horizon value, as a share of the largest
OUTCOMES_PER_THREAD = 50_000
DIRECT = 1000  # states, up to which factorising is cheap however they are linked
GAIN = 1e-10  # that a change of action must bring, as a share of the largest value

AnySet = Uncertainty | Intervals


def adversary_of(mdp: TabularMDP, uncertainty: AnySet) -> Adversary:
    if isinstance(uncertainty, Intervals):
        return WithinIntervals(mdp, uncertainty)
    if not isinstance(uncertainty, Uncertainty):
        raise ValueError(f"uncertainty must be an Uncertainty or Intervals, got {uncertainty!r}")
    if not uncertainty._has_kernel:
        return WithinAnySet(mdp, uncertainty)
    if uncertainty.rectangular == "s":
        return WithinSharedBall(mdp, uncertainty)
    return WithinBall(mdp, uncertainty)


class Bellman:
    """Backward induction, or value iteration for an infinite horizon.

    Tables have the step in front, and `v` one row more. An infinite horizon counts as one step.
    """

    def __init__(self, mdp: TabularMDP, uncertainty: AnySet | None, threads: int = 1) -> None:
        uncertainty = Uncertainty(radius=0) if uncertainty is None else uncertainty
        if not isinstance(mdp, TabularMDP):
            raise ValueError(f"mdp must be a TabularMDP, such as TabularMDP.from_env(env): {mdp!r}")
        self.mdp, self.adversary = mdp, adversary_of(mdp, uncertainty)
        threads = max(1, min(threads, len(mdp._at(0).probability) // OUTCOMES_PER_THREAD))
        cuts = np.linspace(0, mdp.n_states, threads + 1).astype(int).tolist()
        # The padding keeps threads off one another's cache lines.
        width = max(self.adversary.width, mdp.n_actions) + 32
        self._shares = [(np.empty((4, width)), *ends) for ends in itertools.pairwise(cuts)]

    def run(self, weights: np.ndarray | None = None) -> tuple[np.ndarray, np.ndarray]:
        """The best `v` and its policy; or the `v` of the action probabilities `weights`."""
        mdp = self.mdp
        v = np.zeros((mdp._rows + 1, mdp.n_states))
        policy = np.empty((mdp._rows, mdp.n_states), np.int64)
        q = np.empty((0 if weights is None else mdp.n_states, mdp.n_actions))

        with ThreadPoolExecutor(len(self._shares)) as pool:
            steps = itertools.chain(reversed(range(mdp._rows)), self._further_sweeps(v))
            for h in steps:
                now = None if weights is None else weights[h]
                wanted = mdp.allowed if now is None else np.ascontiguousarray(now > 0)
                self._back_up(pool, h, v[h + 1], now, (wanted, q, v[h], policy[h]))
                if now is not None:
                    v[h] = (now * np.where(wanted, q, 0)).sum(axis=1)
        if not np.isfinite(v[0]).all():
            raise ValueError("The values overflow. Scale the rewards down.")
        return v, policy

    def action_values(self, v: np.ndarray) -> np.ndarray:
        """`q` for every action, legal or not, where `run` gave `v`."""
        mdp = self.mdp
        q, every = np.empty((mdp._rows, *mdp.allowed.shape)), np.ones_like(mdp.allowed)
        unused = np.empty(mdp.n_states), np.empty(mdp.n_states, np.int64)
        with ThreadPoolExecutor(len(self._shares)) as pool:
            for h in range(mdp._rows):
                self._back_up(pool, h, v[h + 1], None, (every, q[h], *unused))
        return q

    def _back_up(
        self,
        pool: ThreadPoolExecutor,
        h: int,
        v_next: np.ndarray,
        weights: np.ndarray | None,
        tables: tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray],
    ) -> None:
        future = self.mdp.gamma * v_next
        run = self.adversary.prepare(h, future, weights)
        own, *others = (BackupPass(future, *tables, *share) for share in self._shares)
        running = [pool.submit(run, sweep) for sweep in others]
        run(own)
        for other in running:
            other.result()

    def _further_sweeps(self, v: np.ndarray) -> Iterator[int]:
        """With an infinite horizon: step 0 again, from its last values, until those settle."""
        if self.mdp.horizon != math.inf:
            return
        share = max(PRECISION * (1 - self.mdp.gamma), 1e-14)
        # A noisy set never settles. After this many, the discount has shrunk any error to rounding.
        for _ in range(math.ceil(math.log(1e-18) / math.log(max(self.mdp.gamma, 1e-18)))):
            if not abs(v[0] - v[1]).max() > share * abs(v[0]).max():
                return
            v[1] = v[0]
            yield 0

    def worst_step(self, h: int, v_next: np.ndarray, weights: np.ndarray | None) -> Outcomes:
        """The dynamics that the adversary picks at step `h`, against `weights` as in `run`."""
        now = None if weights is None else weights[h]
        return self.adversary.worst_step(h, self.mdp.gamma * v_next, now)


def plain_optimum(mdp: TabularMDP) -> tuple[np.ndarray, np.ndarray]:
    """What `Bellman(mdp, None).run()` gives, by policy iteration if the horizon is infinite."""
    bellman = Bellman(mdp, None)
    if mdp.horizon != math.inf:
        return bellman.run()
    states, policy = np.arange(mdp.n_states), mdp.allowed.argmax(axis=1)
    while True:
        rewards = mdp._mean_rewards(0)[states * mdp.n_actions + policy]
        v = np.tile(_discounted_sum(_moves(mdp, policy), rewards), (2, 1))
        q = np.where(mdp.allowed, bellman.action_values(v)[0], -np.inf)
        improves = q.max(axis=1) > q[states, policy] + GAIN * abs(v).max()
        if not improves.any():
            return v, policy[None]
        policy = np.where(improves, q.argmax(axis=1), policy)


def visits(mdp: TabularMDP, policy: np.ndarray) -> np.ndarray:
    """The discounted visits to each state, shaped like `policy`: `(H, S)`, or `(1, S)` for ever."""
    if mdp.horizon == math.inf:
        return _discounted_sum(_moves(mdp, policy[0]).T, mdp.initial)[None]
    found = [mdp.initial]
    for h, actions in enumerate(policy[:-1]):
        weights = actions[:, None] == np.arange(mdp.n_actions)
        found.append(mdp.gamma * mdp._at(h).advance(found[-1], weights))
    return np.array(found)


def _moves(mdp: TabularMDP, policy: np.ndarray) -> sparse.csr_array:
    """`(S, S)`: the discounted chance of going on from each state to each."""
    step = mdp._at(0)
    chances = mdp.gamma * step.probability * ~step.terminated
    by_pair = sparse.csr_array(
        (chances, step.next_state, step.start), (mdp.allowed.size, mdp.n_states)
    )
    return by_pair[np.arange(mdp.n_states) * mdp.n_actions + policy]


def _discounted_sum(moves: sparse.sparray, first: np.ndarray) -> np.ndarray:
    """The `x` for which `x = first + moves @ x`."""
    system = sparse.csc_matrix(sparse.identity(len(first)) - moves)
    if len(first) > DIRECT:  # chains that mix fast factorise slowly, and converge quickly
        x, failed = linalg.gmres(system, first, rtol=1e-11, restart=50, maxiter=10)
        if not failed:
            return x
    return linalg.spsolve(system, first)

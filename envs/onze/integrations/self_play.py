"""Self-play for an unmodified MaskablePPO, as a callback."""

import copy
from typing import TYPE_CHECKING

from onze.core.errors import OnzeError, require
from onze.core.policy import Policy
from onze.core.user_input import read_integer, read_number
from onze.envs.opponents import Pool
from onze.integrations.sb3_policy import as_policy

if TYPE_CHECKING:
    from stable_baselines3.common import callbacks
else:
    callbacks = require("stable_baselines3.common.callbacks", "train")


class SelfPlay(callbacks.BaseCallback):
    """A callback that makes a MaskablePPO model play against itself, and optionally its past.

    Before each rollout it freezes a copy of the model, normaliser included, and makes that the
    opponent of every episode that starts from then on. So the episodes that `learn` deals first are
    still against the environment's own opponent, and after `learn` the last copy stays in place.

    It works with `onze.sb3.VecEnv`, and with Gymnasium environments alone or under `DummyVecEnv`
    and `SubprocVecEnv`. The mean reward stays near 0 in self-play, so follow progress by playing a
    fixed opponent, with `MaskableEvalCallback` or `onze_agents.evaluate`.

    Args:
        past: How many earlier copies stay in the pool. The oldest makes way for the newest.
        every: The number of steps between two such copies.
        past_weight: The weight that the earlier copies share. The present one has the weight 1.
        pool: An `onze.Pool` with further opponents, to which the callback adds its copies.

    Attributes:
        pool: The opponents. `info["opponent"]` calls the copies "self" and, say, "step 100000".

    Raises:
        OnzeError: When learning starts, if the environment is not Onze's, or if `as_policy`
            refuses the model.

    Example:
        >>> import onze.sb3
        >>> from sb3_contrib import MaskablePPO
        >>> model = MaskablePPO("MlpPolicy", onze.sb3.VecEnv(16), n_steps=4, n_epochs=1)
        >>> self_play = onze.sb3.SelfPlay(past=2, every=64)
        >>> model = model.learn(256, callback=self_play)
        >>> self_play.pool.weights
        {'self': 1.0, 'step 128': 0.5, 'step 192': 0.5}
    """

    def __init__(
        self,
        past: int = 0,
        every: int = 100_000,
        past_weight: float = 1.0,
        pool: Pool | None = None,
    ) -> None:
        super().__init__()
        if not isinstance(pool, Pool | None):
            raise OnzeError(f"pool must be an onze.Pool, not {pool!r:.80}")
        self.pool = Pool() if pool is None else pool
        self._past = read_integer(past, "past", 0)
        self._every = read_integer(every, "every", 1)
        self._past_weight = read_number(past_weight, "past_weight", highest=1e9)
        self._past_names: list[str] = []  # oldest first
        self._steps_at_last_rollout = 0

    def remember(self, policy: Policy, steps: int) -> None:
        """Add an earlier self by hand, such as a checkpoint when a run is resumed.

        Args:
            policy: The earlier self. It counts as the newest of the `past` copies.
            steps: How long it had trained, which gives it its name in the pool.
        """
        name = f"step {steps}"
        self.pool.add(name, policy)
        names = [kept for kept in self._past_names if kept in self.pool and kept != name]
        names.append(name)
        while len(names) > self._past:
            self.pool.remove(names.pop(0))
        for kept in names:
            self.pool.weights[kept] = self._past_weight / len(names)
        self._past_names = names

    def _on_training_start(self) -> None:
        if not self.training_env.has_attr("set_opponent"):
            raise OnzeError("SelfPlay needs one of Onze's single-agent environments")
        self._live = as_policy(self.model)
        if self.model.num_timesteps < self._steps_at_last_rollout or "self" not in self.pool:
            self._steps_at_last_rollout = self.model.num_timesteps

    def _on_rollout_start(self) -> None:
        frozen = copy.deepcopy(self._live)
        self.pool.add("self", frozen)
        steps = self.model.num_timesteps
        if self._past and steps // self._every > self._steps_at_last_rollout // self._every:
            self.remember(frozen, steps)
        self._steps_at_last_rollout = steps
        self.training_env.env_method("set_opponent", self.pool)  # other processes hold a copy

    def _on_step(self) -> bool:
        return True

"""A player that is any function from text to text, such as a call to a language model."""

import hashlib
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, Literal, Unpack

import numpy as np
from numpy.typing import NDArray

from onze.core.errors import OnzeError
from onze.core.observations import observation_size
from onze.core.options import GameOptions, Options
from onze.core.policy import checked_rows
from onze.core.user_input import is_list, read_integer
from onze.engine.state import Floats, Masks
from onze_agents.language.prompt import prompt_for
from onze_agents.language.replies import parse_move

ATTEMPTS = 2
MAX_THREADS = 1024


class TextPolicy:
    """A policy that writes each decision as a prompt, and reads its move from the reply.

    After a reply that ends with no legal move it asks once more, and says what was wrong. After a
    second one it makes a random move. It never asks about a forced move, and nothing in Onze calls
    it as a probe. So it gets win rates and reviews, but `exploitability` refuses it.

    Args:
        reply: A function from a prompt to the model's reply. None is an invalid reply: return
            it for one that your client says was cut off. An exception passes through, and is never
            turned into a move.
        batch_size: If given, `reply` instead takes a list of at most this many prompts, and
            returns a list with a reply to each.
        threads: How many calls of `reply` may run side by side.
        seed: Together with the position, it fixes each random move.
        **options: The options of the game that it will play.

    Attributes:
        prompts_sent: How many prompts it has sent from this process, second attempts included.
        invalid_replies: How many moves it has made at random, each after two invalid replies.
        last_invalid: For each row of its latest call, whether that move was such a random one.

    Example:
        >>> from onze_agents import evaluate
        >>> def last_legal_move(prompt):
        ...     return f"I will play {prompt.splitlines()[-1]}."
        >>> policy = TextPolicy(last_legal_move, episode="round")
        >>> result = evaluate(policy, "random", games=10)
        >>> policy.invalid_replies
        0
    """

    observation: Literal["match_history"] = "match_history"
    calls_are_costly = True
    bookkeeping = ("prompts_sent", "invalid_replies", "last_invalid")

    def __init__(
        self,
        reply: Callable[[Any], str | Sequence[str | None] | None],
        *,
        batch_size: int | None = None,
        threads: int = 1,
        seed: int = 0,
        **options: Unpack[GameOptions],
    ) -> None:
        if not callable(reply):
            raise OnzeError(f"reply must be a function from a prompt to text, not {reply!r:.80}")
        self._reply = reply
        self._batch_size = None if batch_size is None else read_integer(batch_size, "batch_size", 1)
        self._threads = read_integer(threads, "threads", 1, MAX_THREADS)
        self._seed = read_integer(seed, "seed", 0)
        self._game = Options.parse(options)
        self.options = self._game.as_dict()
        self.prompts_sent = 0
        self.invalid_replies = 0
        self.last_invalid: Masks = np.zeros(0, np.bool_)

    def __call__(self, observations: NDArray[np.float32], masks: Masks) -> Floats:
        """Return a row for each observation, with probability 1 for the move that was chosen."""
        size = observation_size(self.observation, self._game)
        observations, masks = checked_rows(observations, masks, size)
        actions = masks.argmax(axis=1)
        # The rows that still need a move, each with what was wrong with its last reply.
        waiting: dict[int, str | None] = dict.fromkeys(
            np.flatnonzero(masks.sum(axis=1) > 1).tolist()
        )
        for _ in range(ATTEMPTS):
            prompts = [
                prompt_for(observations[row], masks[row], self._game, complaint)
                for row, complaint in waiting.items()
            ]
            for row, reply in zip(list(waiting), self._replies(prompts), strict=True):
                try:
                    actions[row] = parse_move(reply, masks[row], **self.options)
                    del waiting[row]
                except OnzeError as fault:
                    waiting[row] = str(fault)
        for row in waiting:
            actions[row] = self._random_action(observations[row], masks[row])
        self.invalid_replies += len(waiting)
        self.last_invalid = np.isin(np.arange(len(masks)), list(waiting))
        probabilities = np.zeros(masks.shape, np.float32)
        probabilities[np.arange(len(masks)), actions] = 1
        return probabilities

    def _replies(self, prompts: list[str]) -> list[str]:
        size = self._batch_size or 1
        batches = [prompts[start : start + size] for start in range(0, len(prompts), size)]
        self.prompts_sent += len(prompts)
        if self._threads == 1:  # in the caller's own thread, as some clients need
            answers = [self._ask(batch) for batch in batches]
        else:
            with ThreadPoolExecutor(self._threads) as pool:  # an error cancels the waiting calls
                answers = list(pool.map(self._ask, batches))
        return [reply for answer in answers for reply in answer]

    def _ask(self, prompts: list[str]) -> list[str]:
        replies: Any = self._reply(prompts) if self._batch_size else [self._reply(prompts[0])]
        if not is_list(replies) or len(replies) != len(prompts):
            raise OnzeError(
                f"with batch_size, reply must return a list of one reply for each of its "
                f"{len(prompts)} prompts, not {replies!r:.80}"
            )
        for reply in replies:
            if not isinstance(reply, str | None):
                raise OnzeError(f"reply must return the model's text as a str, not {reply!r:.80}")
        return [reply or "" for reply in replies]

    def _random_action(self, observation: Floats, mask: Masks) -> int:
        """It depends on the seed and the row alone, so not on the batch or the workers."""
        digest = int.from_bytes(hashlib.blake2b(observation.tobytes(), digest_size=16).digest())
        return int(np.random.default_rng([self._seed, digest]).choice(np.flatnonzero(mask)))

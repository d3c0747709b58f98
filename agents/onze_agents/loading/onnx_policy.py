"""A network in an ONNX file, as a policy."""

import contextlib
import functools
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from onze.core.errors import OnzeError
from onze.core.observations import KINDS, ObservationKind, observation_size
from onze.core.options import Options
from onze.core.policy import ask, checked_rows
from onze.core.user_input import Choice, read_choice
from onze.engine.state import Floats, Masks
from onze_agents.loading.onnx_format import checked_graph
from onze_agents.loading.onnx_session import Session, open_session
from onze_agents.policies.network import masked_softmax
from onze_agents.policies.samples import sample_decisions

OUTPUTS = ("probabilities", "logits")
_SUM_TOLERANCE = 0.02  # above the rounding of half precision


class OnnxPolicy:
    """Plays a checked graph. It pickles as the graph's bytes, so a worker needs no file."""

    def __init__(self, graph: bytes, observation: str, output: str, options: Options) -> None:
        self.observation = observation
        self.options = options.as_dict()
        self.figure_warnings: tuple[str, ...] = ()
        self._graph = graph
        self._gives_logits = output == "logits"
        self._size = observation_size(observation, options)

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_session"}

    @functools.cached_property
    def _session(self) -> Session:
        return open_session(self._graph)

    def __call__(self, observations: NDArray[np.float32], masks: Masks) -> Floats:
        observations, masks = checked_rows(observations, masks, self._size)
        outputs = self._session.run(observations, masks)
        if self._gives_logits:
            probabilities = np.zeros_like(outputs)
            masked_softmax(outputs, masks, probabilities)
            return probabilities
        if (outputs < 0).any() or (np.abs(outputs.sum(axis=1) - 1) > _SUM_TOLERANCE).any():
            raise OnzeError(
                "the ONNX network's outputs are not probabilities; if they are logits, add "
                "?output=logits to the file's name"
            )
        if not self._session.takes_masks:
            outputs *= masks
        with np.errstate(invalid="ignore"):  # `ask` reports a row with nothing left
            return np.asarray(outputs / outputs.sum(axis=1, keepdims=True))


class OnnxFile:
    """A checked file. `observation` and `output` tell what a file without a header leaves open."""

    def __init__(
        self,
        path: Path,
        observation: str | None = None,
        output: str | None = None,
        content: bytes | None = None,
    ) -> None:
        self._path = path
        with self._named_errors():
            self._graph, header = checked_graph(path.read_bytes() if content is None else content)
            self._observation = _setting(header, "observation", observation, tuple(KINDS))
            self._output = _setting(header, "output", output, OUTPUTS) or OUTPUTS[0]
            options = header.get("options")
            if options is not None and not isinstance(options, dict):
                raise OnzeError("its options must be a JSON object")
            self.options = {} if options is None else Options.read(options).as_dict()
            self._warnings = header.get("warnings", [])
            if not isinstance(self._warnings, list):
                raise OnzeError("its warnings must be a list")

    def policy(self, game: Options) -> OnnxPolicy:
        """The file as a policy for this game, after a trial on a few of its decisions."""
        with self._named_errors():
            kind = self._observation_in(game)
            policy = OnnxPolicy(self._graph, kind, self._output, game)
            ask(policy, *sample_decisions(game, kind, 32))
        policy.figure_warnings = tuple(map(str, self._warnings))
        return policy

    def _observation_in(self, game: Options) -> ObservationKind:
        width = open_session(self._graph).width
        if width is None and self._observation is None:
            raise OnzeError("its input has no fixed width; add ?observation=KIND to its name")
        kinds = list(KINDS) if self._observation is None else [self._observation]
        sizes = {kind: observation_size(kind, game) for kind in kinds}
        for kind, size in sizes.items():
            if width in (size, None):
                return kind
        offered = " and ".join(f"{kind!r} has {size}" for kind, size in sizes.items())
        raise OnzeError(
            f"its network takes {width} inputs, but in this game {offered}; give the game options "
            "that it was trained on, and export any wrapper's work as part of the network"
        )

    @contextlib.contextmanager
    def _named_errors(self) -> Iterator[None]:
        try:
            yield
        except OnzeError as error:
            raise OnzeError(f"cannot use ONNX file {self._path}: {error}") from None


def _setting(
    header: dict[str, Any], name: str, typed: str | None, choices: tuple[Choice, ...]
) -> Choice | None:
    given = None if typed is None else read_choice(typed, name, choices)
    if name not in header:
        return given
    stored = read_choice(header[name], f"its {name}", choices)
    if given not in (None, stored):
        raise OnzeError(f"its {name} is {stored!r}, not {given!r}")
    return stored

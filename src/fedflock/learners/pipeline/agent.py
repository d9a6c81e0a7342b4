"""Deep Q-learning (Mnih et al. 2015; eqs. 35 to 37) on regions, for one round at one site.

A state is a region's features, and an action names it. The reward is 1 or -1, and the next state
is the next region. The agent learns only the value of the actions that it tries.
"""

from collections import deque
from copy import deepcopy

import numpy as np
import torch
from torch import nn
from torch.nn import functional


class Agent:
    def __init__(
        self, network: nn.Module, discount: float, exploration: float, replay: int
    ) -> None:
        self._network, self._discount, self._exploration = network, discount, exploration
        self._target = deepcopy(network).eval()
        """The server's network, which stays as it is through the round."""
        self._memory: deque[tuple[torch.Tensor, int, float]] = deque(maxlen=replay)
        """States, actions, and eq. 36's value for them, which only the target network affects."""

    def loss(
        self, states: torch.Tensor, right: torch.Tensor, rng: np.random.Generator
    ) -> torch.Tensor:
        """Act on new states; learn from those, and from as many drawn from the replay memory."""
        drawn = rng.choice(len(self._memory), min(len(self._memory), len(states)), replace=False)
        replayed = [self._memory[place] for place in drawn.tolist()]
        values = self._network(torch.vstack([states, *(state for state, _, _ in replayed)]))
        actions = self._act(values[: len(states)].detach(), rng)
        with torch.no_grad():
            futures = self._target(states).amax(dim=1).roll(-1)
        goals = torch.where(actions == right, 1.0, -1.0) + self._discount * futures
        fresh = list(zip(states, actions.tolist(), goals.tolist(), strict=True))
        self._memory.extend(fresh)
        _, tried, wanted = zip(*fresh, *replayed, strict=True)
        return functional.mse_loss(values[range(len(tried)), tried], values.new_tensor(wanted))

    def _act(self, values: torch.Tensor, rng: np.random.Generator) -> torch.Tensor:
        """Greedily, but at random for a share of the states."""
        count, choices = values.shape
        explores = rng.random(count) < self._exploration
        greedy = values.argmax(dim=1).cpu().numpy()
        actions = np.where(explores, rng.integers(choices, size=count), greedy)
        return torch.from_numpy(actions).to(values.device)

"""A player that learns by policy gradient, with a linear estimate of the result as baseline."""

import math
import random
from dataclasses import dataclass, field

from .game import COSTS


@dataclass(frozen=True, slots=True)
class Decision:
    chances: dict[str, float]
    card: str
    # What the result is estimated from.
    features: tuple[float, ...]


@dataclass(slots=True)
class Agent:
    preferences: dict[str, float] = field(default_factory=lambda: dict.fromkeys(COSTS, 0.0))
    value_weights: list[float] = field(default_factory=lambda: [0.5, 0.5])

    def decide(
        self, turn: int, cards: list[str], temperature: float, dice: random.Random
    ) -> Decision:
        scores = [self.preferences[card] / temperature for card in cards]
        best = max(scores)
        # A diverged agent has no preferences left, and plays on at random.
        odds = [math.exp(score - best) if math.isfinite(score - best) else 1.0 for score in scores]
        total = sum(odds)
        chances = {card: odd / total for card, odd in zip(cards, odds, strict=True)}
        return Decision(chances, dice.choices(cards, odds)[0], (1.0, turn / 50))

    def learn(
        self, played: list[tuple[Decision, float]], learning_rate: float, value_rate: float
    ) -> dict[str, float]:
        """Take one step from decisions and the results of their games. Return the losses."""
        policy_step = dict.fromkeys(COSTS, 0.0)
        value_step = [0.0] * len(self.value_weights)
        policy_loss = value_loss = 0.0
        for decision, result in played:
            weighted = zip(self.value_weights, decision.features, strict=True)
            surprise = result - sum(weight * feature for weight, feature in weighted)
            policy_loss -= math.log(decision.chances[decision.card])
            value_loss += surprise * surprise
            for card, chance in decision.chances.items():
                policy_step[card] += surprise * ((card == decision.card) - chance)
            for index, feature in enumerate(decision.features):
                value_step[index] += surprise * feature
        count = max(len(played), 1)
        for card, step in policy_step.items():
            self.preferences[card] += learning_rate * step / count
        for index, step in enumerate(value_step):
            self.value_weights[index] += value_rate * step / count
        policy, value = policy_loss / count, value_loss / count
        return {"total": policy + value, "policy": policy, "value": value}

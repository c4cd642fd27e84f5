"""A small deck-building game for two: buy coins to afford provinces, which win it."""

import random
from collections.abc import Callable
from dataclasses import dataclass, field

COSTS = {"Pass": 0, "Copper": 0, "Silver": 3, "Gold": 6, "Province": 8}
_COINS = {"Copper": 1, "Silver": 2, "Gold": 3}
_FIRST_DECK = ["Copper"] * 8 + ["Estate"] * 3
_HAND_SIZE = 4

# Given the turn and the cards that the hand can pay for, names the one to buy.
Strategy = Callable[[int, list[str]], str]


@dataclass(slots=True)
class Player:
    strategy: Strategy
    deck: list[str] = field(default_factory=lambda: list(_FIRST_DECK))
    pile: list[str] = field(default_factory=list)
    purchases: list[tuple[int, str]] = field(default_factory=list)

    @property
    def provinces(self) -> int:
        return self.deck.count("Province")

    def take_turn(self, turn: int, dice: random.Random) -> str:
        if len(self.pile) < _HAND_SIZE:
            self.pile = dice.sample(self.deck, len(self.deck))
        coins = sum(_COINS.get(self.pile.pop(), 0) for _ in range(_HAND_SIZE))
        card = self.strategy(turn, [card for card, cost in COSTS.items() if cost <= coins])
        if card != "Pass":
            self.deck.append(card)
            self.purchases.append((turn, card))
        return card


def play(players: list[Player], province_supply: int, max_turns: int, dice: random.Random) -> int:
    """Play until the provinces or the turns run out, and return the number of turns."""
    turn = 0
    while province_supply > 0 and turn < max_turns:
        province_supply -= players[turn % 2].take_turn(turn, dice) == "Province"
        turn += 1
    return turn

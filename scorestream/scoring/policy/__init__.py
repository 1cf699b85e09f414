"""The decision above the cards: formulas, rules, other cards and the offer."""

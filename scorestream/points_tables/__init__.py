"""Points tables: a card as modellers and credit committees keep it, in and out."""

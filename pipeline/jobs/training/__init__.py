"""From a history to models: what to learn from, which family, and what bounds."""

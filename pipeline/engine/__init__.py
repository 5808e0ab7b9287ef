"""The one engine: (models, state, readings) -> (state, scores, events). No I/O and no clock."""

"""From residuals to a verdict on each relation: statistics, and the bounds on them."""

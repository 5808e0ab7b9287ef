class ScenarioError(ValueError):
    """A simulation that cannot be run as asked. The message says what to change."""

"""From an alarm to its repair: verdicts, what follows from them, and the planning of work."""

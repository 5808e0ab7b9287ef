"""Finds the bad actors of a fleet from its readings alone, with no model and no healthy history."""

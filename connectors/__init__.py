"""Readings in, events out. Knows no model."""

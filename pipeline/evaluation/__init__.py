"""Runs logs through the engine, and measures the result."""

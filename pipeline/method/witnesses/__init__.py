"""Predicts a valve, hour by hour, from other tags of the plant: its witnesses."""

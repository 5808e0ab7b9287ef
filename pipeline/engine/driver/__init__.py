"""Feeds readings to a fresh engine in the order that it needs: for replay, retraining and river."""

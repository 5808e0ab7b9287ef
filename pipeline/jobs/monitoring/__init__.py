"""Scores a live feed, and keeps its state in the store. Each of these uses only the next:

- `Autosave` is the thread that says when to save.
- `Monitor` ties a session to the store. It alone takes locks, and says what is saved together.
- `Session` is all that is in memory. It gives the store `Snapshot`s, and its caller `Results`.
- `LiveEngine` judges readings as they come, and `Silence` misses those that do not.
"""

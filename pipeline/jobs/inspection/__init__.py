"""Looks at a history before any model is fitted: its tags, and what they can reveal."""

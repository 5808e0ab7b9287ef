"""Measures a replay: how much was judged, and how well."""

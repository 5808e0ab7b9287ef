"""The daily record of how worn each valve is, and when it will reach its limit."""

"""A closed-loop plant with faults. Knows no detector."""

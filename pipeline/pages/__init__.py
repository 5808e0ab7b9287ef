"""The pages that people read: a ranked fleet, and the evidence on each valve."""

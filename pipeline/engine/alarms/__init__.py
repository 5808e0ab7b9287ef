"""From verdicts on relations to one alarm for each fault, and its events."""

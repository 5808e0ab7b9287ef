"""What a healthy valve should measure: a physical trend, and a model of what it leaves."""

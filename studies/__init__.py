"""Studies: their specification, conditions, stimuli, pairs and life cycle."""

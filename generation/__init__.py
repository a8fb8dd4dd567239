"""Background work: datasets, stimuli, training and tuning, and the job queue that runs them."""

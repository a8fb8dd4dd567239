"""Training a new dataset on photographs, as a job or in a command."""

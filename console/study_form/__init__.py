"""The study form: the schema of a study file as a page, with estimates of cost and power."""

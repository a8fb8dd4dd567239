"""The staff console: its pages, its commands and the services that they share."""

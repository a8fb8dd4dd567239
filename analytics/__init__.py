"""Statistics, reports, figures and exports computed from votes."""

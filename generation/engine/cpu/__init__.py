"""Fast approximations of the built-in networks, for the search on x86 CPUs."""

"""Every page, command, API route and client call, at the usual size and at ten times that. All votes are simulated."""

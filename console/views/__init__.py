"""The staff views. Each parses its request, calls a service and renders the result."""

"""The subcommands of `evolgan-study` that start no server or worker."""

"""One function per action, with its permission check and its log entry. Views and commands call these."""

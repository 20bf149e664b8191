"""The workflows of the CLI commands."""

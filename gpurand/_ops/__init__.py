"""The public functions. docs/api.md is their reference."""

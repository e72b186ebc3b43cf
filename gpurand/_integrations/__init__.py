"""Rules that make the ops work with features of torch."""

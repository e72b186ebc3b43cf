"""Runs the ops on DTensors so that the shards equal those of the unsharded portable result."""

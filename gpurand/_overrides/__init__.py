"""`use_portable()` and `accelerate()`, which change torch's built-in random ops."""

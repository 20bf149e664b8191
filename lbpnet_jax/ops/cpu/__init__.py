"""Implementations of the operations that are optimized for a CPU. `ops.platform` dispatches to them."""

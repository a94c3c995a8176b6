"""Run the passes over an upload, from its bytes to typed chunks."""

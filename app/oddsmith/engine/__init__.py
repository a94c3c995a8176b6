"""The mathematics. It knows arrays, and nothing of files, columns or HTTP."""

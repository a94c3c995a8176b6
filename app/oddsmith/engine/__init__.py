"""The engine holds the mathematics. It works on arrays, and knows nothing of files, column names or HTTP."""

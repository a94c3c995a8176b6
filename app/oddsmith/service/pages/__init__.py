"""The console's HTML pages only read. Their script acts by calling the API, like any other client."""

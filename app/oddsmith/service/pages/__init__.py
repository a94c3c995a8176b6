"""The console. Its pages only read; their script acts by calling the API, as any other client would."""

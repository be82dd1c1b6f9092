"""The dock: its state, its three pages and its map tools."""

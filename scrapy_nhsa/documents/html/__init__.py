"""Web pages: their text, tables and signature as a reader sees them."""

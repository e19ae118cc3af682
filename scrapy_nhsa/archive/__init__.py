"""The archive: documents with their history, their files, and the ways to read them."""

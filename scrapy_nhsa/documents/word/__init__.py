"""Word and WPS files: DOCX, DOC, and the two formats of one XML file."""

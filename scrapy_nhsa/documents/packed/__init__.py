"""ZIP, RAR and 7z files."""

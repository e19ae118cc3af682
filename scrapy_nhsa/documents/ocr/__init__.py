"""Text from pictures, by OCR in a child process."""

"""convfuzz's own files: cases, and what every stored document shares."""

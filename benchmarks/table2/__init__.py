"""Table 2 of Face Forensics in the Wild, in small."""

"""A small-scale version of Table 2 of Face Forensics in the Wild."""

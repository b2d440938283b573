"""The provenance check: a file's Content Credentials, and what its metadata says of it."""

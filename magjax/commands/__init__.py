"""A file for each command: its flags beside its public function.

Slow imports stand inside functions, so that `--help` answers at once.
"""

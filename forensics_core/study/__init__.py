"""Rater studies: `page` writes one, `ratings` reads the answers back, and `analysis` reports on them."""

"""The scripts that measure the manual's figures, as in docs/results.md and docs/performance.md."""

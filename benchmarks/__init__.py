"""Scripts that measure. docs/results.md and docs/performance.md have their figures."""

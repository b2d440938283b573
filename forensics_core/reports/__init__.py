"""What commands write: result files, statistics and pages."""

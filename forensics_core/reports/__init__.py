"""What commands write: the `--out` folder, and the HTML reports with their pictures."""

"""What burning and zonal statistics share: tiles, runners, mergeable summaries and percentiles."""

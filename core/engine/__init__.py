"""What burning and zonal statistics share: running tasks, merging groups, ranking values and placing features."""

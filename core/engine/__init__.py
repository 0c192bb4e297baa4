"""What all jobs share: tiles, running tasks on them, joining their seams, merging groups, and checkpoints."""

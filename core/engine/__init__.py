"""What all jobs share: tiles, running tasks on them, joining their seams, halos, merging groups, and checkpoints."""

"""CHECKPOINT: keeping the finished work of a run, so that the same run can go on from there."""

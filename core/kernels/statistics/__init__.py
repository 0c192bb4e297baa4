"""The loops that number groups, and reduce the values of each."""

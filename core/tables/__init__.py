"""Tables: their columns in memory, the object that a script gets, and writing them to files."""

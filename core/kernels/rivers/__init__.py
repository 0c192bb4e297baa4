"""The loops that trace river lines into cells, find their directions, and make their levels fall."""

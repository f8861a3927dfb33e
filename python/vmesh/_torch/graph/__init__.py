"""What a trace records: nodes, the scopes that they stand in, and the memory that they share."""

"""The kinds of tensor, plain, sharded and DTensor, as memory that a program can take."""

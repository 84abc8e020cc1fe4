"""rnngen: a compiler for recurrent networks."""

"""Speed, memory and accuracy compared with peers. `benchmarks/run` writes the tables in docs/."""

"""Plan a study as Snakemake jobs, and run them."""

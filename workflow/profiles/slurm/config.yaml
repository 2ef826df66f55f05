# Copy this directory and adapt it to your site: see docs/cluster.md.
executor: slurm
jobs: 100
retries: 2 # attempt n requests n times the memory and the run time
latency-wait: 60
rerun-incomplete: true
keep-going: true
scheduler: greedy
slurm-status-command: squeue # sacct hangs without accounting, and misses cancelled jobs

# All of a subject's jobs are one submission, which runs up to this many of them at a time.
cores: 8
local-cores: 1
groups:
  cut_trials: subject
  make_splits: subject
  rank_channels: subject
  sweep_lambda: subject
  fit_model: subject
  evaluate_subject: subject
  analyse: subject
  draw_paper: subject
  draw_subject: subject

# default-resources:
#   slurm_account: my_account
#   slurm_partition: my_partition
#   tmpdir: /scratch

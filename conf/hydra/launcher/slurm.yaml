# Slurm through submitit, with one fused batch and one GPU to a task. Needs the slurm extra.
# python -m gpuants -m hydra/launcher=slurm hydra.launcher.partition=gpu ...
defaults:
  - submitit_slurm

gpus_per_node: 1
cpus_per_task: 4
mem_gb: 16
timeout_min: 60

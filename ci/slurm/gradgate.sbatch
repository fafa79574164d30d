#!/usr/bin/env bash
# Runs scenarios that have `launcher: srun` inside one allocation. Submit it from a folder that all nodes share, with
# the training's environment active. Its arguments go to `gradgate run`, and its exit status is the gate's.
#
#   sbatch --wait gradgate.sbatch gates/trainer.yaml                 writes gradgate-out/JOB
#   sbatch --wait --array=1-3 gradgate.sbatch gates/trainer.yaml     writes gradgate-out/JOB/1, 2 and 3, for `gradgate merge`
#
# Ask for as many tasks as the largest world_size; options of sbatch override those below.
#SBATCH --job-name=gradgate
#SBATCH --ntasks=4
#SBATCH --time=00:30:00
#SBATCH --output=gradgate-%j.log
# Shortly before the time limit the gate is told to stop, and leaves a partial report.
#SBATCH --signal=B:TERM@30
set -euo pipefail

# From Slurm 22.05 to 23.02, srun does not take this from the allocation.
if [[ -n ${SLURM_CPUS_PER_TASK:-} ]]; then export SRUN_CPUS_PER_TASK=$SLURM_CPUS_PER_TASK; fi

out=${GRADGATE_OUT:-gradgate-out/${SLURM_ARRAY_JOB_ID:-$SLURM_JOB_ID}}
if [[ -z ${SLURM_ARRAY_TASK_ID:-} ]]; then
  exec gradgate run "$@" --out "$out"
fi
index=$(((SLURM_ARRAY_TASK_ID - ${SLURM_ARRAY_TASK_MIN:?}) / ${SLURM_ARRAY_TASK_STEP:-1} + 1))
exec gradgate run "$@" --shard "$index/$SLURM_ARRAY_TASK_COUNT" --out "$out/$index"

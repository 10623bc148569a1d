---
# The big node's 224 CPUs share this machine's memory, so the usual default would be too little for any job.
slurm_partitions:
  - {name: main, groups: [slurm_compute], default: true, options: {DefMemPerCPU: 1024}}

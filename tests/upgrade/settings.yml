---
# The settings of the cluster that the release plans, and then today's code.
gpuready_software_dir: /sw
accounting_enabled: true
accounting_require: membership
accounting_accounts: [{name: science, max_gpus: {total: 16, h100: 8}}]
accounting_users: [{name: ada, accounts: [science]}]
slurm_partitions:
  - {name: main, groups: [slurm_compute], default: true}
  - {name: short, groups: [slurm_compute], options: {MaxTime: "1:00:00"}}
images_list:
  - {name: torch, source: "docker://registry.example.org/ml/torch:2.12"}
  - {name: built, source: built.def, files: [built.txt]}
environments_list:
  - {name: vision, version: "1", preset: pytorch, preset_version: 2.13.0, pip: [timm], kernel: true}
  - {name: plain, version: "1", kind: venv, default: true}
  - {name: plain, version: "2", kind: venv}
  - {name: pytorch, version: 2.12-image, image: torch}

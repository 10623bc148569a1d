---
# Which scenarios CI runs. docs/reference/tests.md explains the choice.
# All times are minutes on two cores: measured, but for that of `upstream`.
# CI is stopped after 90 minutes.
budget_minutes: 66
# From a clean clone to the first scenario: the tools, lint, the unit tests, and converging the shared lab.
setup_minutes: 16

# They run in this order.
#   shared  It starts from the converged default lab, and leaves it as it found it. The others start their own labs.
#   ci      `always`; `never`, if it depends on what changes from day to day; otherwise it is chosen by `paths`.
scenarios:
  default: {minutes: 3, shared: true, ci: always}
  job_safety: {minutes: 10, shared: true, ci: always}
  update: {minutes: 6, shared: true, ci: always}
  membership: {minutes: 5, shared: true, ci: always}
  diagnosis: {minutes: 9, shared: true, ci: always}
  drains: {minutes: 2, shared: true}
  healing: {minutes: 3, shared: true}
  why: {minutes: 4, shared: true}
  mpi: {minutes: 1, shared: true}
  storage: {minutes: 3, shared: true}
  changes: {minutes: 10, shared: true}
  software: {minutes: 12, shared: true, ci: always}
  first_day: {minutes: 7, shared: true}
  from_release: {minutes: 5, ci: always}
  first_run: {minutes: 3}
  faults: {minutes: 13}
  hardware: {minutes: 3}
  site: {minutes: 3}
  pyxis: {minutes: 6}
  firewall: {minutes: 5}
  single: {minutes: 5}
  debian12: {minutes: 11}
  installed: {minutes: 8}
  standalone: {minutes: 2}
  nvidia: {minutes: 12}
  rocm: {minutes: 2}
  vendors: {minutes: 12}
  isolation: {minutes: 28}
  accounting: {minutes: 7}
  users: {minutes: 6}
  restore: {minutes: 5}
  failover: {minutes: 7}
  monitoring: {minutes: 7}
  upgrade_driver: {minutes: 5}
  upgrade_refused: {minutes: 4}
  upgrade: {minutes: 7, ci: never}
  elastic: {minutes: 8}
  slinky: {minutes: 1}
  slinky-pods: {minutes: 11}
  awkward: {minutes: 6}
  ansible-versions: {minutes: 11}
  upstream: {minutes: 30, ci: never, test_all: false}  # needs the vendors' own repositories

# A changed file concerns the scenarios of the first row that it matches. `*` also matches `/`.
# A file under molecule/NAME concerns NAME.
paths:
  "*.md": []
  "tests/plan/slinky/*": [slinky, slinky-pods]
  "tests/install/*": [installed]
  "tests/upgrade/*": [from_release]
  "tests/*": []

  "roles/accounting/*": [accounting, single]
  "roles/apptainer/*": [software, first_day]
  "roles/backup/*": [restore]
  "roles/base/*": [changes, storage, first_run, site, awkward]
  "roles/driver/*": [drains, vendors, nvidia, rocm, upgrade_driver]
  "roles/enroot/*": [software]
  "roles/environments/*": [software, first_day]
  "roles/health/*": [diagnosis, healing]
  "roles/images/*": [software, storage]
  "roles/membership/*": [membership]
  "roles/monitoring/*": [monitoring]
  "roles/nvidia/*": [nvidia, vendors, standalone, upstream]
  "roles/pam_adopt/*": [changes]
  "roles/power_save/*": [elastic]
  "roles/preflight/*": [first_run, faults, awkward, standalone]
  "roles/pyxis/*": [software, pyxis]
  "roles/profiles/*": [software, first_day]
  "roles/rdma/*": [rocm]
  "roles/restore/*": [restore]
  "roles/rocm/*": [rocm, vendors, upstream]
  "roles/shared_storage/*": [storage]
  "roles/slinky/*": [slinky, slinky-pods]
  "roles/slurm/*": [job_safety, changes, first_run, faults, site, single, debian12, mpi]
  "roles/update/*": [update, upgrade_driver, upgrade_refused, upgrade]
  "roles/users/*": [users]

  # The roles' code in plugins/ and validation/, and their playbooks.
  "*/removal.py": [healing]
  "*/software_use.py": [healing]
  "*/job_hooks.py": [healing, job_safety, elastic]
  "*/cli/claim*": [healing]
  "*jupyter*": [first_day]
  "*/gpu_use/*": [first_day, users]
  "*/users*": [users]
  "*/usage_command.py": [users]
  "*/plan/slurm/scheduling.py": [users]
  "*/job_disk.py": [first_day]
  "*/why*": [why, single]
  "validation/gpuready/probe/job_*": [why]
  "*/backup*": [restore]
  "playbooks/restore.yml": [restore]
  "*/standby.py": [failover]
  "*/heartbeat.py": [failover]
  "*/firewall.py": [firewall]
  "*pyxis*": [software, pyxis]
  "*/one_package.py": [pyxis]
  "*/standalone.py": [standalone]
  "*/cluster/scope.py": [standalone, first_run]
  "*/gpu_faults/*": [why]
  "*/ending.sh": [why]
  "*one_file*": [why, installed]
  "*/command_launcher.py": [why, installed]
  "*accounting*": [accounting, single]
  "*slinky*": [slinky, slinky-pods]
  "*/pods.py": [slinky-pods]
  "*/helm.py": [slinky]
  "*monitoring*": [monitoring]
  "validation/gpuready/services/metrics/*": [monitoring]
  "*power*": [elastic]
  "*elastic*": [elastic]
  "*storage*": [storage]
  "*/pam*": [changes]
  "*upgrade*": [upgrade_refused, upgrade]
  "*drain*": [drains]
  "*/node_state.py": [drains]
  "*update*": [update, upgrade_driver]
  "*nvidia*": [nvidia, vendors, upstream]
  "*rocm*": [rocm, vendors, upstream]
  "*rdma*": [rocm]
  "*driver*": [vendors, nvidia, rocm, upgrade_driver]
  "*/gres.py": [hardware]
  "*topology.py": [changes]
  "*job_safety*": [job_safety, changes]
  "*job_guard*": [job_safety, changes]
  "*slurm*": [changes, faults, hardware, site, single, debian12]
  "validation/gpuready/services/health/*": [diagnosis, healing]
  "validation/gpuready/checks/*": [diagnosis, faults]
  "validation/gpuready/probe/*": [diagnosis, hardware]
  "validation/gpuready/validate/jobs/*": [faults, isolation, single]
  "validation/gpuready/validate/fleet/*": [faults, awkward]
  "validation/gpuready/validate/report/*": [default]
  "validation/gpuready/lab/*": [hardware, single, debian12, vendors]
  "validation/gpuready/node/*": [software, site, vendors]
  "validation/gpuready/plan/*": [first_run, site, faults]
  "*/installed.py": [installed]
  "validation/gpuready/actions/*": [first_run, awkward, ansible-versions, installed, faults]
  "plugins/*": [first_run, awkward, ansible-versions]
  "playbooks/*": [first_run, installed, ansible-versions]
  "validation/*": [installed, faults, awkward]

  "site.yml": [installed]
  "ansible.cfg": [installed]
  "meta/*": [installed, ansible-versions]
  "pyproject.toml": [installed, ansible-versions]
  "requirements.lock": [installed, ansible-versions]
  "molecule/common/test_mpi.py": [mpi, debian12]
  "molecule/common/*": [single, debian12]

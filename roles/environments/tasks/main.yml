---
- name: Make the plan final
  ansible.builtin.import_role:
    name: gpuready.cluster.preflight
    tasks_from: final

- name: Plan
  gpuready.cluster.plan:
    role: environments
  register: environments_plan

- name: Install Lmod
  gpuready.cluster.packages:
    names: "{{ environments_plan.packages }}"
  any_errors_fatal: true

# No host may get a module that points at a missing or half-made environment.
- name: Install each environment on one host, for all that share the folder
  gpuready.cluster.steps:
    steps: "{{ environments_plan.steps }}"
  any_errors_fatal: true

- name: Look again for jobs, which may have started during the install
  gpuready.cluster.probe:
  when: environments_plan.moves_links

- name: Plan around them
  gpuready.cluster.plan:
    role: environments
  register: environments_replanned
  when: environments_plan.moves_links

- name: Write the modules
  gpuready.cluster.files:
    files: "{{ environments_replanned.files | default(environments_plan.files) }}"

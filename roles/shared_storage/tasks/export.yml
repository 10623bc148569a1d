---
- name: Write /etc/exports.d/gpuready.exports
  gpuready.cluster.files:
    files: "{{ shared_storage_server_files }}"
    pending_dir: /var/lib/gpuready/pending/exports
  register: shared_storage_exported

- name: Have the NFS server read it
  gpuready.cluster.run:
    argv: [timeout, "60", exportfs, -ra]
  when: shared_storage_exported.pending != []

- name: Note that no export is pending
  ansible.builtin.file:
    path: /var/lib/gpuready/pending/exports
    state: absent
  changed_when: false
  when: shared_storage_exported.pending != []

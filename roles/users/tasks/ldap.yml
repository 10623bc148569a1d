---
- name: Install ldapsearch
  gpuready.cluster.packages:
    names: "{{ users_plan.ldap.trial_packages }}"

- name: Write the directory's CA, and the script that tries its servers
  gpuready.cluster.files:
    files:
      - {path: /usr/local/libexec/gpuready-try-ldap, template: gpuready-try-ldap, mode: "0755"}
      - path: "{{ users_plan.ldap.ca_path }}"  # /etc/sssd/gpuready-ca-DIGEST.pem
        content: "{{ users_plan.ldap.ca }}"
        only_if: "{{ users_plan.ldap.ca != '' }}"

- name: Write sssd.conf if a server answers over verified TLS
  gpuready.cluster.files:
    files:
      - path: /etc/sssd/sssd.conf
        content: "{{ users_plan.ldap.conf }}"
        passwords: "{{ users_plan.ldap.passwords }}"
        mode: "0600"
        validate: [/usr/local/libexec/gpuready-try-ldap, "%s"]
        notify: [sssd]
        only_if: "{{ users_plan.ldap.writes_conf }}"
    pending_dir: /var/lib/gpuready/pending/users
  register: users_conf

# Only now, since from here on PAM asks SSSD about every user who is not local.
- name: Install SSSD
  gpuready.cluster.packages:
    names: "{{ users_plan.packages }}"
  register: users_installed

- name: Have sshd take keys from the directory
  gpuready.cluster.files:
    files:
      - path: /etc/ssh/sshd_config.d/zz-gpuready-ldap.conf  # last, as sshd keeps the first command that it reads
        template: sshd.conf.j2
        mode: "0600"
        notify: [sshd]
        only_if: "{{ users_plan.ldap.serves_keys }}"
      # Debian enables these, and they fail beside the services that sssd.conf names.
      - {path: /etc/systemd/system/sssd.service.wants/sssd-nss.socket, state: absent, backup: false, diff: false}
      - {path: /etc/systemd/system/sssd.service.wants/sssd-pam.socket, state: absent, backup: false, diff: false}
      - {path: /etc/systemd/system/sssd.service.wants/sssd-pam-priv.socket, state: absent, backup: false, diff: false}
      - {path: /etc/systemd/system/sssd.service.wants/sssd-ssh.socket, state: absent, backup: false, diff: false}
    pending_dir: /var/lib/gpuready/pending/users
  register: users_files

- name: Run SSSD
  gpuready.cluster.service:
    name: sssd
    restart: "{{ 'sssd' in users_conf.pending + users_files.pending }}"

- name: Have NSS and PAM ask SSSD, and make a home at a user's first login
  gpuready.cluster.steps:
    steps:
      - step: UseSssdForLogins  # pam-auth-update, or authselect
        manager: "{{ users_plan.ldap.manager }}"
  register: users_logins

- name: Run oddjobd, which makes the homes on RHEL and Rocky
  gpuready.cluster.service:
    name: oddjobd
    restart: false
  when: users_plan.ldap.manager == 'dnf'

- name: Reload sshd, which ends no session
  gpuready.cluster.run:
    argv: [systemctl, try-reload-or-restart, "{{ 'ssh' if users_plan.ldap.manager == 'apt' else 'sshd' }}.service"]
  when: "'sshd' in users_conf.pending + users_files.pending"

- name: Note that nothing is pending
  ansible.builtin.file:
    path: /var/lib/gpuready/pending/users
    state: absent
  changed_when: false
  when: users_conf.pending + users_files.pending != []

- name: Probe again, for the roles that read PAM's files and look users up
  gpuready.cluster.probe:
  when: users_conf is changed or users_installed is changed or users_files is changed or users_logins is changed

---
# meta/argument_specs.yml describes these, and the variables that have no default.
pam_adopt_admin_users: []
pam_adopt_admin_groups: [sudo, wheel, admin]

---
# `make manual` builds the manual into dist/manual. A link, an anchor or a page that leads nowhere fails the build.
site_name: gpuready
site_dir: dist/manual
use_directory_urls: false  # so that the site also opens from the disk
strict: true
hooks: [scripts/manual_hooks.py]  # because of it, the paths below start at the top of the repository

theme:
  name: readthedocs
  highlightjs: false  # the reader's browser would fetch it from another site

extra_css: [docs/manual.css]

markdown_extensions:
  - pymdownx.superfences  # code blocks inside lists
  - pymdownx.highlight: {use_pygments: false}

validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn

exclude_docs: |  # nothing: MkDocs would leave out .github and the like
  !.*
not_in_nav: |
  /collections/
  /roles/

nav:
  - Start:
      - Overview: README.md
      - Contents and terms: docs/README.md
      - Tutorial: docs/tutorial.md
      - docs/researchers.md
  - Set up:
      - docs/how-to/install.md
      - docs/how-to/set-up-a-cluster.md
      - docs/how-to/take-over-a-cluster.md
      - docs/how-to/drivers.md
      - docs/how-to/storage.md
      - docs/how-to/containers.md
      - docs/how-to/environments.md
      - docs/how-to/offline.md
      - docs/how-to/use-one-role.md
      - docs/how-to/slinky.md
      - docs/how-to/users.md
      - docs/how-to/scheduling.md
      - docs/how-to/job-hooks.md
  - Check:
      - docs/how-to/check-a-cluster.md
      - docs/how-to/accept-a-cluster.md
      - docs/how-to/find-a-slow-node.md
      - docs/how-to/customize-checks.md
      - docs/how-to/troubleshoot.md
      - docs/how-to/why-a-job-failed.md
  - Operate:
      - docs/how-to/change-a-cluster.md
      - docs/how-to/update.md
      - docs/how-to/health-check.md
      - docs/how-to/monitoring.md
      - docs/how-to/accounting.md
      - docs/how-to/ssh-access.md
      - docs/how-to/elastic-nodes.md
      - docs/how-to/back-up-and-restore.md
      - docs/how-to/second-controller.md
      - docs/how-to/heal-nodes.md
      - docs/how-to/usage.md
      - docs/how-to/remove-software.md
  - Reference:
      - docs/reference/commands.md
      - docs/reference/playbooks.md
      - docs/reference/variables.md
      - docs/reference/stored-state.md
      - docs/reference/drivers.md
      - docs/reference/software.md
      - docs/reference/job-evidence.md
      - docs/reference/profiles.md
      - docs/reference/checks.md
      - docs/reference/faults.md
      - docs/reference/root-holes.md
      - docs/reference/burn-in.md
      - docs/reference/reports.md
      - docs/reference/metrics.md
      - docs/reference/platforms.md
      - docs/reference/lab.md
      - docs/reference/tests.md
      - docs/reference/performance.md
      - docs/reference/support.md
  - Explanation:
      - docs/explanation/validation.md
      - docs/explanation/job-safety.md
      - docs/explanation/drains.md
      - docs/explanation/architecture.md
  - Project:
      - CHANGELOG.md
      - CONTRIBUTING.md

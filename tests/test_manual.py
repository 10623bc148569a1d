"""The site's build fails for a broken link, and every page that the source names exists."""

import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

ROOT = Path(__file__).parents[1]


@pytest.fixture
def build(tmp_path):
    """Return a function that builds a manual of one page, with our settings."""
    settings = {**yaml.safe_load((ROOT / "mkdocs.yml").read_text()), "nav": ["README.md", "docs/page.md"]}
    files = {
        "mkdocs.yml": yaml.safe_dump(settings),
        "README.md": "# Top\n\n## `--limit`, and the job's gres.conf\n",
        "roles/base/README.md": "# base\n",
        "roles/base/tasks/main.yml": "---\n",
    }
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    shutil.copytree(ROOT / "scripts", tmp_path / "scripts")
    (tmp_path / "docs").mkdir()
    subprocess.run(["git", "init", "--quiet"], cwd=tmp_path, check=True)

    def run(page):
        (tmp_path / "docs/page.md").write_text(page)
        return subprocess.run([sys.executable, "-m", "mkdocs", "build"], cwd=tmp_path, capture_output=True, text=True)

    return run


def test_what_works_on_a_git_host_works_in_the_site(build, tmp_path):
    links = ["../README.md#--limit-and-the-jobs-gresconf", "../roles/base/tasks/main.yml", "../roles"]
    steps = "1. First:\n\n   ```yaml\n   a:\n     b: 1\n   ```\n\n2. Second.\n"
    done = build("".join(f"[link]({link})\n\n" for link in links) + steps)
    assert done.returncode == 0, done.stderr
    page = tmp_path / "dist/manual/docs/page.html"
    text = page.read_text()
    targets = re.findall(r'href="([^"#]*)[^"]*">link<', text)
    assert [(page.parent / target).is_file() for target in targets] == [True] * len(links)
    assert text.count("<ol") == 1
    assert "a:\n  b: 1" in text


def test_each_kind_of_broken_link_fails_the_build(build, tmp_path):
    links = ["gone.md", "#gone", "../README.md#missing", "../roles/base/gone.yml", "../nowhere", "/README.md"]
    (tmp_path / "docs/unlisted.md").write_text("# In no menu\n")
    done = build("".join(f"[link]({link})\n\n" for link in links))
    assert done.returncode == 1
    assert [link for link in links if not re.search(f"WARNING.*'{re.escape(link)}'", done.stderr)] == []
    assert "docs/unlisted.md" in done.stderr


def test_every_page_that_the_source_names_exists():
    """Messages and comments are not in the site."""
    of_other_manuals = [":!tests/test_manual.py", ":!tests/upgrade"]
    search = ["git", "grep", "-Iho", r"\bdocs/[[:alnum:]_/-]*\.md", "--", *of_other_manuals]
    pages = set(subprocess.check_output(search, cwd=ROOT, text=True).split())
    assert [page for page in sorted(pages) if not (ROOT / page).is_file()] == []

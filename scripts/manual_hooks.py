"""MkDocs hooks that make the site read the Markdown as a git host does, so that one text serves both."""

from __future__ import annotations

import html
import re
import subprocess
import textwrap
from collections import defaultdict
from pathlib import Path, PurePosixPath
from urllib.parse import quote

from mkdocs.config.defaults import MkDocsConfig
from mkdocs.structure.files import File, Files
from pymdownx.slugs import slugify


def repository_files(root: Path) -> list[PurePosixPath]:
    """Return the files that git tracks or would track, without the symbolic links."""
    listing = ["git", "ls-files", "-z", "--cached", "--others", "--exclude-standard", "--deduplicate"]
    names = subprocess.check_output(listing, cwd=root, text=True).split("\0")
    return [PurePosixPath(name) for name in names if (root / name).is_file() and not (root / name).is_symlink()]


def directory_page(directory: PurePosixPath, files: list[File], config: MkDocsConfig) -> File:
    """Return what a link to a directory leads to: a list of the files below it."""
    items = ""
    for file in files:
        link = quote(str(PurePosixPath(file.dest_uri).relative_to(directory)))
        name = html.escape(str(PurePosixPath(file.src_uri).relative_to(directory)))
        items += f'<li><a href="{link}">{name}</a></li>\n'
    title = html.escape(f"{directory}/")
    content = f'<!doctype html>\n<meta charset="utf-8">\n<title>{title}</title>\n<h1>{title}</h1>\n<ul>\n{items}</ul>\n'
    page = File.generated(config, str(directory), content=content)
    page.dest_uri = f"{directory}/directory.html"
    return page


def on_config(config: MkDocsConfig) -> None:
    """Give each heading the anchor that a git host gives it."""
    config.mdx_configs.setdefault("toc", {})["slugify"] = slugify(case="lower")


def on_files(files: Files, config: MkDocsConfig) -> Files:
    """Lay the site out as the repository is, so that links to the changelog, roles and examples are checked too."""
    root = Path(config.config_file_path).parent
    site = Files(file for file in files if file.src_dir != config.docs_dir)  # the theme's
    below: dict[PurePosixPath, list[File]] = defaultdict(list)
    for path in repository_files(root):
        file = File(str(path), str(root), config.site_dir, config.use_directory_urls)
        site.append(file)
        for directory in path.parents[:-1]:
            below[directory].append(file)
    for directory, its_files in below.items():
        site.append(directory_page(directory, its_files, config))
    return site


def on_page_markdown(markdown: str, **_: object) -> str:
    """A numbered step's body is indented by three spaces, and Python-Markdown would end the list without a fourth."""
    return re.sub(r"(?m)^(\d\. .*\n)((?:   .*\n|\n)+)", lambda step: step[1] + textwrap.indent(step[2], " "), markdown)

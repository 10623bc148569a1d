"""A host's inventory variables, checked against the roles' argument specs and completed with defaults."""

from __future__ import annotations

import codecs
import contextlib
import copy
import difflib
import functools
import json
import math
import os
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

from gpuready.common import pci_address
from gpuready.common.errors import InputError, suggestion
from gpuready.inventory.hostlist import MAX_HOSTS

COLLECTION = Path(__file__).parents[2] / "ansible_collections" / "gpuready" / "cluster"
CONTROL, COMPUTE, LOGIN = GROUPS = ("slurm_control", "slurm_compute", "slurm_login")
JOINING, LEAVING = "gpuready_joining", "gpuready_leaving"  # the groups that add_node.yml and remove_node.yml make
UPDATING = "gpuready_updating"  # the group that update.yml puts its hosts in
RESTORING = "gpuready_restoring"  # and the one that restore.yml puts the controller in
Settings = dict[str, Any]
_CONNECTION = re.compile(r"ansible_(host|port|user|connection|python_interpreter|private_key_file|(become|ssh)\w*)")


def read_yaml(path: Path) -> Any:
    import yaml  # a check of one machine reads no YAML, and runs where there is none

    # Every task on every host reads our files anew, and libyaml does so much faster.
    return yaml.load(path.read_text("utf-8"), yaml.CSafeLoader if yaml.__with_libyaml__ else yaml.SafeLoader)


@functools.cache
def _options_by_role() -> dict[str, dict[str, Any]]:
    paths = sorted(COLLECTION.glob("roles/*/meta/argument_specs.yml"))
    return {path.parents[1].name: read_yaml(path)["argument_specs"]["main"]["options"] for path in paths}


@functools.cache
def spec() -> dict[str, Any]:
    """Return every role's options. The preflight role declares the cross-role ones."""
    options = {}
    for of_role in _options_by_role().values():
        options.update(of_role)
    return options


def defaults() -> Settings:
    """Return a copy, which the caller may change."""
    copied: Settings = json.loads(_defaults_as_json())
    return copied


@functools.cache
def _defaults_as_json() -> str:
    return json.dumps(_validated("the defaults", {}, copy.deepcopy(spec())))  # the validator fills in nested defaults


class _PartlyWrongSettings(dict[str, Any]):
    """No default stands in for a wrong value: whoever reads one gets its error."""

    def __init__(self) -> None:
        super().__init__()
        self.errors: dict[str, str] = {}

    def __missing__(self, name: str) -> Any:
        raise InputError(self.errors[name]) if name in self.errors else KeyError(name)

    def get(self, name: str, default: Any = None, /) -> Any:
        return self[name] if name in self or name in self.errors else default


def settings(
    host: str,
    raw: Mapping[str, Any],
    template: Callable[[Any], Any] = lambda value: value,
    prefix: str | tuple[str, ...] = "",
) -> Settings:
    """Return our variables that start with `prefix`, as plain values of their declared types."""
    _refuse_unknown_names(host, raw)
    return _checked(host, raw, template, {name: option for name, option in spec().items() if name.startswith(prefix)})


def settings_for_roles(
    host: str, raw: Mapping[str, Any], template: Callable[[Any], Any], in_play: Callable[[str], bool]
) -> Settings:
    """Like `settings`, but a wrong value of a role that is not `in_play` is refused only when something reads it."""
    with contextlib.suppress(InputError):  # one validation of all is much faster than one of each
        return settings(host, raw, template)
    _refuse_unknown_names(host, raw)
    result = _PartlyWrongSettings()
    for role, options in _options_by_role().items():
        if role == "preflight" or in_play(role):
            result.update(_checked(host, raw, template, options))
            continue
        for name, option in options.items():
            try:
                result.update(_checked(host, raw, template, {name: option}))
            except InputError as error:
                result.errors[name] = str(error)
    return result


def _refuse_unknown_names(host: str, names: Iterable[str]) -> None:
    for name in names:
        if name not in spec() and _is_meant_for_us(str(name)):
            raise InputError(f"{host}: gpuready has no variable {name}.{suggestion(name, spec())}")


@functools.cache
def _is_meant_for_us(name: str) -> bool:
    """`gpu_ready_expect` and `GPUREADY_EXPECT` are. A site's own `gpu_address` or `gpu_ready_state` is not."""
    if name.startswith("gpuready_"):
        return True
    letters = _letters(name)
    if len(set(letters[:9]) & set("gpuready")) < 5:  # too few in common for the likeness below, which is slow
        return False
    likeness, cut = max((difflib.SequenceMatcher(None, letters[:n], "gpuready").ratio(), n) for n in (7, 8, 9))
    if likeness < 0.75:
        return False
    # The rest is compared alone, or the shared start would make any short name look like one of ours.
    ours = [_letters(known.removeprefix("gpuready_")) for known in spec() if known.startswith("gpuready_")]
    return bool(difflib.get_close_matches(letters[cut:], ours, cutoff=0.85))


def _letters(name: str) -> str:
    return re.sub(r"[\W_]", "", name.lower())


def _checked(host: str, raw: Mapping[str, Any], template: Callable[[Any], Any], options: dict[str, Any]) -> Settings:
    from ansible.errors import AnsibleError  # importing Ansible takes a while, and a check with no inventory need not

    given = {}
    for name in options:
        if name not in raw or _is_default(raw[name], options[name]):
            continue
        try:
            value = plain(template(raw[name]))
        except AnsibleError as error:
            why = "it cannot be decrypted or templated" if options[name].get("no_log") else error
            raise InputError(f"{host}: {name}: {why}{vault_hint(error)}") from None
        _check_shape(host, name, value, options[name])
        if value is not None:
            given[name] = value
    checked = {name: default for name, default in defaults().items() if name in options}
    checked.update(_validated(host, given, {name: options[name] for name in given}))
    if any(isinstance(count, (int, float)) and count < 0 for count in (checked.get("gpuready_expect") or {}).values()):
        raise InputError(f"{host}: gpuready_expect has a negative number.")
    if "gpuready_ignore_gpus" in checked:
        checked["gpuready_ignore_gpus"] = [_ignored_gpu(host, text) for text in checked["gpuready_ignore_gpus"]]
    return checked


def _is_default(value: Any, option: dict[str, Any]) -> bool:
    """In a play, the roles' defaults are among every host's variables. They need no templating and no check."""
    default = option.get("default")
    is_same_kind = isinstance(value, type(default)) and isinstance(value, bool) == isinstance(default, bool)
    return is_same_kind and value == default


def present(entries: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """Return a list's entries but those with `state: absent`, and without that key."""
    kept = [entry for entry in entries if entry["state"] != "absent"]
    return [{key: value for key, value in entry.items() if key != "state"} for entry in kept]


def vault_hint(error: Exception) -> str:
    """Return the fix for an error of Ansible's that is about a vault's password, or nothing."""
    locked = re.search(r"vault secrets|undecryptable", str(error), re.IGNORECASE)
    return " Give the vault's password with --ask-vault-pass, --vault-password-file or --vault-id." if locked else ""


def _check_shape(host: str, name: str, value: Any, option: dict[str, Any]) -> None:
    """Refuse what Ansible's validator would take silently, or explain badly."""
    if option["type"] == "str" and isinstance(value, float):
        raise InputError(f"{host}: put {name} in quotes. YAML reads 3.10 as the number 3.1.")
    if option.get("no_log"):
        _check_secrets(host, name, value, option.get("options"))
    if option["type"] == "dict" and not isinstance(value, (dict, str, type(None))):
        raise InputError(f"{host}: {name} should be a dictionary, not {value!r}.")
    for entry in value if isinstance(value, list) else [value]:
        if option.get("options") and isinstance(entry, dict):
            _check_keys(host, name, entry, option["options"])


def _check_keys(host: str, name: str, entry: dict[Any, Any], known: dict[str, Any]) -> None:
    for key, value in entry.items():
        if key not in known:
            raise InputError(f"{host}: {name} has no key {key}.{suggestion(str(key), known)}")
        if known[key]["type"] == "str" and isinstance(value, float):
            raise InputError(f"{host}: {name}: put {key} in quotes. YAML reads 3.10 as the number 3.1.")


def _validated(host: str, given: dict[str, Any], options: dict[str, Any]) -> Settings:
    from ansible.module_utils.common.arg_spec import ArgumentSpecValidator

    try:
        result = ArgumentSpecValidator(options).validate(given)
    except (TypeError, AttributeError) as error:  # the validator goes on into a value that it could not convert
        nested = ", ".join(name for name in given if "options" in options[name])
        raise InputError(f"{host}: {nested}: a dictionary was expected ({error}).") from None
    if result.error_messages:
        raise InputError(f"{host}: {'; '.join(result.error_messages)}")
    checked: Settings = plain(result.validated_parameters)
    return checked


def _ignored_gpu(host: str, text: str) -> str:
    address = pci_address.parse(text)
    if not address:
        raise InputError(f'{host}: gpuready_ignore_gpus: write {text} as "0000:41:00.0", with the quotes.')
    return address


def _check_secrets(host: str, name: str, value: Any, known: dict[str, Any] | None) -> None:
    """Refuse here what the validator would, since its messages quote the value."""
    if known is None:
        if not isinstance(value, (str, type(None))):
            raise InputError(f"{host}: {name} should be text in quotes.")
        return
    entries = value or []
    if not isinstance(entries, list) or not all(
        isinstance(entry, dict) and entry.keys() == known.keys() and all(isinstance(v, str) for v in entry.values())
        for entry in entries
    ):
        raise InputError(f"{host}: {name} should be a list, each entry with {', '.join(known)}, as text in quotes.")


def refuse_byte_order_mark(sources: Iterable[str]) -> None:
    """Ansible cannot read an INI inventory that starts with a byte order mark, and does not say that this is why."""
    for path, start in _starts_of_files(sources, ("", ".ini")):
        if start.startswith(codecs.BOM_UTF8) and re.search(rb"(?m)(^|\xbf)\[\w[\w:]*\]\s*$", start):
            raise InputError(f"{path} starts with a byte order mark. Save it as plain UTF-8.")


def refuse_huge_ranges(sources: Iterable[str]) -> None:
    """Ansible would fill the memory with the hosts of `gpu[1:99999999999]`."""
    for path, start in _starts_of_files(sources, ("", ".ini", ".yml", ".yaml")):
        for name in re.findall(r"(?m)^[ \t]*[\"']?((?:[\w.-]|\[[\d:]+\])+)", start.decode(errors="replace")):
            ranges = re.findall(r"\[(\d{0,99}):(\d{1,99})(?::(\d{1,99}))?\]", name)
            sizes = ((int(last) - int(first or 0)) // (int(step or 1) or 1) + 1 for first, last, step in ranges)
            if math.prod(sizes) > MAX_HOSTS:
                raise InputError(f"{path}: {name} names more than {MAX_HOSTS} hosts.")


def _starts_of_files(sources: Iterable[str], suffixes: tuple[str, ...]) -> Iterator[tuple[Path, bytes]]:
    for source in map(Path, sources):
        for path in sorted(source.iterdir()) if os.path.isdir(source) else [source]:
            if path.suffix in suffixes and os.path.isfile(path) and os.access(path, os.R_OK):
                with open(path, "rb") as file:
                    yield path, file.read(1 << 20)


def near_misses(names: Iterable[str]) -> list[str]:
    """Return a warning for each name that looks like a mistyped variable of ours."""
    hints = {name: _hint(name) for name in names if name not in spec()}
    return [
        *(f"{name} is not a variable of gpuready, and is ignored.{hint}" for name, hint in hints.items() if hint),
        *(
            f"Ansible ignores {name}. Did you mean {name.lower()}?"
            for name in hints
            if name != name.lower() and _CONNECTION.fullmatch(name.lower())
        ),
    ]


@functools.cache
def _hint(name: str) -> str:
    return suggestion(name, spec(), cutoff=0.87)


def near_miss_groups(groups: Iterable[str]) -> list[str]:
    """Return a warning for each group that looks like one of ours, which the inventory lacks."""
    names = list(groups)
    lacking = [group for group in GROUPS if group not in names]
    hints = {name: suggestion(name, lacking, cutoff=0.87) for name in names if name not in GROUPS}
    return [f"{name} is not a group of gpuready.{hint}" for name, hint in hints.items() if hint]


def plain(value: Any) -> Any:
    """Drop Ansible's tags and lazy containers."""
    if isinstance(value, Mapping):
        return {plain(key): plain(item) for key, item in value.items()}
    if isinstance(value, (list, tuple)):
        return [plain(item) for item in value]
    for kind in (bool, int, float):
        if isinstance(value, kind):
            return kind(value)
    return None if value is None else "".join([str(value)])

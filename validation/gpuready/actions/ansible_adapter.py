"""The only module that touches Ansible's private attributes, which any release of ansible-core may change."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, TypeVar

from ansible.inventory.host import Host as InventoryHost
from ansible.inventory.manager import InventoryManager
from ansible.plugins.action import ActionBase

Result = dict[str, Any]
Adapter = TypeVar("Adapter", bound="AnsibleAdapter")


@dataclass
class ShellOutput:
    stdout: str
    stderr: str


class AnsibleAdapter(ActionBase):
    _supports_check_mode = True
    needs_connection = True  # False in a plugin that only decides, and never reaches the host
    task_vars: dict[str, Any]

    def __init_subclass__(cls) -> None:
        if not cls.needs_connection:
            cls._requires_connection = False

    @property
    def task_arguments(self) -> Mapping[str, Any]:
        arguments: Mapping[str, Any] = self._task.args
        return arguments

    @property
    def checking(self) -> bool:
        return bool(self._task.check_mode)

    @property
    def task_overrides_changed(self) -> bool:
        return bool(self._task.changed_when)

    @property
    def showing_diff(self) -> bool:
        return bool(self._task.diff)

    @property
    def connected_host(self) -> str:
        """Return the host that this task's modules run on, which is another if the task is delegated."""
        return str(self._task.delegate_to or self.task_vars["inventory_hostname"])

    @property
    def connection_is_local(self) -> bool:
        return bool(self._connection.transport == "local")

    @property
    def pipelining(self) -> bool:
        return bool(self._is_pipelining_enabled("new"))

    @property
    def inventory(self) -> InventoryManager:
        inventory: InventoryManager = self._task.get_variable_manager()._inventory
        return inventory

    def variables_of(self, host: InventoryHost) -> Mapping[str, Any]:
        """Return the variables, not yet templated, that this task would have on any host of the inventory."""
        manager = self._task.get_variable_manager()
        raw: Mapping[str, Any] = manager.get_vars(
            play=self._task.get_play(),
            host=host,
            task=self._task,
            # Ansible would otherwise search the whole inventory for these two, for each host.
            _hosts=self.task_vars["ansible_play_batch"],
            _hosts_all=self.task_vars["ansible_play_hosts_all"],
        )
        return raw

    def templater(self, raw: Mapping[str, Any]) -> Callable[[Any], Any]:
        """Return a function that fills in a value's templates from the variables `raw`."""
        template: Callable[[Any], Any] = self._templar.copy_with_new_env(available_variables=raw).template
        return template

    def module(self, name: str, /, **arguments: Any) -> Result:
        result: Result = self._execute_module(module_name=name, module_args=arguments, task_vars=self.task_vars)
        result.pop("invocation", None)
        return result

    def for_this_task(self, kind: type[Adapter]) -> Adapter:
        """Make one of our actions as Ansible would have made it for this task."""
        return kind(
            task=self._task,
            connection=self._connection,
            play_context=self._play_context,
            loader=self._loader,
            templar=self._templar,
            shared_loader_obj=self._shared_loader_obj,
        )

    def other_action(self, name: str, /, **arguments: Any) -> Result:
        """Run another action plugin over this task's connection."""
        task = self._task.copy()
        task.args = arguments
        action = self._shared_loader_obj.action_loader.get(
            name,
            task=task,
            connection=self._connection,
            play_context=self._play_context,
            loader=self._loader,
            templar=self._templar,
            shared_loader_obj=self._shared_loader_obj,
        )
        result: Result = action.run(task_vars=self.task_vars)
        return result

    def shell(self, command: str, *, become: bool) -> ShellOutput:
        """Run a shell command with no module. Without `become`, it runs as the user who connects."""
        done = self._low_level_execute_command(command, sudoable=become)
        return ShellOutput(done["stdout"], done["stderr"])

    def send_file(self, local: str, remote: str) -> None:
        self._transfer_file(local, remote)

    def receive_file(self, remote: str, local: str) -> None:
        self._connection.fetch_file(remote, local)

    def add_to_environment(self, **values: str) -> None:
        """Set environment variables for the modules that this task runs from now on."""
        self._task.environment = [*(self._task.environment or []), values]

    def remove_remote_temporary_folder(self) -> None:
        self._remove_tmp_path(self._connection._shell.tmpdir)

"""A connection that runs nothing, and gives the answers that `cluster.py` has stored for a prepared host.

It has no answer for a module that changes something, so a run through it that passes has changed nothing.
"""

from __future__ import annotations

import ast
import json
from pathlib import Path
from typing import Any

from ansible.errors import AnsibleError
from ansible.plugins.connection import ConnectionBase

from gpuready.common import remote
from gpuready.node import file_survey

DOCUMENTATION = """
name: replay
short_description: Answer from files, and run nothing
description: For the benchmarks. Beside the answers, it notes each command, and the files that it was to write.
author: gpuready
extends_documentation_fragment: [connection_pipelining]
options:
  answers:
    description: The directory that has one of answers for each host.
    vars: [{name: replay_answers}]
"""

_SHELL = {"GPUREADY-LOCK": "GPUREADY-LOCK held", "connected as": "connected as admin"}


class Connection(ConnectionBase):
    transport = "replay"
    has_pipelining = True

    def _connect(self) -> Connection:
        return self

    def exec_command(self, cmd: str, in_data: bytes | None = None, sudoable: bool = True) -> tuple[int, bytes, bytes]:
        if in_data:
            return 0, json.dumps(self._module(in_data)).encode(), b""
        for mark, printed in _SHELL.items():
            if mark in cmd:
                self._note(mark)
                return 0, printed.encode(), b""
        raise AnsibleError(f"There is no answer to the command {cmd}")

    def _module(self, wrapper: bytes) -> dict[str, Any]:
        name = _argument(wrapper, b"module_fqn").rpartition(".")[2]
        arguments = json.loads(_argument(wrapper, b"params"))["ANSIBLE_MODULE_ARGS"]
        if name == "files":
            self._note(f"files {arguments['files'][0]['path']}")
            with (self._answers / "written").open("a") as written:
                print(json.dumps(arguments), file=written)
            return {"changed": False, "paths": [], "pending": [], "at": 0}
        if name != "run_program":
            raise AnsibleError(f"There is no answer to the module {name}")
        call = arguments["program"].partition("remote.reply(")[2].splitlines()[0]
        request = json.loads(ast.literal_eval(call.rstrip(")")))
        self._note(request["function"])
        result = json.loads((self._answers / request["function"]).read_bytes())
        if salt := request["arguments"].get("salt"):
            descriptions = json.loads((self._answers / "files").read_bytes())
            result["files"] = [file_survey.sealed(description, salt) for description in descriptions]
        return {"stdout": remote.REPLY_MARK + json.dumps({"result": result})}

    @property
    def _answers(self) -> Path:
        return Path(self.get_option("answers"), self._play_context.remote_addr)

    def _note(self, command: str) -> None:
        with (self._answers / "commands").open("a") as commands:
            print(command, file=commands)

    def put_file(self, in_path: str, out_path: str) -> None:
        raise AnsibleError("A prepared host needs no upload.")

    def fetch_file(self, in_path: str, out_path: str) -> None:
        raise AnsibleError("A prepared host has no file to fetch.")

    def close(self) -> None:
        pass


def _argument(wrapper: bytes, name: bytes) -> str:
    """Ansible's wrapper of a module ends with a call that has one argument on each line."""
    start = wrapper.rindex(b"\n" + name + b"=") + len(name) + 2
    return str(ast.literal_eval(wrapper[start : wrapper.index(b",\n", start)].decode()))

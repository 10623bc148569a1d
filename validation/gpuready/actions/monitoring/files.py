"""Write the monitoring role's files, and fill in its secrets."""

from __future__ import annotations

import base64
from typing import Any

from gpuready.actions.base import PROBE_SECONDS, Result
from gpuready.actions.monitoring.base import MonitoringAction
from gpuready.common import bundle, remote
from gpuready.common.errors import InputError
from gpuready.node import passwords
from gpuready.plan.model import templates
from gpuready.plan.monitoring import login, server


class WriteMonitoringFiles(MonitoringAction):
    def act(self, **arguments: Any) -> Result:
        settings = self.host().settings
        word = self.scrape_password()
        secrets = login.secret_texts(word or "")
        files = templates.file_entries("monitoring", arguments)
        if not word and not self.checking:
            files = self._without_the_password(files)
        for entry in files:
            if entry.pop("zipapp", False):
                entry["content_base64"] = base64.b64encode(bundle.zipapp()).decode()
            elif entry["path"] == login.WEB_CONFIG:
                entry.update({"content": self._web_config(word)} if word else _hidden(None))
            elif entry["path"] in secrets:
                entry.update(_hidden(secrets[entry["path"]] if word else None))
            elif entry["path"] == server.ALERTMANAGER:
                entry.update(_hidden(server.alertmanager_config(settings)))
            elif entry["path"] == server.PASSWORD:
                entry.update(_hidden(self.password(server.PASSWORD_VARIABLE, self.state())))
        result = self.write_files(files, pending_dir=arguments["pending_dir"])
        if result.get("failed") and server.ALERTMANAGER in result.get("msg", ""):
            said = server.without_secrets(result["msg"].partition("\n")[2] or result["msg"], settings)
            return {
                "failed": True,
                "msg": f"Alertmanager refuses monitoring_receivers, so no file was changed:\n{said}",
            }
        return result

    def _without_the_password(self, files: list[dict[str, Any]]) -> list[dict[str, Any]]:
        """Only a Prometheus on loopback can do without, until there is something to scrape."""
        paths = {entry["path"] for entry in files}
        lacking = f"No munge key is stored in {self.state().folder}, and the collectors' password is derived from it."
        if paths & {login.WEB_CONFIG, login.ENVIRONMENT}:
            raise InputError(f"{lacking} Run the slurm stage first.")
        if login.PASSWORD in paths:
            self.warn(f"{lacking} Run the slurm stage, and then this one again.")
        return [entry for entry in files if entry["path"] != login.PASSWORD]

    def _web_config(self, word: str) -> str:
        present = self.host().setup.texts.get(login.WEB_CONFIG, "")
        if login.is_current(present, word):
            return present
        hashed = self.on_host(remote.call(passwords.bcrypt_hash, word), "Hashing the password", PROBE_SECONDS)
        return login.web_config(word, hashed)


def _hidden(text: str | None) -> dict[str, str]:
    if text is None:
        return {"secret_digest": "to be generated"}
    return {"secret_base64": base64.b64encode(text.encode()).decode()}

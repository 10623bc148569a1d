"""As much of scontrol as the health check uses. As a program, it keeps the nodes in nodes.json above its folder."""

import json
import sys
from pathlib import Path

RECORD = """\
NodeName={name} Arch=x86_64 CoresPerSocket=2
   Gres={gres}
   OS=Linux 6.12 #1 SMP State=odd
   State={state} ThreadsPerCore=1 TmpDisk=0 Weight=1 Owner=N/A MCS_label=N/A
   BootTime=2026-01-05T08:00:00 SlurmdStartTime={start}
   CurrentWatts=0 AveWatts=0
"""


def node(state="IDLE", reason="", comment="", gres="gpu:h100:2(S:0)", start="2026-01-05T08:01:00"):
    return {"state": state, "reason": reason, "comment": comment, "gres": gres, "start": start}


def _shown(name, fields):
    text = RECORD.format(name=name, **fields)
    if fields["reason"]:
        first, *more = fields["reason"].split("\n")
        text += f"   Reason={first} [root@2026-01-05T09:00:00]\n" + "".join(f"          {line}\n" for line in more)
    return text + (f"   Comment={fields['comment']}\n" if fields["comment"] else "") + "\n"


def scontrol(nodes, args):
    if args[0] == "requeue":
        folder = Path(__file__).parents[1]
        if (folder / "refuses-requeue").exists():
            sys.exit(f"Requested operation is presently disabled for job {args[1]}")
        (folder / "requeued").write_text(args[1])
        return ""
    if args[0] == "update":
        changes = dict(word.split("=", 1) for word in args[1:])
        fields, state = nodes[changes.pop("nodename")], changes.pop("state", None)
        if state == "resume":
            fields["state"] = "IDLE"
        elif state == "drain" and "DRAIN" not in fields["state"]:
            fields["state"] += "+DRAIN"
        fields.update(changes)
        return ""
    records = [_shown(name, nodes[name]) for name in args[args.index("node") + 1 :] or nodes]
    return "".join(record.replace("\n   ", " ")[:-1] if "--oneliner" in args else record for record in records)


if __name__ == "__main__":
    path = Path(__file__).parents[1] / "nodes.json"
    known = json.loads(path.read_text())
    print(scontrol(known, sys.argv[1:]), end="")
    path.write_text(json.dumps(known))

"""What site.yml costs the control machine, with no lab: a connection answers for nodes that need no change."""

---
argument_specs:
  main:
    short_description: Prometheus, Alertmanager, Grafana and the nodes' metrics
    options:
      monitoring_enabled:
        type: bool
        default: true
        description: With false, the group monitoring is ignored, as if the inventory had none.
      monitoring_interval_seconds:
        type: int
        default: 5
        description: How often a node is measured and scraped, from 1 to 60.
      monitoring_collector:
        type: str
        default: node_exporter
        choices: [node_exporter, telegraf, existing]
        description: What serves this node's metrics. With existing, one of your own does.
      monitoring_prometheus_enabled:
        type: bool
        default: true
        description: With false, the monitoring host gets only the targets, rules and dashboards, as files.
      monitoring_grafana_enabled:
        type: bool
        default: true
        description: Install Grafana, from its makers' repository.
      monitoring_grafana_password:
        type: str
        no_log: true
        description: The password that Grafana's admin gets at its first start. By default a generated one.
      monitoring_receivers:
        type: list
        default: []
        description: Alertmanager's receivers, each with optional matchers. Values may come from ansible-vault.
      monitoring_idle_minutes:
        type: int
        default: 30
        description: How long an allocated GPU may be idle before the alert.
      monitoring_retention_days:
        type: int
        default: 15
        description: How long Prometheus keeps metrics.
      monitoring_retention_gib:
        type: int
        default: 20
        description: How much of them it keeps. The oldest go first.
      monitoring_ports:
        type: dict
        default: {}
        description: The programs' ports.
        options:
          collector:
            type: int
            description: By default 9100, or 9273 for Telegraf.
          prometheus:
            type: int
            default: 9090
            description: Prometheus's.
          alertmanager:
            type: int
            default: 9093
            description: Alertmanager's.
          grafana:
            type: int
            default: 3000
            description: Grafana's.
      monitoring_web_address:
        type: str
        description: Where Prometheus and Alertmanager listen. By default 127.0.0.1. Elsewhere they ask for a password.
      monitoring_grafana_address:
        type: str
        description: Where Grafana listens. By default the cluster address or, if that is public, 127.0.0.1.
      monitoring_allow_public:
        type: bool
        default: false
        description: Let the collector and Grafana listen on a cluster address that is public.
      monitoring_take_over:
        type: bool
        default: false
        description: Run programs that were installed before with our settings. Their own files and data stay.
      monitoring_group_hosts:
        type: list
        elements: str
        default: []
        description: Internal, and not to be set. The role puts the hosts of the group monitoring here.

# Prometheus rules for brokers. docs/alerts.md has an entry for each.
# `and ottla_ready` keeps a rule on a borrowed name from firing for Apache Kafka next door.
groups:
  - name: ottla-brokers
    rules:
      - alert: OttlaNoController
        expr: |
          sum by (namespace, ottla_io_cluster) (kafka_controller_kafkacontroller_activecontrollercount
            and on (job, instance, namespace) ottla_ready) == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: No broker is the controller, so no leader can be elected.
          runbook_url: docs/alerts.md#ottlanocontroller

      - alert: OttlaOfflinePartitions
        expr: |
          max by (namespace, ottla_io_cluster) (kafka_controller_kafkacontroller_offlinepartitionscount
            and on (job, instance, namespace) ottla_ready) > 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $value }} partitions have no leader, and can be neither written nor read."
          runbook_url: docs/alerts.md#ottlaofflinepartitions

      - alert: OttlaBelowMinimumIsr
        expr: |
          sum by (namespace, ottla_io_cluster) (kafka_server_replicamanager_underminisrpartitioncount
            and on (job, instance, namespace) ottla_ready) > 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "{{ $value }} partitions have too few replicas in sync to take acks=all."
          runbook_url: docs/alerts.md#ottlabelowminimumisr

      - alert: OttlaUnderReplicatedPartitions
        expr: |
          sum by (namespace, ottla_io_cluster) (kafka_server_replicamanager_underreplicatedpartitions
            and on (job, instance, namespace) ottla_ready) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value }} partitions have a replica out of sync."
          runbook_url: docs/alerts.md#ottlaunderreplicatedpartitions

      - alert: OttlaBrokerDown
        expr: max by (namespace, ottla_io_cluster, broker) (ottla_broker_live) == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: Broker {{ $labels.broker }} is stopped, or cut off from the controller.
          runbook_url: docs/alerts.md#ottlabrokerdown

      # With every broker gone, no metric is left that could say so. Pods that are missing or
      # pending are not even targets: then only the operator knows that the cluster should be there.
      - alert: OttlaClusterUnreachable
        expr: |
          max by (namespace, ottla_io_cluster) (up{ottla_io_cluster!=""}) == 0
          or (
            max by (namespace, ottla_io_cluster) (last_over_time(up{ottla_io_cluster!=""}[1d]))
            unless on (namespace, ottla_io_cluster) up{ottla_io_cluster!=""}
            and on (namespace, ottla_io_cluster) label_replace(
              label_replace(ottla_operator_resources{kind="KafkaCluster"} > 0,
                "namespace", "$1", "resource_namespace", "(.+)"),
              "ottla_io_cluster", "$1", "cluster", "(.+)"))
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: Prometheus can scrape none of the brokers.
          runbook_url: docs/alerts.md#ottlaclusterunreachable

      - alert: OttlaUncleanElection
        expr: |
          sum by (namespace, ottla_io_cluster) (
            increase(kafka_controller_controllerstats_uncleanleaderelections_total[15m])
            and on (job, instance, namespace) ottla_ready) > 0
        labels: {severity: warning}
        annotations:
          summary: A replica that was out of sync became leader, so records may be lost.
          runbook_url: docs/alerts.md#ottlauncleanelection

      - alert: OttlaDamagedReplica
        expr: ottla_damaged_replicas > 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} has {{ $value }} damaged replicas that it cannot mend."
          runbook_url: docs/alerts.md#ottladamagedreplica

      - alert: OttlaDiskFilling
        expr: |
          ottla_disk_free_bytes / ottla_disk_size_bytes < 0.15
          or (ottla_disk_free_bytes / ottla_disk_size_bytes < 0.4
            and predict_linear(ottla_disk_free_bytes[1h], 4 * 3600) < 0)
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: The disk of {{ $labels.instance }} has {{ $value | humanizePercentage }} left.
          runbook_url: docs/alerts.md#ottladiskfilling

      # Retention makes room now and then, and the disk fills again.
      - alert: OttlaDiskFull
        expr: max_over_time(ottla_disk_full[5m]) == 1
        labels: {severity: critical}
        annotations:
          summary: The disk of {{ $labels.instance }} is full, and the broker refuses records.
          runbook_url: docs/alerts.md#ottladiskfull

      - alert: OttlaDiskSlow
        expr: max_over_time(ottla_disk_fault{fault=~"hung|slow"}[5m]) == 1
        labels: {severity: warning}
        annotations:
          summary: The disk of {{ $labels.instance }} is {{ $labels.fault }}, and other brokers do its work.
          runbook_url: docs/alerts.md#ottladiskslow

      # A scrape lacks a lag while its leader or coordinator changes, which must not end the alert.
      - alert: OttlaConsumerLagGrowing
        expr: |
          max by (namespace, ottla_io_cluster, consumergroup, topic) (
            last_over_time(ottla_consumergroup_lag_seconds[5m])) > 5 * 60
          > max by (namespace, ottla_io_cluster, consumergroup, topic) (
            last_over_time(ottla_consumergroup_lag_seconds[5m] offset 5m))
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: >-
            Group {{ $labels.consumergroup }} is {{ $value | humanizeDuration }} behind in
            {{ $labels.topic }}, and falling further behind.
          runbook_url: docs/alerts.md#ottlaconsumerlaggrowing

      # The gauge falls to 0 with the group's next commit, so one scrape fires this, and it lasts.
      - alert: OttlaRecordsDeletedUnread
        expr: |
          max by (namespace, ottla_io_cluster, consumergroup, topic) (
            max_over_time(ottla_consumergroup_deleted_unread_records[15m])) > 0
        labels: {severity: warning}
        annotations:
          summary: >-
            {{ $value | humanize }} records of {{ $labels.topic }} were deleted before group
            {{ $labels.consumergroup }} read them.
          runbook_url: docs/alerts.md#ottlarecordsdeletedunread

      # It names the topic if a leader sees the transaction, which its coordinator may have lost.
      - alert: OttlaTransactionStuck
        expr: |
          max by (namespace, ottla_io_cluster, topic) (ottla_partition_held_back_seconds) > 10 * 60
          or on (namespace, ottla_io_cluster)
          max by (namespace, ottla_io_cluster) (ottla_oldest_transaction_age_seconds) > 10 * 60
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: A transaction has been open for {{ $value | humanizeDuration }}.
          runbook_url: docs/alerts.md#ottlatransactionstuck

      - alert: OttlaBrokerSaturated
        expr: |
          sum without (state) (rate(ottla_event_loop_busy_seconds_total[5m])) > 0.9
          or rate(ottla_event_loop_lag_seconds_sum[5m])
            / rate(ottla_event_loop_lag_seconds_count[5m]) > 0.1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: The event loop of {{ $labels.instance }} cannot keep up.
          runbook_url: docs/alerts.md#ottlabrokersaturated

      - alert: OttlaCertificateExpiring
        expr: |
          min by (namespace, ottla_io_cluster, listener, certificate) (
            ottla_certificate_expiration_timestamp_seconds) - time() < 7 * 86400
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: >-
            The {{ $labels.certificate }} certificate of listener {{ $labels.listener }} has less
            than a week left.
          runbook_url: docs/alerts.md#ottlacertificateexpiring

      - alert: OttlaMetricsOmitted
        expr: sum by (namespace, ottla_io_cluster, setting) (ottla_metrics_omitted) > 0
        for: 30m
        labels: {severity: info}
        annotations:
          summary: "{{ $labels.setting }} leaves {{ $value }} without metrics."
          runbook_url: docs/alerts.md#ottlametricsomitted

# For `promtool test rules`. Each check lists every alert that fires at that time.
rule_files: [../../charts/ottla/alerts/brokers.yaml]
tests:
  - name: an election passes unnoticed, and a lost quorum does not
    interval: 1m
    input_series:
      - series: ottla_ready{instance="a"}
        values: 1x60
      - series: ottla_ready{instance="b"}
        values: 1x60
      - series: kafka_controller_kafkacontroller_activecontrollercount{instance="a"}
        values: 1 1 0 0x20
      - series: kafka_controller_kafkacontroller_activecontrollercount{instance="b"}
        values: 0 0 0 1 1 1 0 0 0 1x10
    promql_expr_test:
      - eval_time: 2m
        expr: &firing sum without (alertstate, severity) (ALERTS{alertstate="firing"})
        exp_samples: []
      - {eval_time: 5m, expr: *firing, exp_samples: []}
      - eval_time: 8m
        expr: *firing
        exp_samples:
          - {value: 1, labels: '{alertname="OttlaNoController"}'}
      - {eval_time: 10m, expr: *firing, exp_samples: []}

  - name: a broker is away for long
    interval: 1m
    input_series:
      - series: ottla_ready{instance="a"}
        values: 1x60
      - series: ottla_broker_live{broker="2"}
        values: 1 0x14 1x5
      - series: kafka_controller_kafkacontroller_offlinepartitionscount{instance="a"}
        values: 0 1x14 0x5
      - series: kafka_server_replicamanager_underminisrpartitioncount{instance="a"}
        values: 0 2x14 0x5
      - series: kafka_server_replicamanager_underreplicatedpartitions{instance="a"}
        values: 0 9x14 0x5
    promql_expr_test:
      - {eval_time: 1m, expr: *firing, exp_samples: []}
      - eval_time: 4m
        expr: *firing
        exp_samples:
          - {value: 1, labels: '{alertname="OttlaOfflinePartitions"}'}
          - {value: 1, labels: '{alertname="OttlaBelowMinimumIsr"}'}
      - eval_time: 12m
        expr: *firing
        exp_samples:
          - {value: 1, labels: '{alertname="OttlaOfflinePartitions"}'}
          - {value: 1, labels: '{alertname="OttlaBelowMinimumIsr"}'}
          - {value: 1, labels: '{alertname="OttlaUnderReplicatedPartitions"}'}
          - {value: 1, labels: '{alertname="OttlaBrokerDown", broker="2"}'}
      - {eval_time: 17m, expr: *firing, exp_samples: []}

  - name: a rolling restart fires nothing
    interval: 1m
    input_series:
      - series: ottla_ready{instance="a"}
        values: 1x60
      - series: ottla_broker_live{broker="0"}
        values: 1 0 0 1x10
      - series: ottla_broker_live{broker="1"}
        values: 1 1 1 0 0 1x10
      - series: kafka_server_replicamanager_underreplicatedpartitions{instance="a"}
        values: 0 9x6 0x5
    promql_expr_test:
      - {eval_time: 4m, expr: *firing, exp_samples: []}
      - {eval_time: 7m, expr: *firing, exp_samples: []}

  - name: Apache Kafka in the same Prometheus is left to its own rules
    interval: 1m
    input_series:
      - series: ottla_ready{instance="a"}
        values: 1x60
      - series: kafka_controller_kafkacontroller_activecontrollercount{instance="b"}
        values: 0x20
      - series: kafka_controller_kafkacontroller_offlinepartitionscount{instance="b"}
        values: 1x20
      - series: kafka_server_replicamanager_underminisrpartitioncount{instance="b"}
        values: 1x20
      - series: kafka_server_replicamanager_underreplicatedpartitions{instance="b"}
        values: 1x20
      - series: kafka_controller_controllerstats_uncleanleaderelections_total{instance="b"}
        values: 0+1x20
      - series: up{instance="b"}
        values: 0x20
    promql_expr_test:
      - {eval_time: 15m, expr: *firing, exp_samples: []}

  - name: one broker cannot be scraped, and then none
    interval: 1m
    input_series:
      - series: up{ottla_io_cluster="demo", instance="a"}
        values: 0x20
      - series: up{ottla_io_cluster="demo", instance="b"}
        values: 1x5 0x5 1x5
    promql_expr_test:
      - {eval_time: 5m, expr: *firing, exp_samples: []}
      - eval_time: 9m
        expr: *firing
        exp_samples:
          - {value: 1, labels: '{alertname="OttlaClusterUnreachable", ottla_io_cluster="demo"}'}
      - {eval_time: 13m, expr: *firing, exp_samples: []}

  - name: a cluster's pods are gone, another cluster is deleted, and a third is new
    interval: 1m
    input_series:
      - series: up{namespace="a", ottla_io_cluster="demo"}
        values: 1x4 stale _x14 1x5
      - series: ottla_operator_resources{kind="KafkaCluster", resource_namespace="a", cluster="demo"}
        values: 1x30
      - series: up{namespace="b", ottla_io_cluster="demo"}
        values: 1x4 stale
      - series: ottla_operator_resources{kind="KafkaCluster", resource_namespace="b", cluster="demo"}
        values: 1x4 stale
      - series: ottla_operator_resources{kind="KafkaCluster", resource_namespace="a", cluster="new"}
        values: 1x30
    promql_expr_test:
      - {eval_time: 6m, expr: *firing, exp_samples: []}
      - eval_time: 18m
        expr: *firing
        exp_samples:
          - value: 1
            labels: '{alertname="OttlaClusterUnreachable", namespace="a", ottla_io_cluster="demo"}'
      - {eval_time: 22m, expr: *firing, exp_samples: []}

  - name: an unclean election
    interval: 1m
    input_series:
      - series: ottla_ready{instance="a"}
        values: 1x60
      - series: kafka_controller_controllerstats_uncleanleaderelections_total{instance="a"}
        values: 0x4 1x30
    promql_expr_test:
      - {eval_time: 4m, expr: *firing, exp_samples: []}
      - eval_time: 6m
        expr: *firing
        exp_samples:
          - {value: 1, labels: '{alertname="OttlaUncleanElection"}'}
      - {eval_time: 25m, expr: *firing, exp_samples: []}

  - name: damage that is mended, and damage that stays
    interval: 1m
    input_series:
      - series: ottla_damaged_replicas{instance="a"}
        values: 0 1 1 0x10
      - series: ottla_damaged_replicas{instance="b"}
        values: 0 1x12
    promql_expr_test:
      - {eval_time: 2m, expr: *firing, exp_samples: []}
      - eval_time: 8m
        expr: *firing
        exp_samples:
          - {value: 1, labels: '{alertname="OttlaDamagedReplica", instance="b"}'}

  - name: a disk that is steady, one that is nearly full, and one that fills fast
    interval: 1m
    input_series:
      - series: ottla_disk_size_bytes{instance="a"}
        values: 1000x60
      - series: ottla_disk_free_bytes{instance="a"}
        values: 200x60
      - series: ottla_disk_size_bytes{instance="b"}
        values: 1000x60
      - series: ottla_disk_free_bytes{instance="b"}
        values: 100x30 500x30
      - series: ottla_disk_size_bytes{instance="c"}
        values: 1000x60
      - series: ottla_disk_free_bytes{instance="c"}
        values: 550-5x60
    promql_expr_test:
      - {eval_time: 5m, expr: *firing, exp_samples: []}
      - eval_time: 20m
        expr: *firing
        exp_samples:
          - {value: 1, labels: '{alertname="OttlaDiskFilling", instance="b"}'}
      - eval_time: 50m
        expr: *firing
        exp_samples:
          - {value: 1, labels: '{alertname="OttlaDiskFilling", instance="c"}'}

  - name: a disk that is full now and then
    interval: 1m
    input_series:
      - series: ottla_disk_full{instance="a"}
        values: 0 1 0 0 1 0x10
    promql_expr_test:
      - {eval_time: 0m, expr: *firing, exp_samples: []}
      - eval_time: 3m
        expr: *firing
        exp_samples:
          - {value: 1, labels: '{alertname="OttlaDiskFull", instance="a"}'}
      - {eval_time: 12m, expr: *firing, exp_samples: []}

  - name: a disk that hangs for two minutes
    interval: 1m
    input_series:
      - series: ottla_disk_fault{instance="a", fault="hung"}
        values: 0 1 1 0x10
      - series: ottla_disk_fault{instance="a", fault="slow"}
        values: 0x13
    promql_expr_test:
      - {eval_time: 0m, expr: *firing, exp_samples: []}
      - eval_time: 3m
        expr: *firing
        exp_samples:
          - {value: 1, labels: '{alertname="OttlaDiskSlow", instance="a", fault="hung"}'}
      - {eval_time: 10m, expr: *firing, exp_samples: []}

  - name: lag that grows, that shrinks, and that is small
    interval: 1m
    input_series:
      - series: ottla_consumergroup_lag_seconds{consumergroup="stalled", topic="t", partition="0"}
        values: 0+60x20 0x5
      - series: ottla_consumergroup_lag_seconds{consumergroup="stalled", topic="t", partition="1"}
        values: 0x26
      - series: ottla_consumergroup_lag_seconds{consumergroup="catching-up", topic="t"}
        values: 9000-100x26
      - series: ottla_consumergroup_lag_seconds{consumergroup="close", topic="t"}
        values: 0+2x26
    promql_expr_test:
      - {eval_time: 10m, expr: *firing, exp_samples: []}
      - eval_time: 12m
        expr: *firing
        exp_samples:
          - {value: 1, labels: '{alertname="OttlaConsumerLagGrowing", consumergroup="stalled", topic="t"}'}
      - {eval_time: 22m, expr: *firing, exp_samples: []}

  - name: lag grows across a change of coordinator, until its group is deleted
    interval: 1m
    input_series:
      - series: ottla_consumergroup_lag_seconds{consumergroup="g", topic="t", instance="a"}
        values: 0+60x13 stale
      - series: ottla_consumergroup_lag_seconds{consumergroup="g", topic="t", instance="b"}
        values: _x15 900+60x10 stale
    promql_expr_test:
      - eval_time: 15m
        expr: *firing
        exp_samples: &growing
          - {value: 1, labels: '{alertname="OttlaConsumerLagGrowing", consumergroup="g", topic="t"}'}
      - {eval_time: 20m, expr: *firing, exp_samples: *growing}
      - {eval_time: 32m, expr: *firing, exp_samples: []}

  - name: records deleted unread fire from one scrape, and for a while after the group moves on
    interval: 1m
    input_series:
      - series: ottla_consumergroup_deleted_unread_records{consumergroup="slow", topic="t"}
        values: 0 0 0 900 0x30
      - series: ottla_consumergroup_deleted_unread_records{consumergroup="quick", topic="t"}
        values: 0x34
    promql_expr_test:
      - {eval_time: 2m, expr: *firing, exp_samples: []}
      - eval_time: 3m
        expr: *firing
        exp_samples: &deleted
          - {value: 1, labels: '{alertname="OttlaRecordsDeletedUnread", consumergroup="slow", topic="t"}'}
      - {eval_time: 17m, expr: *firing, exp_samples: *deleted}
      - {eval_time: 19m, expr: *firing, exp_samples: []}

  - name: a stuck transaction fires once, with its topic if that is known
    interval: 1m
    input_series:
      - series: ottla_oldest_transaction_age_seconds{instance="a"}
        values: 0+60x25 0x5
      - series: ottla_partition_held_back_seconds{topic="t"}
        values: 0+60x15 stale
    promql_expr_test:
      - {eval_time: 10m, expr: *firing, exp_samples: []}
      - eval_time: 14m
        expr: *firing
        exp_samples:
          - {value: 1, labels: '{alertname="OttlaTransactionStuck", topic="t"}'}
      - eval_time: 22m
        expr: *firing
        exp_samples:
          - {value: 1, labels: '{alertname="OttlaTransactionStuck"}'}
      - {eval_time: 27m, expr: *firing, exp_samples: []}

  - name: a broker that is busy, one that is starved, and one that is blocked
    interval: 1m
    input_series:
      - series: ottla_event_loop_busy_seconds_total{instance="a", state="running"}
        values: 0+45x30
      - series: ottla_event_loop_busy_seconds_total{instance="b", state="running"}
        values: 0+30x30
      - series: ottla_event_loop_busy_seconds_total{instance="b", state="waiting_for_cpu"}
        values: 0+28x20 560x10
      - series: ottla_event_loop_lag_seconds_sum{instance="c"}
        values: 0+40x20 800x10
      - series: ottla_event_loop_lag_seconds_count{instance="c"}
        values: 0+200x30
    promql_expr_test:
      - {eval_time: 8m, expr: *firing, exp_samples: []}
      - eval_time: 18m
        expr: *firing
        exp_samples:
          - {value: 1, labels: '{alertname="OttlaBrokerSaturated", instance="b"}'}
          - {value: 1, labels: '{alertname="OttlaBrokerSaturated", instance="c"}'}
      - {eval_time: 28m, expr: *firing, exp_samples: []}

  - name: a certificate enters its last week, and is replaced
    interval: 1m
    input_series:
      - series: ottla_certificate_expiration_timestamp_seconds{listener="TLS"}
        values: 605400x19 9000000x5
    promql_expr_test:
      - {eval_time: 9m, expr: *firing, exp_samples: []}
      - eval_time: 18m
        expr: *firing
        exp_samples:
          - {value: 1, labels: '{alertname="OttlaCertificateExpiring", listener="TLS"}'}
      - {eval_time: 21m, expr: *firing, exp_samples: []}

  - name: a limit on series is reached
    interval: 1m
    input_series:
      - series: ottla_metrics_omitted{setting="s"}
        values: 0 5x40
    promql_expr_test:
      - {eval_time: 20m, expr: *firing, exp_samples: []}
      - eval_time: 35m
        expr: *firing
        exp_samples:
          - {value: 1, labels: '{alertname="OttlaMetricsOmitted", setting="s"}'}

# promtool test rules alerts_test.yml
# Trouble starts at minute 10. Each alert is quiet just before it is due, and fires then.
rule_files: [alerts.yml]
evaluation_interval: 1m
tests:
  - interval: 1m
    input_series:
      - {series: 'spillway_dropped_events_total{instance="n1",destination="out",reason="cleared"}', values: 0+9x30}
      - {series: 'spillway_dropped_events_total{instance="n1",destination="out",reason="no_room"}', values: 0x9 4x20}
      - {series: 'spillway_dead_letter_dropped_events_total{instance="n1",destination="out",reason="no_room"}', values: 0x9 1x20}
    alert_rule_test:
      - {alertname: SpillwayEventsLost, eval_time: 9m}
      - alertname: SpillwayEventsLost
        eval_time: 11m
        exp_alerts:
          - exp_labels: {severity: critical, instance: n1, destination: out}
            exp_annotations: {summary: "out on n1 has lost events"}
  - interval: 1m
    input_series:
      - {series: 'spillway_dead_letter_dropped_events_total{instance="n1",destination="out",reason="purged"}', values: 0+9x30}
      - {series: 'spillway_dead_letter_dropped_events_total{instance="n1",destination="out",reason="damaged"}', values: 0x9 1x20}
    alert_rule_test:
      - {alertname: SpillwayEventsLost, eval_time: 9m}
      - alertname: SpillwayEventsLost
        eval_time: 11m
        exp_alerts:
          - exp_labels: {severity: critical, instance: n1, destination: out}
            exp_annotations: {summary: "out on n1 has lost events"}
  - interval: 1m
    input_series:
      - {series: 'spillway_missing_events{instance="n1",destination="out"}', values: 0x9 4x20}
    alert_rule_test:
      - {alertname: SpillwayEventsLost, eval_time: 9m}
      - alertname: SpillwayEventsLost
        eval_time: 11m
        exp_alerts:
          - exp_labels: {severity: critical, instance: n1, destination: out}
            exp_annotations: {summary: "out on n1 has lost events"}
  - interval: 1m
    input_series:
      - {series: 'spillway_source_kernel_drops_total{instance="n1",source="net"}', values: 7x9 8x20}
    alert_rule_test:
      - {alertname: SpillwayDatagramsLost, eval_time: 9m}
      - alertname: SpillwayDatagramsLost
        eval_time: 11m
        exp_alerts:
          - exp_labels: {severity: critical, instance: n1, source: net}
            exp_annotations: {summary: "net on n1 has lost UDP datagrams"}
  - interval: 1m
    input_series:
      - {series: 'up{instance="n1",job="spillway"}', values: 1x9 0x20}
    alert_rule_test:
      - {alertname: SpillwayNodeDown, eval_time: 11m}
      - alertname: SpillwayNodeDown
        eval_time: 12m
        exp_alerts:
          - exp_labels: {severity: critical, instance: n1, job: spillway}
            exp_annotations: {summary: "n1 does not answer"}
  - interval: 1m
    input_series:
      - {series: 'spillway_disk_healthy{instance="n1"}', values: 1x9 0x20}
    alert_rule_test:
      - {alertname: SpillwayDiskFailing, eval_time: 10m}
      - alertname: SpillwayDiskFailing
        eval_time: 11m
        exp_alerts:
          - exp_labels: {severity: critical, instance: n1}
            exp_annotations: {summary: "n1 cannot write to its disk"}
  - interval: 1m
    input_series:
      - {series: 'spillway_queue_full{instance="n1",destination="out"}', values: 0x30}
      - {series: 'spillway_dead_letter_full{instance="n1",destination="out"}', values: 0x9 1x20}
    alert_rule_test:
      - {alertname: SpillwayQueueFull, eval_time: 10m}
      - alertname: SpillwayQueueFull
        eval_time: 11m
        exp_alerts:
          - exp_labels: {severity: critical, instance: n1, destination: out}
            exp_annotations: {summary: "the queue or the dead letters of out on n1 are full"}
  - interval: 1m
    input_series:
      - {series: 'spillway_destination_up{instance="n1",destination="out"}', values: 1x9 0x20}
    alert_rule_test:
      - {alertname: SpillwayDestinationDown, eval_time: 11m}
      - alertname: SpillwayDestinationDown
        eval_time: 12m
        exp_alerts:
          - exp_labels: {severity: critical, instance: n1, destination: out}
            exp_annotations: {summary: "no endpoint of out takes events from n1"}
  - interval: 1m
    input_series:
      - {series: 'spillway_cluster_healthy{instance="n1",destination="out"}', values: 1x9 0x20}
    alert_rule_test:
      - {alertname: SpillwayClusterFailing, eval_time: 11m}
      - alertname: SpillwayClusterFailing
        eval_time: 12m
        exp_alerts:
          - exp_labels: {severity: critical, instance: n1, destination: out}
            exp_annotations: {summary: "the NATS cluster takes no events for out from n1"}
  - interval: 1m
    input_series:
      - {series: 'spillway_bucket_healthy{instance="n1"}', values: 1x9 0x20}
    alert_rule_test:
      - {alertname: SpillwayBucketFailing, eval_time: 11m}
      - alertname: SpillwayBucketFailing
        eval_time: 12m
        exp_alerts:
          - exp_labels: {severity: critical, instance: n1}
            exp_annotations: {summary: "n1 cannot use the bucket"}
  - interval: 1m
    input_series:
      - {series: 'spillway_disk_free_bytes{instance="n1"}', values: 1000000000x9 900000000x20}
      - {series: 'spillway_disk_min_free_bytes{instance="n1"}', values: 500000000x30}
    alert_rule_test:
      - {alertname: SpillwayLowDisk, eval_time: 10m}
      - alertname: SpillwayLowDisk
        eval_time: 11m
        exp_alerts:
          - exp_labels: {severity: warning, instance: n1}
            exp_annotations: {summary: "n1 has 900MB of disk free"}
  - interval: 1m
    input_series:
      - {series: 'spillway_queue_fill_ratio{instance="n1",destination="out"}', values: 0.5x30}
      - {series: 'spillway_queue_until_full_seconds{instance="n1",destination="out"}', values: 2340-60x30}
    alert_rule_test:
      - {alertname: SpillwayQueueFilling, eval_time: 11m}
      - alertname: SpillwayQueueFilling
        eval_time: 12m
        exp_alerts:
          - exp_labels: {severity: warning, instance: n1, destination: out}
            exp_annotations: {summary: "the queue of out on n1 is over 80% full, or will be full in half an hour"}
  - interval: 1m
    input_series:
      - {series: 'spillway_destination_state{instance="n1",destination="out",state="flowing"}', values: 1x9 0x20}
      - {series: 'spillway_destination_state{instance="n1",destination="out",state="paused"}', values: 0x30}
    alert_rule_test:
      - {alertname: SpillwayQueueEngaged, eval_time: 24m}
      - alertname: SpillwayQueueEngaged
        eval_time: 25m
        exp_alerts:
          - exp_labels: {severity: warning, instance: n1, destination: out, state: flowing}
            exp_annotations: {summary: "out on n1 has been behind for a quarter of an hour"}
  - interval: 1m
    input_series:
      - {series: 'spillway_endpoint_healthy{instance="n1",destination="out",endpoint="a"}', values: 0x30}
      - {series: 'spillway_destination_up{instance="n1",destination="out"}', values: 0x9 1x20}
    alert_rule_test:
      - {alertname: SpillwayEndpointFailing, eval_time: 19m}
      - alertname: SpillwayEndpointFailing
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: warning, instance: n1, destination: out, endpoint: a}
            exp_annotations: {summary: "a of out is failing or slow for n1"}
  - interval: 1m
    input_series:
      - {series: 'spillway_dead_letter_events{instance="n1",destination="out"}', values: 0x9 3x20}
    alert_rule_test:
      - {alertname: SpillwayDeadLetters, eval_time: 14m}
      - alertname: SpillwayDeadLetters
        eval_time: 15m
        exp_alerts:
          - exp_labels: {severity: warning, instance: n1, destination: out}
            exp_annotations: {summary: "out on n1 has 3 dead letters"}
  - interval: 1m
    input_series:
      - {series: 'spillway_bucket_waiting_events{instance="n1",destination="out"}', values: 5x30}
      - {series: 'spillway_bucket_waiting_dead_letters{instance="n1",destination="out"}', values: 0x30}
      - {series: 'spillway_queued_events{instance="n1",destination="out"}', values: 0x30}
      - {series: 'spillway_bucket_waiting_events{instance="n1",destination="old"}', values: 0x9 5x20}
      - {series: 'spillway_bucket_waiting_dead_letters{instance="n1",destination="old"}', values: 0x30}
    alert_rule_test:
      - {alertname: SpillwayOrphanedBacklog, eval_time: 19m}
      - alertname: SpillwayOrphanedBacklog
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: warning, instance: n1, destination: old}
            exp_annotations: {summary: "n1 sees 5 events of old, which is not in its config"}
  - interval: 1m
    input_series:
      - {series: 'spillway_aws_healthy{instance="n1"}', values: 1x9 0x20}
    alert_rule_test:
      - {alertname: SpillwayAWSFailing, eval_time: 14m}
      - alertname: SpillwayAWSFailing
        eval_time: 15m
        exp_alerts:
          - exp_labels: {severity: warning, instance: n1}
            exp_annotations: {summary: "n1 may get no notice before it is taken away"}
  - interval: 1m
    input_series:
      - {series: 'spillway_webhook_healthy{instance="n1",webhook="ops"}', values: 1x9 0x20}
    alert_rule_test:
      - {alertname: SpillwayWebhookFailing, eval_time: 14m}
      - alertname: SpillwayWebhookFailing
        eval_time: 15m
        exp_alerts:
          - exp_labels: {severity: warning, instance: n1, webhook: ops}
            exp_annotations: {summary: "n1 cannot notify ops"}
  - interval: 1m
    input_series:
      - {series: 'spillway_config_last_reload_successful{instance="n1"}', values: 1x9 0x20}
    alert_rule_test:
      - {alertname: SpillwayReloadFailed, eval_time: 14m}
      - alertname: SpillwayReloadFailed
        eval_time: 15m
        exp_alerts:
          - exp_labels: {severity: warning, instance: n1}
            exp_annotations: {summary: "n1 has refused its new config"}

# What each alert means, and what to do, is in docs/runbook.md.
groups:
  - name: spillway
    rules:
      - alert: SpillwayEventsLost
        # Both counters of drops have the same labels, so each is summed by itself.
        expr: |
          sum without (reason) (increase(spillway_dropped_events_total{reason!="cleared"}[5m])) > 0
          or sum without (reason) (increase(spillway_dead_letter_dropped_events_total{reason=~"no_room|damaged"}[5m])) > 0
          or increase(spillway_cluster_streams_lost_total[5m]) > 0
          or spillway_missing_events > 0
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.destination }} on {{ $labels.instance }} has lost events"
      - alert: SpillwayDatagramsLost
        expr: increase(spillway_source_kernel_drops_total[5m]) > 0
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.source }} on {{ $labels.instance }} has lost UDP datagrams"
      - alert: SpillwayNodeDown
        expr: up{job="spillway"} == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} does not answer"
      - alert: SpillwayDiskFailing
        expr: spillway_disk_healthy == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} cannot write to its disk"
      - alert: SpillwayQueueFull
        expr: spillway_queue_full == 1 or spillway_dead_letter_full == 1
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "the queue or the dead letters of {{ $labels.destination }} on {{ $labels.instance }} are full"
      - alert: SpillwayDestinationDown
        expr: spillway_destination_up == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "no endpoint of {{ $labels.destination }} takes events from {{ $labels.instance }}"
      - alert: SpillwayClusterFailing
        expr: spillway_cluster_healthy == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "the NATS cluster takes no events for {{ $labels.destination }} from {{ $labels.instance }}"
      - alert: SpillwayBucketFailing
        expr: spillway_bucket_healthy == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} cannot use the bucket"
      - alert: SpillwayLowDisk
        expr: spillway_disk_free_bytes < 2 * spillway_disk_min_free_bytes
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} has {{ $value | humanize }}B of disk free"
      - alert: SpillwayQueueFilling
        expr: spillway_queue_fill_ratio > 0.8 or spillway_queue_until_full_seconds < 1800
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "the queue of {{ $labels.destination }} on {{ $labels.instance }} is over 80% full, or will be full in half an hour"
      - alert: SpillwayQueueEngaged
        expr: spillway_destination_state{state="flowing"} == 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.destination }} on {{ $labels.instance }} has been behind for a quarter of an hour"
      - alert: SpillwayEndpointFailing
        expr: spillway_endpoint_healthy == 0 unless ignoring (endpoint) spillway_destination_up == 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.endpoint }} of {{ $labels.destination }} is failing or slow for {{ $labels.instance }}"
      - alert: SpillwayDeadLetters
        expr: spillway_dead_letter_events > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.destination }} on {{ $labels.instance }} has {{ $value }} dead letters"
      - alert: SpillwayOrphanedBacklog
        expr: |
          spillway_orphaned_events > 0
          or (spillway_bucket_waiting_events + spillway_bucket_waiting_dead_letters > 0 unless spillway_queued_events)
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} sees {{ $value }} events of {{ $labels.destination }}, which is not in its config"
      - alert: SpillwayReloadFailed
        expr: spillway_config_last_reload_successful == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} has refused its new config"
      - alert: SpillwayAWSFailing
        expr: spillway_aws_healthy == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} may get no notice before it is taken away"
      - alert: SpillwayWebhookFailing
        expr: spillway_webhook_healthy == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} cannot notify {{ $labels.webhook }}"

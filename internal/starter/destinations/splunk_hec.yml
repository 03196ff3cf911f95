# Splunk's HTTP Event Collector. See docs/splunk.md.
type: splunk_hec

# Replace this with your own. Several share the load by their weights.
endpoints:
  - {url: "https://splunk.example.com:8088", weight: 1}

# Turn indexer acknowledgement on for it, and events are kept until Splunk confirms them.
token: "${SPLUNK_TOKEN}"

# For events that name none. Unset, the token's default applies.
#index: main

# Trust a private authority.
#tls: {ca: ca.pem}

# POSTs batches of JSON events, one a line. See docs/destinations.md.
type: http

# Replace this with your own. Several share the load by their weights.
endpoints:
  - {url: "https://collector.example.com/in", weight: 1}

# Sent as "Authorization: Bearer TOKEN".
#token: "${HTTP_TOKEN}"

# If the receiver can inflate it.
#compression: gzip

# Trust a private authority.
#tls: {ca: ca.pem}

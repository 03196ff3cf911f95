# An OpenTelemetry receiver, over HTTP. See docs/otlp.md.
type: otlp

# Replace this with your own. Several share the load by their weights.
endpoints:
  - {url: "https://otel.example.com:4318", weight: 1}

# Sent as "Authorization: Bearer TOKEN".
#token: "${OTLP_TOKEN}"

# Trust a private authority.
#tls: {ca: ca.pem}

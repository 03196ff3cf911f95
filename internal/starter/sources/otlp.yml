# OpenTelemetry logs. See docs/sources/otlp.md.
type: otlp

# For other machines, use "0.0.0.0:4318" and set tokens.
listen: "127.0.0.1:4318"

# Senders add "Authorization: Bearer TOKEN".
#tokens: ["${OTLP_SOURCE_TOKEN}"]

# Serve TLS. With client_ca, senders need a certificate too.
#tls: {cert: cert.pem, key: key.pem}

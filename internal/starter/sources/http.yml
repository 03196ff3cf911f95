# JSON or lines of text, by POST to /v1/events. See docs/sources.md.
type: http

# For other machines, use "0.0.0.0:10080" and set tokens.
listen: "127.0.0.1:10080"

# Senders add "Authorization: Bearer TOKEN".
#tokens: ["${HTTP_SOURCE_TOKEN}"]

# Serve TLS. With client_ca, senders need a certificate too.
#tls: {cert: cert.pem, key: key.pem}

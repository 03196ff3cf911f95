# Fluent Bit and Fluentd, by their forward output. See docs/sources/fluent_forward.md.
type: fluent_forward

# For other machines, use "0.0.0.0:24224" and set shared_key.
listen: "127.0.0.1:24224"

# Senders must prove that they have it.
#shared_key: "${FLUENT_SHARED_KEY}"

# Add each record's tag under this name.
#tag_key: tag

# Serve TLS. With client_ca, senders need a certificate too.
#tls: {cert: cert.pem, key: key.pem}

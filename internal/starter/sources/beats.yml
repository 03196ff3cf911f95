# Filebeat and the other Beats, by their output.logstash. See docs/sources/beats.md.
type: beats

# For other machines, use "0.0.0.0:5044".
listen: "127.0.0.1:5044"

# The protocol has no credentials, so limit who may connect.
#allow: ["192.0.2.0/24"]

# Serve TLS. With client_ca, senders need a certificate too.
#tls: {cert: cert.pem, key: key.pem}

# Splunk's HTTP Event Collector protocol. See docs/sources/splunk_hec.md.
type: splunk_hec

# For other machines, use "0.0.0.0:8088" and set tokens.
listen: "127.0.0.1:8088"

# The tokens that senders already use.
#tokens: ["${HEC_SOURCE_TOKEN}"]

# Serve TLS. With client_ca, senders need a certificate too.
#tls: {cert: cert.pem, key: key.pem}

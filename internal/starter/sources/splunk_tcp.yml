# Splunk forwarders. See docs/sources/splunk_tcp.md.
type: splunk_tcp

# For other machines, use "0.0.0.0:9997" and set tokens.
listen: "127.0.0.1:9997"

# The token in the forwarders' outputs.conf.
#tokens: ["${FORWARDER_TOKEN}"]

# Serve TLS. With client_ca, senders need a certificate too.
#tls: {cert: cert.pem, key: key.pem}

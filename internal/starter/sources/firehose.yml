# Amazon Data Firehose, which needs HTTPS on port 443 here or at a load balancer.
# See docs/sources/firehose.md.
type: firehose

# For other machines, use "0.0.0.0:8443" and set tokens.
listen: "127.0.0.1:8443"

# The access key of the stream's HTTP endpoint.
#tokens: ["${FIREHOSE_ACCESS_KEY}"]

# Serve TLS. With client_ca, senders need a certificate too.
#tls: {cert: cert.pem, key: key.pem}

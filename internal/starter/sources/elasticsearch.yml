# Elasticsearch's _bulk API. See docs/sources/elasticsearch.md.
type: elasticsearch

# For other machines, use "0.0.0.0:9200" and set tokens.
listen: "127.0.0.1:9200"

# Senders give one as a password or an API key.
#tokens: ["${BULK_SOURCE_TOKEN}"]

# The version that shippers are told. Set your cluster's.
#version: 8.19.0

# Serve TLS. With client_ca, senders need a certificate too.
#tls: {cert: cert.pem, key: key.pem}

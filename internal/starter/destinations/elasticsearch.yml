# Elasticsearch or OpenSearch. See docs/elasticsearch.md.
type: elasticsearch

# Replace this with your own. Several share the load by their weights.
endpoints:
  - {url: "https://search.example.com:9200", weight: 1}

# An index, an alias or a data stream. It may hold a date.
index: "logs-%Y.%m.%d"

# Or use username and password, or sigv4.
api_key: "${ELASTICSEARCH_API_KEY}"

# Trust a private authority.
#tls: {ca: ca.pem}

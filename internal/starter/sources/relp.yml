# Acknowledged syslog, from rsyslog's omrelp. See docs/sources/relp.md.
type: relp

# For other machines, use "0.0.0.0:20514".
listen: "127.0.0.1:20514"

# The protocol has no credentials, so limit who may connect.
#allow: ["192.0.2.0/24"]

# The zone of timestamps that name none.
#timezone: Europe/Berlin

# Serve TLS. With client_ca, senders need a certificate too.
#tls: {cert: cert.pem, key: key.pem}

# Syslog over TCP and UDP. See docs/sources.md.
type: syslog

# For other machines, use "0.0.0.0:5514".
listen: "127.0.0.1:5514"

# The protocol has no credentials, so limit who may connect.
#allow: ["192.0.2.0/24"]

# The zone of timestamps that name none.
#timezone: Europe/Berlin

# Serve TLS, which turns UDP off.
#tls: {cert: cert.pem, key: key.pem}

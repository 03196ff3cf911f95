# A syslog receiver, by tls://, tcp:// or udp://. See docs/syslog.md.
type: syslog

# Replace this with your own. Several share the load by their weights.
endpoints:
  - {url: "tls://siem.example.com:6514", weight: 1}

# The receiver's limit. A larger message becomes a dead letter.
#max_message_size: 64KiB

# Trust a private authority.
#tls: {ca: ca.pem}

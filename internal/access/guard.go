package access

import "spillway/internal/config"

// Guard is what protects a source whose protocol has credentials.
type Guard struct {
	Address config.Listen
	TLS     *config.TLS
	Auth    string
	// Key is the setting that holds the credentials, and IsSet whether it has any.
	Key   string
	IsSet bool
}

// Require reports a source that is open to other machines without having said so.
func (g Guard) Require(c *config.Check) {
	guarded := g.IsSet || g.TLS != nil && g.TLS.ClientCA != ""
	switch {
	case guarded && g.Auth == "none":
		c.Fault("auth", "cannot be none beside %s or tls.client_ca", g.Key)
	case !guarded && g.Auth != "none" && !g.Address.IsLoopback():
		c.Fault("listen", "is open to other machines; set %s or tls.client_ca, or auth: none to take events from anyone", g.Key)
	}
}

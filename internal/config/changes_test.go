package config_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"spillway/internal/config"
)

type reloadable struct {
	Delay config.Duration  `yaml:"delay" default:"0s"`
	Grace *config.Duration `yaml:"grace"`
	TLS   *config.TLS      `yaml:"tls"`

	values config.Values
}

func (r *reloadable) Check(c *config.Check) { r.values = c.Values() }

func TestAZeroOrAnEmptyMappingIsAChangeUnlessItIsTheDefault(t *testing.T) {
	var before reloadable
	require.NoError(t, config.Load([]byte("{}"), &before))
	for document, want := range map[string]config.Changes{
		"delay: 0ms": nil, "delay: 1s": {"delay"}, "grace: 0s": {"grace"}, "tls: {}": {"tls"}, "tls: {server_name: a}": {"tls.server_name"},
	} {
		var after reloadable
		require.NoError(t, config.Load([]byte(document), &after))
		require.Equal(t, want, before.values.ChangesTo(after.values), document)
	}
}

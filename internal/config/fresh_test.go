package config_test

import (
	"crypto/tls"
	"fmt"
	"io"
	"net"
	"os"
	"path/filepath"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"spillway/internal/config"
	"spillway/internal/testkit"
)

func TestATokenFollowsItsFile(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		path := filepath.Join(t.TempDir(), "token")
		save := func(content string) {
			require.NoError(t, os.WriteFile(path, []byte(content), 0o600))
			time.Sleep(time.Second)
		}
		save("first\n")
		token := testkit.Settings[struct {
			Token config.Token `yaml:"token"`
		}](t, "token: ${file:"+path+"}").Token
		require.True(t, token.Matches(config.DigestOf("first")))
		require.NotContains(t, fmt.Sprintf("%v %+v", token, token), "first")

		save("\uFEFFsecond\r\n")
		require.False(t, token.Matches(config.DigestOf("first")))
		require.True(t, token.Matches(config.DigestOf("second")))

		save("") // as in the middle of a rewrite
		require.False(t, token.Matches(config.DigestOf("")))
		require.Equal(t, config.Secret("second"), token.Secret())
		require.NoError(t, os.Remove(path))
		time.Sleep(time.Second)
		require.Equal(t, config.Secret("second"), token.Secret())
	})
}

func TestCertificatesFollowTheirFiles(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		old, renewed := testkit.NewCertificate(t), testkit.NewCertificate(t)
		load := func(yaml string) *tls.Config {
			return testkit.Settings[struct {
				TLS *config.TLS `yaml:"tls"`
			}](t, yaml).TLS.Config()
		}
		server := load(old.ServerYAML())
		ourClient := load("tls: {cert: " + old.CertFile + ", key: " + old.KeyFile + ", ca: " + renewed.CertFile + "}")
		admits := func(client *tls.Config) bool {
			near, far := net.Pipe()
			defer far.Close()
			client.ServerName = "localhost"
			go func() {
				defer near.Close()
				_ = near.SetDeadline(time.Now().Add(time.Millisecond)) // a pipe holds no alert for later
				_, _ = io.Copy(io.Discard, tls.Client(near, client))
			}()
			return tls.Server(far, server).Handshake() == nil
		}
		require.True(t, admits(old.Client(old.Pair)))
		require.False(t, admits(ourClient))

		require.NoError(t, os.Rename(renewed.CertFile, old.CertFile))
		time.Sleep(time.Second)
		require.True(t, admits(old.Client(old.Pair)), "a certificate without its key must not replace a working pair")

		require.NoError(t, os.Rename(renewed.KeyFile, old.KeyFile))
		time.Sleep(time.Second)
		require.True(t, admits(renewed.Client(renewed.Pair)))
		require.False(t, admits(renewed.Client(old.Pair)), "client_ca no longer vouches for it")
		require.True(t, admits(ourClient))
	})
}

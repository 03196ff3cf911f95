package access_test

import (
	"io"
	"net"
	"net/netip"
	"strings"
	"testing"
	"time"

	"github.com/pires/go-proxyproto"
	"github.com/stretchr/testify/require"

	"spillway/internal/access"
	"spillway/internal/testkit"
)

const guarded = `{proxy_protocol: [192.0.2.0/28], allow: [198.51.100.0/24, "2001:db8::1", "::ffff:203.0.113.0/120"]}`

func tcp(addr string) *net.TCPAddr { return net.TCPAddrFromAddrPort(netip.MustParseAddrPort(addr)) }

func header(t testing.TB, version byte, from string) string {
	h := proxyproto.HeaderProxyFromAddrs(version, tcp(from), tcp(from))
	require.NoError(t, h.SetTLVs([]proxyproto.TLV{{Type: 0xEA, Value: []byte("\x01vpce-0123")}}))
	formatted, err := h.Format()
	require.NoError(t, err)
	return string(formatted)
}

const local = "\r\n\r\n\x00\r\nQUIT\n\x20\x00\x00\x00"

func TestWhoIsLetInAndAsWhom(t *testing.T) {
	s := testkit.Settings[access.Settings](t, guarded)
	const proxy, sender, stranger = "192.0.2.1:9", "198.51.100.7:5", "192.0.2.99:5"
	for _, c := range []struct{ from, header, want string }{
		{proxy, header(t, 1, sender), sender},
		{proxy, header(t, 2, sender), sender},
		{"[::ffff:192.0.2.1]:9", header(t, 2, "[2001:db8::1]:5"), "[2001:db8::1]:5"},
		{proxy, header(t, 1, "203.0.113.9:5"), "203.0.113.9:5"},
		{proxy, local, "probe"},
		{proxy, "PROXY UNKNOWN\r\n", "probe"},
		{proxy, header(t, 2, proxy), "probe"},
		{proxy, header(t, 2, stranger), "its address is not in allow (it came through 192.0.2.1)"},
		{proxy, "", "its address is in proxy_protocol, but it sent no PROXY header"},
		{proxy, "PROXY TCP4 secret\r\n", "its PROXY header is not valid"},
		{proxy, "PROXY " + strings.Repeat("x", 200), "its PROXY header is too long"},
		{proxy, local[:14] + "\xff\xff", "its PROXY header is too long"},
		{sender, "", sender},
		{sender, header(t, 1, sender), "it sent a PROXY header, but its address is not in proxy_protocol"},
		{sender, header(t, 2, sender), "it sent a PROXY header, but its address is not in proxy_protocol"},
		{stranger, "", "its address is not in allow"},
	} {
		v, err := s.Meet(tcp(c.from))
		used := 0
		if err == nil {
			used, err = v.Introduce([]byte(c.header + "<13>hello\n"))
		}
		switch {
		case err != nil:
			require.EqualError(t, err, c.want)
		case v.ProbeOnly:
			require.Equal(t, c.want, "probe")
		default:
			require.Equal(t, c.want, v.Addr.String())
			require.Len(t, c.header, used)
		}
	}
}

func TestAgesAreSpreadBelowTheLimit(t *testing.T) {
	s := testkit.Settings[access.Settings](t, "max_connection_age: 100h")
	seen := map[time.Duration]bool{}
	for range 1000 {
		v, _ := s.Meet(tcp("192.0.2.1:9"))
		age := time.Until(v.Leaves).Round(time.Hour)
		require.True(t, age >= 75*time.Hour && age <= 100*time.Hour && !v.IsOld(), age)
		seen[age] = true
	}
	require.Greater(t, len(seen), 20)
}

// FuzzIntroduce checks that a header means the same however it is cut.
func FuzzIntroduce(f *testing.F) {
	s := testkit.Settings[access.Settings](f, guarded)
	for _, seed := range []string{local, header(f, 1, "198.51.100.7:5"), header(f, 2, "[2001:db8::1]:5")} {
		f.Add([]byte(seed + "rest"))
	}
	f.Fuzz(func(t *testing.T, first []byte) {
		whole, _ := s.Meet(tcp("192.0.2.1:9"))
		pieces := whole
		wantUsed, wantErr := whole.Introduce(first)
		used, err := 0, io.ErrShortBuffer
		for n := 0; n <= len(first) && err == io.ErrShortBuffer; n++ { //nolint:errorlint // never wrapped
			used, err = pieces.Introduce(first[:n])
		}
		require.Equal(t, wantErr, err)
		require.Equal(t, wantUsed, used)
		require.Equal(t, whole, pieces)
	})
}

package httpsource

import (
	"bytes"
	"compress/flate"
	"compress/gzip"
	"compress/zlib"
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"

	"github.com/klauspost/compress/snappy"
	"github.com/klauspost/compress/zstd"
	"github.com/stretchr/testify/require"
)

type codec struct {
	name, header string
	// joins is whether one stream may follow another.
	joins    bool
	compress func(string) string
}

func through[W io.WriteCloser](open func(io.Writer) W) func(string) string {
	return func(plain string) string {
		var out bytes.Buffer
		w := open(&out)
		_, _ = io.WriteString(w, plain)
		w.Close()
		return out.String()
	}
}

var codecs = []codec{
	{"gzip", "gzip", true, through(gzip.NewWriter)},
	{"zlib", "deflate", false, through(zlib.NewWriter)},
	{"bare deflate", "deflate", false, through(func(w io.Writer) *flate.Writer { f, _ := flate.NewWriter(w, 5); return f })},
	{"zstd", "zstd", true, through(func(w io.Writer) *zstd.Encoder { z, _ := zstd.NewWriter(w); return z })},
	{"framed snappy", "snappy", true, through(snappy.NewBufferedWriter)},
	{"snappy block", "snappy", false, func(plain string) string { return string(snappy.Encode(nil, []byte(plain))) }},
}

func numbered(count int) (lines []string) {
	for n := range count {
		lines = append(lines, fmt.Sprintf(`{"n":%d}`, n*n))
	}
	return lines
}

func TestEncodings(t *testing.T) {
	for _, c := range codecs {
		t.Run(c.name, func(t *testing.T) {
			t.Parallel()
			r := start(t, "max_body_size: 1MB")
			header := "Content-Encoding: " + c.header
			lines := numbered(30_000)
			body := c.compress(strings.Join(lines, "\n"))
			r.accepted(r.post(body, header), lines...)
			r.accepted(r.stream(io.MultiReader(strings.NewReader(body)), "Content-Encoding: "+strings.ToUpper(c.header)), lines...)
			r.accepted(r.post("", header))

			twice := r.post(c.compress("a\n")+c.compress("b\n"), header, asText)
			if c.joins {
				r.accepted(twice, "a", "b")
			} else {
				r.refused(twice, http.StatusBadRequest, "Content-Encoding")
			}
			r.refused(r.post("this was never compressed", header, asText), http.StatusBadRequest, "the body")
			r.refused(r.post(c.compress(strings.Repeat("\n", 1_000_001)), header), http.StatusRequestEntityTooLarge, "max_body_size")
		})
	}
}

// Text has no syntax, so only the decoder can tell that something is missing.
func TestAStreamCutAnywhereIsRefused(t *testing.T) {
	r := start(t, "")
	for _, c := range codecs {
		first := c.compress(strings.Join(numbered(20), "\n"))
		body := first
		if c.joins {
			body += first
		}
		for cut := 1; cut < len(body); cut++ {
			// A stream that ends between two of its parts is a whole, shorter one.
			if cut == len(first) || c.name == "framed snappy" && cut%len(first) == len("\xff\x06\x00\x00sNaPpY") {
				continue
			}
			got := r.post(body[:cut], "Content-Encoding: "+c.header, asText)
			require.Equal(t, http.StatusBadRequest, got.status, "%s cut at %d of %d", c.name, cut, len(body))
			require.Positive(t, got.Line)
		}
	}
	require.Zero(t, r.Lane.Stats().Accepted)

	body := codecs[0].compress(strings.Join(numbered(20), "\n"))
	got := r.post(body[:len(body)-4], "Content-Encoding: gzip")
	r.refused(got, http.StatusBadRequest, "the body is cut off at line 20")
	require.Equal(t, 20, got.Line)
}

func TestEncodingLists(t *testing.T) {
	r := start(t, "")
	gzipped := codecs[0].compress("{}")
	r.accepted(r.post("{}", "Content-Encoding: identity"), "{}")
	r.accepted(r.post(gzipped, "Content-Encoding: x-gzip, identity"), "{}")
	r.accepted(r.post(codecs[3].compress(gzipped), "Content-Encoding: gzip", "Content-Encoding: zstd"), "{}")
	r.refused(r.post("{}", "Content-Encoding: br"), http.StatusUnsupportedMediaType, `"br" is not known; use gzip, zstd, deflate or snappy`)
	r.refused(r.post("{}", "Content-Encoding: gzip,gzip,gzip"), http.StatusUnsupportedMediaType, "at most 2")
}

func TestDeclaredSizesAllocateNothing(t *testing.T) {
	r := start(t, "")
	r.refused(r.post("\x80\x80\x80\x1e\x00x", "Content-Encoding: snappy"), http.StatusBadRequest, "corrupt")

	var wide bytes.Buffer
	z, err := zstd.NewWriter(&wide, zstd.WithWindowSize(128<<20))
	require.NoError(t, err)
	_, _ = z.Write(bytes.Repeat([]byte("{}\n"), 1<<17))
	require.NoError(t, z.Close())
	r.refused(r.post(wide.String(), "Content-Encoding: zstd"), http.StatusRequestEntityTooLarge, "zstd window")
}

package inflate

import (
	"bytes"
	"io"
	"testing"

	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/zlib"
	"github.com/klauspost/compress/zstd"
	"github.com/stretchr/testify/require"
)

func TestADecoderServesAgainAfterDamage(t *testing.T) {
	const text = "a line that is compressed"
	var zlibbed, gzipped bytes.Buffer
	for _, w := range []io.WriteCloser{zlib.NewWriter(&zlibbed), gzip.NewWriter(&gzipped)} {
		_, _ = io.WriteString(w, text)
		require.NoError(t, w.Close())
	}
	for codec, whole := range map[*Codec][]byte{Zlib: zlibbed.Bytes(), Gzip: gzipped.Bytes(), Zstd: zstd.EncodeTo(nil, []byte(text))} {
		read := func(stream []byte) ([]byte, error) {
			d := codec.Lend()
			defer d.Release()
			if err := d.Reset(bytes.NewReader(stream)); err != nil {
				return nil, err
			}
			return io.ReadAll(d)
		}
		for _, damaged := range [][]byte{[]byte("junk and more junk"), whole[:len(whole)/2]} {
			_, err := read(damaged)
			require.Error(t, err)
			got, err := read(whole)
			require.NoError(t, err)
			require.Equal(t, text, string(got))
		}
	}
}

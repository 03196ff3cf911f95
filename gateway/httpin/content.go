package httpin

import (
	"bytes"
	"io"
	"mime"
	"net/http"
	"strings"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/htmlindex"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// content is what a Content-Type says of a body.
type content struct {
	charset encoding.Encoding // nil for UTF-8
}

func parseContentType(header string) (content, error) {
	var c content
	if _, parameters, _ := strings.Cut(header, ";"); parameters == "" {
		return c, nil
	}
	_, values, _ := mime.ParseMediaType(header) // malformed parameters declare nothing
	if name := values["charset"]; name != "" {
		charset, err := htmlindex.Get(name)
		// The "replacement" charsets would turn the whole body into one U+FFFD.
		if err != nil || charset == encoding.Replacement {
			return c, Refuse(http.StatusUnsupportedMediaType, "the charset %.40q is not known; send UTF-8", name)
		}
		if charset != unicode.UTF8 {
			c.charset = charset
		}
	}
	return c, nil
}

// toUTF8 decodes body by its byte order mark, or else its declared charset.
func (c content) toUTF8(body io.Reader) io.Reader {
	if c.charset != nil {
		return transform.NewReader(body, unicode.BOMOverride(c.charset.NewDecoder()))
	}
	// The decoder copies in small pieces, so UTF-8 goes around it. Its invalid
	// bytes must also stay as they are.
	first := make([]byte, 1)
	n, _ := io.ReadFull(body, first) // body repeats an error
	body = io.MultiReader(bytes.NewReader(first[:n]), body)
	if first[0] < 0xFE {
		return body
	}
	return transform.NewReader(body, unicode.BOMOverride(transform.Nop))
}

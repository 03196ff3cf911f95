package steps

import (
	"bytes"
	"encoding/csv"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"spillway/internal/config"
)

// maxSheet bounds a lookup file, which takes several times its size in memory.
const maxSheet = 8 << 20

// sheet is a CSV file with a header. Cells are trimmed, and each row has as many as the header.
type sheet struct {
	header     []string
	headerLine int
	rows       []row
}

type row struct {
	line  int
	cells []string
}

func readSheet(path string) (*sheet, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	text, err := io.ReadAll(io.LimitReader(transform.NewReader(file, unicode.BOMOverride(transform.Nop)), maxSheet+1))
	switch {
	case err != nil:
		return nil, err
	case len(text) > maxSheet:
		return nil, fmt.Errorf("is larger than %s", config.Size(maxSheet))
	case !utf8.Valid(text) || bytes.IndexByte(text, 0) >= 0:
		return nil, errors.New("is not text in UTF-8; save it as CSV UTF-8")
	}
	return parseSheet(strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(string(text)))
}

func parseSheet(text string) (*sheet, error) {
	reader := csv.NewReader(strings.NewReader(text))
	reader.Comma, reader.FieldsPerRecord = delimiterOf(text), -1
	reader.TrimLeadingSpace = reader.Comma != '\t'
	s := &sheet{}
	for {
		cells, err := reader.Read()
		switch {
		case errors.Is(err, io.EOF) && s.header == nil:
			return nil, errors.New("is empty")
		case errors.Is(err, io.EOF):
			return s, nil
		case err != nil:
			return nil, fmt.Errorf("is not CSV: %w", err)
		}
		line, _ := reader.FieldPos(0)
		if err := s.add(line, cells); err != nil {
			return nil, err
		}
	}
}

// delimiterOf goes by the first line that has one. That may be Excel's sep= line.
func delimiterOf(text string) rune {
	for line := range strings.Lines(text) {
		counts, quoted, best := map[rune]int{}, false, ','
		for _, c := range line {
			if quoted = quoted != (c == '"'); !quoted && strings.ContainsRune(",;\t|", c) {
				if counts[c]++; counts[c] > counts[best] {
					best = c
				}
			}
		}
		if counts[best] > 0 && strings.TrimSpace(line) != "" {
			return best
		}
	}
	return ','
}

func (s *sheet) add(line int, cells []string) error {
	for i := range cells {
		cells[i] = strings.TrimSpace(cells[i])
	}
	for len(cells) > 0 && cells[len(cells)-1] == "" {
		cells = cells[:len(cells)-1]
	}
	switch {
	case len(cells) == 0 || s.header == nil && len(cells) == 1 && strings.EqualFold(cells[0], "sep="):
	case s.header == nil:
		s.header, s.headerLine = cells, line
		for i, title := range cells {
			if title != "" && slices.ContainsFunc(cells[:i], func(other string) bool { return strings.EqualFold(title, other) }) {
				return fmt.Errorf("the header, on line %d, has %q twice", line, title)
			}
		}
	case len(cells) > len(s.header):
		return fmt.Errorf("line %d has %d cells, and the header, on line %d, has %d; remove any title above the header, and quote a cell that holds the delimiter",
			line, len(cells), s.headerLine, len(s.header))
	default:
		s.rows = append(s.rows, row{line, append(cells, make([]string, len(s.header)-len(cells))...)})
	}
	return nil
}

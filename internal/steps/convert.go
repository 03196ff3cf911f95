package steps

import (
	"bytes"
	"cmp"
	"errors"
	"math"
	"strconv"
	"strings"

	"spillway/internal/fields"
	"spillway/internal/jsonscan"
)

// conversion is a type to convert to.
type conversion uint8

const (
	unconverted conversion = iota
	toInt
	toFloat
	toString
	toBool
)

var conversions = map[string]conversion{"int": toInt, "integer": toInt, "float": toFloat, "string": toString, "bool": toBool, "boolean": toBool}

// UnmarshalText implements encoding.TextUnmarshaler.
func (c *conversion) UnmarshalText(text []byte) error {
	if *c = conversions[strings.ToLower(string(text))]; *c == unconverted {
		return errors.New("must be one of: int, float, string, bool")
	}
	return nil
}

func (s *Step) convert(d *fields.Doc) (failure error) {
	for i := range s.Convert {
		path := &s.Convert[i].Key.Path
		if value := d.Get(path); value.Type() != fields.Null {
			value, err := s.Convert[i].Value.of(d, value, path)
			if err == nil {
				err = d.Set(path, value)
			}
			failure = cmp.Or(failure, err)
		}
	}
	return failure
}

var null, yes, no = fields.JSON([]byte("null")), fields.JSON([]byte("true")), fields.JSON([]byte("false"))

// of returns v itself with an error.
func (c conversion) of(d *fields.Doc, v fields.Value, path *fields.Path) (fields.Value, error) {
	text := d.Text(v)
	if c == toString || c == unconverted {
		return fields.Text(text), nil
	}
	if text = bytes.TrimSpace(text); len(text) == 0 || string(text) == "-" {
		return null, nil // as logs write what they do not know
	}
	switch c {
	case toBool:
		for i, word := range [...]string{"true", "false", "yes", "no", "on", "off", "1", "0"} {
			if strings.EqualFold(string(text), word) {
				return [...]fields.Value{yes, no}[i%2], nil
			}
		}
		return v, fault{path, "is neither true nor false"}
	case toInt:
		if whole, ok := wholeNumber(d, text); ok {
			return fields.JSON(whole), nil
		}
		return v, fault{path, "is no whole number"}
	}
	if jsonscan.NumberLen(append(append(d.Spare(), text...), ' ')) == len(text) {
		return fields.JSON(text), nil
	} else if _, ok := decimal(text); ok {
		return fields.JSON(d.Keep(appendNumber(d.Spare(), text))), nil
	}
	return v, fault{path, "is no number"}
}

// appendNumber writes a decimal number such as +.5, 007 or 5. as JSON does, with all of its digits.
func appendNumber(dst, text []byte) []byte {
	if text[0] == '-' {
		dst = append(dst, '-')
	}
	text = bytes.TrimLeft(bytes.TrimLeft(text, "+-"), "0")
	whole := digitSet.after(text, 0)
	if dst = append(dst, text[:whole]...); whole == 0 {
		dst = append(dst, '0')
	}
	rest := text[whole:]
	if len(rest) > 0 && rest[0] == '.' && digitSet.after(rest, 1) == 1 {
		rest = rest[1:]
	}
	return append(dst, rest...)
}

func allDigits(text []byte) bool {
	for _, c := range text {
		if c-'0' > 9 {
			return false
		}
	}
	return len(text) > 0
}

// wholeNumber keeps any number of digits.
func wholeNumber(d *fields.Doc, text []byte) ([]byte, bool) {
	if text[0] != '0' && allDigits(text) {
		return text, true
	}
	digits := text
	if text[0] == '-' || text[0] == '+' {
		digits = text[1:]
	}
	digits, fraction, _ := bytes.Cut(digits, []byte("."))
	if !allDigits(digits) || len(bytes.TrimLeft(fraction, "0")) > 0 {
		n, ok := decimal(text)
		if !ok || !bytes.ContainsAny(text, "eE") && len(bytes.TrimLeft(fraction, "0")) > 0 || n != math.Trunc(n) || math.Abs(n) > 1<<53 {
			return nil, false
		}
		return d.Keep(strconv.AppendInt(d.Spare(), int64(n), 10)), true
	}
	whole := d.Spare()
	if digits = bytes.TrimLeft(digits, "0"); len(digits) == 0 {
		whole = append(whole, '0')
	} else if text[0] == '-' {
		whole = append(whole, '-')
	}
	return d.Keep(append(whole, digits...)), true
}

// decimal refuses what only Go takes for a number, such as 0x1p2, 1_0 and Inf.
func decimal(text []byte) (float64, bool) {
	if len(bytes.Trim(text, "0123456789+-.eE")) > 0 {
		return 0, false
	}
	n, err := strconv.ParseFloat(string(text), 64)
	return n, err == nil
}

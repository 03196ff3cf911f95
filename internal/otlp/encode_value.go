package otlp

import (
	"bytes"
	"math"
	"strconv"
	"unicode/utf8"

	"spillway/internal/jsonscan"
)

// appendPairs appends each member of an object as a KeyValue.
func appendPairs(dst []byte, tag uint64, in *cursor) []byte {
	for in.enter(); in.more(); {
		dst = appendPair(dst, tag, in.text(), in)
	}
	return dst
}

// appendPair takes a JSON string as its key.
func appendPair(dst []byte, tag uint64, key []byte, in *cursor) []byte {
	if name := unquote(key); isMarkLike(name) && name[1] == '$' {
		key = key[1:] // the added dollar sign stands in for the quote
	}
	dst, start := begin(dst, tag)
	return end(appendValue(appendText(dst, pairKey, key), pairValue, in), start)
}

// appendPlainPair appends text that is not JSON, unless it is empty.
func appendPlainPair(dst []byte, tag uint64, key string, text []byte) []byte {
	if len(text) == 0 {
		return dst
	}
	dst, pair := begin(dst, tag)
	dst, value := begin(appendSized(dst, pairKey, key), pairValue)
	return end(end(appendSized(dst, valueString, validUTF8(text)), value), pair)
}

// appendIndexed appends Splunk's indexed fields, which unlike an event were not checked on arrival.
func appendIndexed(dst, object []byte) []byte {
	if len(object) == 0 || object[0] != '{' {
		return dst
	}
	const maxDepth = 8
	var s jsonscan.Scanner
	if _, _, err := s.Value(object, maxDepth); err != nil {
		return appendPlainPair(dst, recordAttribute, "fields", object)
	}
	return appendPairs(dst, recordAttribute, &cursor{b: validUTF8(object)})
}

// validUTF8 exists since most receivers refuse a whole request for one bad string.
func validUTF8(text []byte) []byte {
	if utf8.Valid(text) {
		return text
	}
	return bytes.ToValidUTF8(text, []byte("\uFFFD"))
}

// appendValue appends the next JSON value as an AnyValue.
func appendValue(dst []byte, tag uint64, in *cursor) []byte {
	dst, start := begin(dst, tag)
	switch in.peek() {
	case '"':
		dst = in.appendText(dst, valueString)
	case '{':
		dst = appendObject(dst, in)
	case '[':
		var list int
		dst, list = begin(dst, valueArray)
		for in.enter(); in.more(); {
			dst = appendValue(dst, listItem, in)
		}
		dst = end(dst, list)
	default:
		dst = appendScalar(dst, in.skip())
	}
	return end(dst, start)
}

func appendScalar(dst, value []byte) []byte {
	switch value[0] {
	case 'n':
		return dst
	case 't':
		return appendNumber(dst, valueBool, 1)
	case 'f':
		return appendNumber(dst, valueBool, 0)
	}
	if !bytes.ContainsAny(value, ".eE") {
		if n, err := strconv.ParseInt(string(value), 10, 64); err == nil {
			return appendNumber(dst, valueInt, uint64(n))
		}
	} else if x, err := strconv.ParseFloat(string(value), 64); err == nil {
		return appendNumber(dst, valueDouble, math.Float64bits(x))
	}
	return appendSized(dst, valueString, value) // no OTLP number holds these digits
}

func appendObject(dst []byte, in *cursor) []byte {
	if out, ok := appendMarked(dst, in); ok {
		return out
	}
	dst, list := begin(dst, valuePairs)
	return end(appendPairs(dst, listItem, in), list)
}

// appendMarked moves the cursor only if the object is a marker with a value that suits it.
func appendMarked(dst []byte, in *cursor) (out []byte, ok bool) {
	ahead := *in
	if ahead.enter(); !ahead.more() {
		return dst, false
	}
	key := unquote(ahead.text())
	if !isMarkLike(key) || ahead.peek() != '"' {
		return dst, false
	}
	text := ahead.text()
	if ahead.more() {
		return dst, false
	}
	switch string(key) {
	case markBytes:
		dst = appendText(dst, valueBytes, text)
	case markBinary:
		dst = appendBinary(dst, text)
	case markDouble:
		x, err := strconv.ParseFloat(string(unquote(text)), 64)
		if err != nil {
			return dst, false
		}
		dst = appendNumber(dst, valueDouble, math.Float64bits(x))
	default:
		return dst, false
	}
	*in = ahead
	return dst, true
}

// appendBinary keeps as UTF-8 a character that is no byte, which only a step can have put there.
func appendBinary(dst, quoted []byte) []byte {
	dst, start := begin(dst, valueBytes)
	dst = jsonscan.AppendUnquoted(dst, quoted)
	letters, dst := dst[start:], dst[:start]
	for len(letters) > 0 {
		c, size := utf8.DecodeRune(letters)
		if c <= math.MaxUint8 {
			dst = append(dst, byte(c))
		} else {
			dst = append(dst, letters[:size]...)
		}
		letters = letters[size:]
	}
	return end(dst, start)
}

package otlp

import (
	"bytes"
	"encoding/base64"
	"encoding/hex"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"

	"spillway/internal/jsonscan"
)

// form is how a field is written in OTLP/JSON. It reads as the end of "must be".
type form string

const (
	asText     form = "a string"
	asHex      form = "a string of hex digits"
	asBase64   form = "a string of base64"
	asBool     form = "true or false"
	asSigned   form = "a whole number of 64 bits"
	asUnsigned form = "a whole number of 64 bits, not negative"
	asSmall    form = "a whole number of 32 bits, not negative"
	asSeverity form = "a number from 0 to 24"
	asDouble   form = "a number"
	asMessage  form = "an object"
)

type field struct {
	name, protoName string
	tag             uint64
	form            form
	repeated        bool
	of              *schema
}

type schema []field

func one(name string, tag uint64, f form) field {
	// The spec allows only lowerCamelCase, but protobuf's own names are sent too, and ignoring them would lose records.
	var protoName strings.Builder
	for _, c := range []byte(name) {
		if c < 'a' {
			protoName.WriteByte('_')
		}
		protoName.WriteByte(c | 0x20)
	}
	return field{name: name, protoName: protoName.String(), tag: tag, form: f}
}

func nested(name string, tag uint64, of *schema) field {
	f := one(name, tag, asMessage)
	f.of = of
	return f
}

func many(f field) field {
	f.repeated = true
	return f
}

var entityField = many(nested("entityRefs", resourceEntity, &schema{
	one("schemaUrl", entitySchemaURL, asText), one("type", entityType, asText),
	many(one("idKeys", entityIDKey, asText)), many(one("descriptionKeys", entityDescriptionKey, asText)),
}))

var requestSchema = func() *schema {
	var value schema
	pair := &schema{one("key", pairKey, asText), nested("value", pairValue, &value)}
	value = schema{
		one("stringValue", valueString, asText), one("intValue", valueInt, asSigned), one("doubleValue", valueDouble, asDouble),
		one("boolValue", valueBool, asBool), one("bytesValue", valueBytes, asBase64),
		nested("arrayValue", valueArray, &schema{many(nested("values", listItem, &value))}),
		nested("kvlistValue", valuePairs, &schema{many(nested("values", listItem, pair))}),
	}
	record := &schema{
		one("timeUnixNano", recordTime, asUnsigned), one("observedTimeUnixNano", recordObservedTime, asUnsigned),
		one("severityNumber", recordSeverityNumber, asSeverity), one("severityText", recordSeverityText, asText),
		nested("body", recordBody, &value), many(nested("attributes", recordAttribute, pair)),
		one("traceId", recordTraceID, asHex), one("spanId", recordSpanID, asHex), one("flags", recordFlags, asSmall),
		one("droppedAttributesCount", recordDropped, asSmall), one("eventName", recordEventName, asText),
	}
	scope := &schema{
		one("name", scopeName, asText), one("version", scopeVersion, asText),
		many(nested("attributes", scopeAttribute, pair)), one("droppedAttributesCount", scopeDropped, asSmall),
	}
	resource := &schema{
		many(nested("attributes", resourceAttribute, pair)), one("droppedAttributesCount", resourceDropped, asSmall),
		entityField,
	}
	schemaURL := one("schemaUrl", groupSchemaURL, asText)
	return &schema{many(nested("resourceLogs", requestResourceLogs, &schema{
		nested("resource", groupOrigin, resource), schemaURL,
		many(nested("scopeLogs", groupMember, &schema{
			nested("scope", groupOrigin, scope), schemaURL, many(nested("logRecords", groupMember, record)),
		})),
	}))}
}()

// JSONDepth is how deep OTLP/JSON nests for a stored object of that depth.
func JSONDepth(depth int) int { return 4*depth + 8 }

// JSONError is a fault at an offset of OTLP/JSON.
type JSONError struct {
	Offset  int
	Message string
}

func (e *JSONError) Error() string { return e.Message }

// ProtobufSize is the most that FromJSON appends for JSON of that size. Only the
// length of a long string can take more room than its quotes did.
func ProtobufSize(json int) int { return json + json/256 + 64 }

// FromJSON appends the protobuf of a request in OTLP/JSON, which must be valid JSON.
func FromJSON(dst, request []byte) ([]byte, error) {
	t := transcoder{cursor: cursor{b: request}, out: dst}
	if t.peek() != '{' {
		return dst, &JSONError{t.i, "the body must be an object with resourceLogs"}
	}
	// Unknown keys are to be ignored, but JSON with no other is not OTLP, and a 200 would lose it.
	if known, unknown := t.message(requestSchema); known == 0 && unknown > 0 {
		return dst, &JSONError{0, "the body has no resourceLogs"}
	}
	return t.out, t.err
}

type transcoder struct {
	cursor
	out     []byte
	scratch []byte
	err     error
}

func (t *transcoder) message(s *schema) (known, unknown int) {
	for t.enter(); t.err == nil && t.more(); {
		f := t.lookUp(s, t.text())
		if f == nil {
			t.skip()
			unknown++
			continue
		}
		switch known++; {
		case t.peek() == 'n':
			t.skip()
		case !f.repeated:
			t.value(f)
		case t.peek() != '[':
			t.err = &JSONError{t.i, f.name + " must be an array"}
		default:
			for t.enter(); t.err == nil && t.more(); {
				t.value(f)
			}
		}
	}
	return known, unknown
}

func (t *transcoder) lookUp(s *schema, key []byte) *field {
	for i := range *s {
		if f := &(*s)[i]; f.name == string(unquote(key)) {
			return f
		}
	}
	key = t.unescaped(key)
	if i := slices.IndexFunc(*s, func(f field) bool { return f.name == string(key) || f.protoName == string(key) }); i >= 0 {
		return &(*s)[i]
	}
	return nil
}

func (t *transcoder) unescaped(quoted []byte) []byte {
	if bytes.IndexByte(quoted, '\\') < 0 {
		return unquote(quoted)
	}
	t.scratch = jsonscan.AppendUnquoted(t.scratch[:0], quoted)
	return t.scratch
}

func (t *transcoder) value(f *field) {
	first, at, ok := t.peek(), t.i, true
	switch {
	case f.of != nil:
		if ok = first == '{'; ok {
			var start int
			t.out, start = begin(t.out, f.tag)
			t.message(f.of)
			t.out = end(t.out, start)
		}
	case f.tag&7 != sized:
		written := t.skip()
		if first == '"' {
			written = unquote(written)
		}
		var n uint64
		n, ok = parseNumber(f.form, written)
		t.out = appendNumber(t.out, f.tag, n)
	case first != '"':
		ok = false
	case f.form == asText:
		t.out = t.appendText(t.out, f.tag)
	default:
		ok = t.binary(f, t.unescaped(t.text()))
	}
	if !ok {
		t.err = &JSONError{at, fmt.Sprintf("%s must be %s", f.name, f.form)}
	}
}

func (t *transcoder) binary(f *field, text []byte) bool {
	var err error
	out, start := begin(t.out, f.tag)
	switch {
	// Protobuf's own JSON has ids in base64, whose padding no hex has.
	case f.form == asHex && !bytes.HasSuffix(text, []byte("=")):
		out, err = hex.AppendDecode(out, text)
	case bytes.ContainsAny(text, "-_"):
		out, err = base64.RawURLEncoding.AppendDecode(out, bytes.TrimRight(text, "="))
	default:
		out, err = base64.RawStdEncoding.AppendDecode(out, bytes.TrimRight(text, "="))
	}
	t.out = end(out, start)
	return err == nil
}

func parseNumber(f form, text []byte) (n uint64, ok bool) {
	switch {
	case f == asBool:
		if string(text) == "true" {
			return 1, true
		}
		return 0, string(text) == "false"
	case f == asDouble:
		x, err := strconv.ParseFloat(string(text), 64)
		return math.Float64bits(x), err == nil
	case f == asSeverity && bytes.HasPrefix(text, []byte(severityPrefix)):
		n = severityNumber(text[len(severityPrefix):])
		return n, n > 0 || string(text) == severityPrefix+"UNSPECIFIED"
	case f == asSigned, f == asSeverity:
		if signed, err := strconv.ParseInt(string(text), 10, 64); err == nil {
			return uint64(signed), true
		}
	default:
		if n, err := strconv.ParseUint(string(text), 10, 64); err == nil {
			return n, f == asUnsigned || n <= math.MaxUint32
		}
	}
	// Languages with only floats write 1e3 or 5.0.
	x, err := strconv.ParseFloat(string(text), 64)
	whole := err == nil && x == math.Trunc(x) && math.Abs(x) < 1<<63
	return uint64(int64(x)), whole && (f == asSigned || x >= 0 && (f == asUnsigned || x <= math.MaxUint32))
}

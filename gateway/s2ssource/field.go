package s2ssource

import (
	"bytes"
	"encoding/binary"
	"math"
	"math/bits"
	"strconv"
	"strings"
)

// A field is a tag, a name and a value. The tag's two low bits give the form of the name.
const (
	nameKey    = 0 // a string, as the keys of v3
	nameColumn = 1 // the number of one of the channel's columns
	nameWord   = 2 // a number in the dictionary
	nameText   = 3
)

// Its next four give the form of the value.
const (
	valueNumber = 0
	valueText   = 1
	valueWord   = 2
	valueSlice  = 3 // an offset and a length in the event's text
	valueCSV    = 4 // the same, with quotes doubled
	valueJSON   = 6 // the same, with JSON's escapes
	valueMetric = 12
	// These numbers have a sign whose form is not confirmed. They are known only in parts of a date, which are not kept.
	valueSigned, valueSignedWord = 8, 10

	tagDisplay = 0x180 // two more numbers follow
	maxTag     = 0x1ff
)

// dictionary is the words that both ends know by number.
var dictionary = bytes.Fields([]byte(strings.Join([]string{
	"_subsecond date_second date_minute date_hour date_year date_month date_mday date_wday date_zone",
	"sunday monday tuesday wednesday thursday friday saturday",
	"january february march april may june july august september october november december",
	"local punct timestartpos timeendpos _indextime -60 -120 -180 -240 -300 -360 -420 -480 -540 -600 -660",
	"meta truncated timestamp invalid none eet elt ert iet ilt usz nev nh ns nst nstr null false true",
	"metric_name _value time linecount metric_type metric_timestamp _event_status",
}, " ")))

const (
	wordSubsecond, lastDateWord = 0, 8
	wordEventStatus             = 69 // marks what is sent again
)

type field struct {
	nameForm, valueForm uint64
	name, text          []byte
	nameNumber          uint64
	number, length      uint64
}

func (f *field) isDatePart() bool {
	return f.nameForm == nameWord && f.nameNumber != wordSubsecond && f.nameNumber <= lastDateWord
}

func (r *record) field() (f field) {
	tag := r.number()
	if f.nameForm, f.valueForm = tag&3, tag>>2&0xf; f.nameForm == nameKey || f.nameForm == nameText {
		f.name = r.text()
	} else {
		f.nameNumber = r.number()
	}
	switch form := f.valueForm; {
	case tag > maxTag:
		r.fail(notUnderstood("a field of type %#x", tag))
	case form == valueText:
		f.text = r.text()
	case form == valueSlice, form == valueCSV, form == valueJSON:
		f.number, f.length = r.number(), r.number()
	case form == valueNumber, form == valueWord, form == valueMetric, (form == valueSigned || form == valueSignedWord) && f.isDatePart():
		f.number = r.number()
	default:
		r.fail(notUnderstood("a field of type %#x", tag))
	}
	if tag&tagDisplay != 0 {
		_, _ = r.number(), r.number()
	}
	return f
}

// readFields takes a head that has been read once, and as much of the event's text as is in memory.
func (d *description) readFields(buffered []byte, h *head, channel *channel, text []byte) error {
	var metrics []byte
	if h.metrics > 0 {
		metrics = (&record{bytes: buffered, at: h.metrics}).text()
	}
	r := record{bytes: buffered, at: h.fields}
	for range r.number() {
		switch f := r.field(); {
		case f.nameForm == nameKey:
			if f.valueForm == valueText {
				d.setKey(f.name, f.text)
			}
		case f.isDatePart(), f.nameForm == nameWord && f.nameNumber == wordEventStatus:
		case f.nameForm == nameWord && f.nameNumber == wordSubsecond && f.valueForm == valueNumber:
			d.setSubsecond(f.number)
		default:
			if names := [...][][]byte{nameColumn: channel.columns, nameWord: dictionary, nameText: nil}[f.nameForm]; f.nameNumber < uint64(len(names)) {
				f.name = names[f.nameNumber]
			} else if f.nameForm != nameText {
				return notUnderstood("a field's name of number %d", f.nameNumber)
			}
			if err := d.addField(&f, metrics, text, h.textSize); err != nil {
				return err
			}
		}
	}
	return nil
}

// setSubsecond reads a fraction's digits, shifted left past a 1 and a 0 for each leading zero.
func (d *description) setSubsecond(packed uint64) {
	const zeros = "000000000"
	leading := bits.TrailingZeros64(packed)
	d.scratch = strconv.AppendUint(append(d.scratch[:0], zeros[:min(leading, len(zeros))]...), packed>>leading>>1, 10)
	d.setFraction(d.scratch)
}

func (d *description) addField(f *field, metrics, text []byte, textSize uint64) error {
	value := f.text
	switch f.valueForm {
	case valueNumber:
		d.scratch = strconv.AppendUint(d.scratch[:0], f.number, 10)
		d.addNumber(f.name, d.scratch)
		return nil
	case valueMetric:
		if len(metrics) < 8 || f.number > uint64(len(metrics)-8) {
			return notUnderstood("a metric outside its event")
		}
		x := math.Float64frombits(binary.LittleEndian.Uint64(metrics[f.number:]))
		if d.scratch = strconv.AppendFloat(d.scratch[:0], x, 'g', -1, 64); !math.IsNaN(x) && !math.IsInf(x, 0) {
			d.addNumber(f.name, d.scratch)
			return nil
		}
		value = d.scratch
	case valueWord:
		if f.number >= uint64(len(dictionary)) {
			return notUnderstood("a field's value of number %d", f.number)
		}
		value = dictionary[f.number]
	case valueSlice, valueCSV, valueJSON:
		if f.number > textSize || f.length > textSize-f.number {
			return notUnderstood("a field outside its event")
		}
		// These few bytes can stand for any amount, and what is left out is still in the event.
		if f.number+f.length > uint64(len(text)) || d.size()+len(f.name)+maxEscape*int(f.length) > d.limit/2 {
			d.omitted = true
			return nil
		}
		value = d.unescape(f.valueForm, text[f.number:][:f.length])
	}
	d.addText(f.name, value)
	return nil
}

func (d *description) unescape(form uint64, written []byte) []byte {
	switch form {
	case valueCSV:
		return bytes.ReplaceAll(written, []byte(`""`), []byte(`"`))
	case valueJSON:
		return d.unquote(append(append(append(d.quoted[:0], '"'), written...), '"'))
	}
	return written
}

package firehosesource

import (
	"bytes"
	"math"
	"strconv"
	"time"

	"spillway/internal/event"
	"spillway/internal/frame"
	"spillway/internal/jsonscan"
)

// cloudWatch is what a subscription filter of CloudWatch Logs sends. Values are JSON.
type cloudWatch struct {
	messageType, logEvents     []byte
	owner, logGroup, logStream []byte
}

func (u *unpacker) asCloudWatch(object []byte) (m cloudWatch, ok bool) {
	if !bytes.Contains(object, []byte(`logEvents"`)) {
		return m, false
	}
	for key, i, _ := u.scanner.Key(object, 0, true); key != nil; key, i, _ = u.scanner.Key(object, i, false) { // it has been checked
		// The events come last, and are nearly all of it. Whoever reads them finds their end.
		if string(key) == `"logEvents"` {
			if m.logEvents = object[i:]; m.messageType != nil && m.owner != nil && m.logGroup != nil && m.logStream != nil {
				break
			}
		}
		value := object[i:jsonscan.ValueEnd(object, i)]
		switch i += len(value); string(key) {
		case `"messageType"`:
			m.messageType = value
		case `"owner"`:
			m.owner = value
		case `"logGroup"`:
			m.logGroup = value
		case `"logStream"`:
			m.logStream = value
		}
	}
	return m, (m.isControl() || string(m.messageType) == `"DATA_MESSAGE"`) && m.logEvents != nil && m.logEvents[0] == '['
}

// isControl is true of CloudWatch's check that the stream works, which is nobody's log.
func (m *cloudWatch) isControl() bool { return string(m.messageType) == `"CONTROL_MESSAGE"` }

// addLogEvents adds each as it came, with the members that say where it is from.
func (u *unpacker) addLogEvents(m *cloudWatch, flags event.Flags) (err error) {
	if m.isControl() {
		return nil
	}
	_, _ = u.scanner.Elements(m.logEvents, func(logEvent []byte) bool { // it has been checked
		err = u.addLogEvent(m, logEvent, flags)
		return err == nil
	})
	return err
}

func (u *unpacker) addLogEvent(m *cloudWatch, logEvent []byte, flags event.Flags) error {
	if logEvent[0] != '{' {
		return u.add(event.Value, flags, logEvent, u.meta)
	}
	origin := len(`,"owner":,"logGroup":,"logStream":`) + len(m.owner) + len(m.logGroup) + len(m.logStream)
	if !u.spend(origin) {
		return u.tooLarge()
	}
	if err := u.joined.Renew(len(logEvent) + origin); err != nil {
		return err
	}
	data := u.joined.Bytes
	data = append(data, bytes.TrimRight(logEvent[:len(logEvent)-1], " \t\r\n")...)
	data = appendMember(data, `"owner":`, m.owner)
	data = appendMember(data, `"logGroup":`, m.logGroup)
	data = appendMember(data, `"logStream":`, m.logStream)
	u.timedMeta = append(frame.AppendTime(u.timedMeta[:0], timeOf(logEvent)), u.meta...)
	return u.add(event.Object, flags, append(data, '}'), u.timedMeta)
}

func appendMember(object []byte, key string, value []byte) []byte {
	if value == nil {
		return object
	}
	if len(object) > len("{") {
		object = append(object, ',')
	}
	return append(append(object, key...), value...)
}

func timeOf(logEvent []byte) time.Time {
	for member := jsonscan.Over(logEvent); member.Next(); {
		if string(member.Key) == "timestamp" {
			if ms, err := strconv.ParseInt(string(member.Value), 10, 64); err == nil && ms >= 0 && ms < math.MaxInt64/int64(time.Millisecond) {
				return time.UnixMilli(ms)
			}
			break
		}
	}
	return time.Time{}
}
